"""convgemm as a plugin for the stock IREE compiler.

`convgemm.pth` imports this package whenever Python starts, so it must stay free of other imports.
"""

from . import _import_hook

_import_hook.install()

"""convgemm as a plugin for the stock IREE compiler, and its Python API. See docs/python.md.

`convgemm.pth` imports this package whenever Python starts, so it must stay free of other imports.
"""

from . import _import_hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .compiling import compile
    from .errors import Error, Remark
    from .loading import Module, load

__all__ = ["Error", "Module", "Remark", "compile", "load"]
_HOMES = {
    "Error": "errors",
    "Module": "loading",
    "Remark": "errors",
    "compile": "compiling",
    "load": "loading",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'convgemm' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f"convgemm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]


_import_hook.install()

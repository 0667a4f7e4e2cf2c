"""Waits for `import iree.compiler`, the only moment at which the compiler accepts plugins."""

import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every Python program.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _CompilerFinder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "iree.compiler":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_with_plugin(module: "ModuleType") -> None:
            from ._startup import plugin_attached

            with plugin_attached():
                execute(module)

        spec.loader.exec_module = execute_with_plugin  # type: ignore[method-assign]
        return spec


def install() -> None:
    sys.meta_path.insert(0, _CompilerFinder())

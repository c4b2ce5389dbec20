"""A post-import hook, which defers a callback until something else imports a module.

`wrapt.register_post_import_hook` does the same, but importing wrapt loads about 70 more modules,
including asyncio and ssl, which would delay `steelyard --help`.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def call_after_import(module_name: str, callback: Callable[[], None]) -> None:
    """Calls `callback` once `module_name` has been imported: immediately if it already is."""
    if module_name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _PostImportFinder(module_name, callback))


class _PostImportFinder:
    """Delegates to the other finders, and wraps the `exec_module` of the spec that they find."""

    def __init__(self, module_name: str, callback: Callable[[], None]) -> None:
        self._module_name = module_name
        self._callback = callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._module_name:
            return None
        specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            exec_module = spec.loader.exec_module

            def exec_module_with_callback(module: ModuleType) -> None:
                exec_module(module)
                self._callback()

            spec.loader.exec_module = exec_module_with_callback  # type: ignore[method-assign]
        return spec

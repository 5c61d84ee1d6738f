"""fusec: a tensor compiler.

    exe = fusec.compile("model.fg")
    y = exe(x)

Names are imported on first use, so that the command line starts quickly.
"""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from fusec.api import (
        Executable,
        FusecError,
        FusedKernel,
        FusedOperation,
        Kernel,
        Tuning,
        compile,
        export,
        load,
        parse,
        register,
        unregister,
    )

__all__ = [
    "Executable",
    "FusecError",
    "FusedKernel",
    "FusedOperation",
    "Kernel",
    "Tuning",
    "compile",
    "export",
    "load",
    "parse",
    "register",
    "unregister",
]


def __getattr__(name: str) -> object:
    if name == "__version__":
        return _importlib.import_module("importlib.metadata").version("fusec")
    if name not in __all__:
        raise AttributeError(f"module 'fusec' has no attribute '{name}'")
    return getattr(_importlib.import_module("fusec.api"), name)


def __dir__() -> list[str]:
    return __all__

"""The process's thread pool. See pool.ll."""

import ctypes
import os
import time
import zlib
from collections.abc import Callable
from functools import cache
from pkgutil import get_data

from fusec.runtime.cpu import jit
from fusec.runtime.plan import NativeCode, PoolCode

_RELAX = {
    "x86_64": "call void @llvm.x86.sse2.pause()",
    "aarch64": "call void @llvm.aarch64.isb(i32 15)",  # most cores ignore `yield`
}
_LINUX_MONOTONIC_CLOCK = 1  # for code that is exported from another system


def source(triple: str) -> str:
    architecture, _ = jit.system_of(triple)
    clock = _LINUX_MONOTONIC_CLOCK if "linux" in triple else time.CLOCK_MONOTONIC
    return f"""{(get_data(__name__, "pool.ll") or b"").decode()}
@monotonic_clock = internal constant i32 {clock}

define internal void @relax() nounwind {{
  {_RELAX.get(architecture, "")}
  ret void
}}
"""


@cache
def compiled(triple: str) -> PoolCode:
    return PoolCode(_edition(triple), jit.assemble(source(triple), triple).object)


def _edition(triple: str) -> int:
    return zlib.crc32(source(triple).encode())


class _Pool:
    def __init__(self, code: NativeCode) -> None:
        triple, pool = code.triple, code.pool
        # Another release's pool may read another table.
        if pool is None or pool.edition != _edition(triple):
            pool = compiled(triple := jit.host_triple())
        symbols = "fusec_run", "fusec_forget_workers"
        library = jit.Library(NativeCode(triple, (), pool.object), symbols)
        run, forget_workers = map(library.address, symbols)
        # Workers still run its code while the interpreter frees everything at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
        signature = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_char_p)
        self.run: Callable[[bytes, bytes], int] = signature(run)
        os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(forget_workers))


_pools: dict[None, _Pool] = {}


def runner(code: NativeCode) -> Callable[[bytes, bytes], int]:
    """The function that takes a launch table and packed base addresses, and returns a status.

    It releases the GIL. Workers start when a launch first has tasks for them. The first `code`,
    which this machine must be able to run, supplies the pool for all.
    """
    # Threads that race to get here agree on one pool, with no lock for a fork to inherit.
    return (_pools.get(None) or _pools.setdefault(None, _Pool(code))).run

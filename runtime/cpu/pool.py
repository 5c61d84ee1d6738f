"""The process's thread pool. See pool.ll."""

import ctypes
import os
import time
from collections.abc import Callable
from functools import cache
from importlib import resources

from fusec.runtime.cpu import jit

_RELAX = {
    "x86_64": "call void @llvm.x86.sse2.pause()",
    "aarch64": "call void @llvm.aarch64.isb(i32 15)",  # most cores ignore `yield`
}
_LINUX_MONOTONIC_CLOCK = 1  # for code that is exported from another system


def source(triple: str) -> str:
    architecture, _ = jit.system_of(triple)
    clock = _LINUX_MONOTONIC_CLOCK if "linux" in triple else time.CLOCK_MONOTONIC
    return f"""{resources.files("fusec.runtime.cpu").joinpath("pool.ll").read_text("utf-8")}
@monotonic_clock = internal constant i32 {clock}

define internal void @relax() nounwind {{
  {_RELAX.get(architecture, "")}
  ret void
}}
"""


class _Pool:
    def __init__(self) -> None:
        triple = jit.host_triple()
        code = jit.assemble(source(triple), triple)
        self._library = jit.Library(code, ("fusec_run", "fusec_forget_workers"))
        signature = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_char_p)
        self.run: Callable[[bytes, bytes], int] = signature(self._library.address("fusec_run"))
        # The hook also keeps the code mapped for good, as the workers need.
        os.register_at_fork(after_in_child=self._forget_workers)

    def _forget_workers(self) -> None:
        ctypes.PYFUNCTYPE(None)(self._library.address("fusec_forget_workers"))()


_pools: dict[None, _Pool] = {}


@cache
def runner() -> Callable[[bytes, bytes], int]:
    """The function that takes a launch table and packed base addresses, and returns a status.

    It releases the GIL. Workers start when a launch first has tasks for them.
    """
    # Threads that race to get here agree on one pool, with no lock for a fork to inherit.
    return _pools.setdefault(None, _Pool()).run

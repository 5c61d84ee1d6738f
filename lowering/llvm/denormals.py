"""The floating-point mode of a kernel that may take denormal numbers as zero."""

from collections.abc import Generator
from contextlib import contextmanager

from fusec.dtypes import DType
from fusec.lowering.llvm.memory import Pointer
from fusec.lowering.llvm.writer import Function, Value

_MXCSR_FLUSH = 1 << 15 | 1 << 6
"""Flush results to zero, and take operands as zero."""
_FPCR_FLUSH = 1 << 24


@contextmanager
def denormal_mode(function: Function) -> Generator[None]:
    """Each task sets the mode and puts the old one back, so no other code ever runs in it."""
    if not function.chip.flushes_denormals:
        yield
        return
    before = _mode(function)
    _set_mode(function, before | (_MXCSR_FLUSH if function.chip.is_x86 else _FPCR_FLUSH))
    yield
    _set_mode(function, before)


def _mode(function: Function) -> Value:
    if not function.chip.is_x86:
        return function.compute("call i64 @llvm.aarch64.get.fpcr()", DType.U64)
    function.do(f"call void @llvm.x86.sse.stmxcsr({_slot(function)})")
    return _slot(function).read()


def _set_mode(function: Function, mode: Value) -> None:
    if function.chip.is_x86:
        _slot(function).write(mode)
        function.do(f"call void @llvm.x86.sse.ldmxcsr({_slot(function)})")
    else:
        function.do(f"call void @llvm.aarch64.set.fpcr({mode})")


def _slot(function: Function) -> Pointer:
    return Pointer(function, function.stack_slot("mode"), DType.U32)

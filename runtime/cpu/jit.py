"""Brings native code into this process. The runtime's only use of llvmlite, which has no types."""

import os
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any

from fusec.errors import FusecError
from fusec.runtime.plan import NativeCode

_llvm: Any = import_module("llvmlite.binding")
_llvm.initialize_native_target()
_llvm.initialize_native_asmprinter()

# A child that is forked while another thread is inside LLVM would inherit its lock, held forever.
_lock = _llvm.ffi.lib._lock._lock
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def host_triple() -> str:
    return _llvm.get_process_triple()


def host_chip() -> str:
    return _llvm.get_host_cpu_name()


def system_of(triple: str) -> tuple[str, str]:
    """The architecture and the object format: what code must share with the host that runs it."""
    parts = _llvm.get_triple_parts(triple)
    return parts.Arch, parts.ObjectFormat


@cache
def _host_features() -> dict[str, bool]:
    return _llvm.get_host_cpu_features()


def obstacle(triple: str, features: Iterable[str]) -> str | None:
    """Why this machine cannot run such code, if it cannot."""
    if system_of(triple) != system_of(host_triple()):
        return f"it is for {triple}, and this machine is {host_triple()}"
    # LLVM lists what it can detect. The rest is the architecture's baseline.
    if missing := [name for name in features if not _host_features().get(name, True)]:
        return f"it needs {', '.join(missing)}, which this CPU ({host_chip()}) lacks"
    return None


def assemble(ir: str, triple: str) -> NativeCode:
    """Compile LLVM IR as it stands, for any chip of the architecture."""
    if triple != host_triple():
        _llvm.initialize_all_targets()
        _llvm.initialize_all_asmprinters()
    machine = _llvm.Target.from_triple(triple).create_target_machine(
        opt=1, reloc="pic", codemodel="small"
    )
    module = _llvm.parse_assembly(ir, _llvm.create_context())
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    return NativeCode(triple, (), machine.emit_object(module))


class Library:
    """An object file, linked against the C library. Its code is unmapped when this is dropped."""

    def __init__(self, code: NativeCode, symbols: Iterable[str]) -> None:
        if reason := obstacle(code.triple, code.features):
            raise FusecError(f"cannot run this code: {reason}; compile it again for this machine")
        builder = _llvm.JITLibraryBuilder().add_object_img(code.object).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        # A JIT never forgets a library's name, so each has its own, which the tracker keeps alive.
        jit = _llvm.create_lljit_compiler(use_jit_link=True)
        try:
            self._tracker = builder.link(jit, "kernels")
        except RuntimeError as error:
            raise FusecError(f"cannot load the compiled code: {error}") from None

    def address(self, symbol: str) -> int:
        return self._tracker[symbol]

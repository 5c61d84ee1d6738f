"""Brings native code into this process.

The runtime's only use of llvmlite, which has no types. LLVM takes 70 MiB, so it is imported only
for what `loader` and `processor` cannot settle: other systems, unusual code, and refusals.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from fusec.errors import FusecError
from fusec.runtime.cpu import loader, processor
from fusec.runtime.plan import NativeCode


@cache
def _llvm() -> Any:
    llvm: Any = import_module("llvmlite.binding")
    # A child that is forked while another thread is inside LLVM would inherit its lock, held.
    lock = llvm.ffi.lib._lock._lock
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def host_triple() -> str:
    return _llvm().get_process_triple()


def host_chip() -> str:
    return _llvm().get_host_cpu_name()


def system_of(triple: str) -> tuple[str, str]:
    """The architecture and the object format: what code must share with the host that runs it."""
    if processor.is_for_this_linux(triple):
        return os.uname().machine, "ELF"
    parts = _llvm().get_triple_parts(triple)
    return parts.Arch, parts.ObjectFormat


@cache
def _host_features() -> dict[str, bool]:
    # LLVM does not look for dotprod, so on Linux `processor` has the last word.
    return {"dotprod": sys.platform == "darwin", **_llvm().get_host_cpu_features()}


def obstacle(triple: str, features: Iterable[str]) -> str | None:
    """Why this machine cannot run such code, if it cannot."""
    if not processor.is_for_this_linux(triple) and system_of(triple) != system_of(host_triple()):
        return f"it is for {triple}, and this machine is {host_triple()}"
    doubtful = (name for name in features if not processor.surely_has(name))
    # LLVM lists what it can detect. The rest is the architecture's baseline.
    if missing := [name for name in doubtful if not _host_features().get(name, True)]:
        return f"it needs {', '.join(missing)}, which this CPU ({host_chip()}) lacks"
    return None


def assemble(ir: str, triple: str) -> NativeCode:
    """Compile LLVM IR as it stands, for any chip of the architecture."""
    llvm = _llvm()
    if triple != host_triple():
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(
        opt=1, reloc="pic", codemodel="small"
    )
    module = llvm.parse_assembly(ir, llvm.create_context())
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    return NativeCode(triple, (), machine.emit_object(module))


class Library:
    """An object file, linked against the C library. Its code is unmapped when this is dropped."""

    def __init__(self, code: NativeCode, symbols: Iterable[str]) -> None:
        if reason := obstacle(code.triple, code.features):
            raise FusecError(f"cannot run this code: {reason}; compile it again for this machine")
        self._memory, self._addresses = _linked(code, list(symbols))

    def address(self, symbol: str) -> int:
        return self._addresses[symbol]


def _linked(code: NativeCode, symbols: list[str]) -> tuple[object, dict[str, int]]:
    if processor.is_for_this_linux(code.triple):
        with suppress(loader.Unsupported):
            return loader.load(code.object, symbols)
    builder = _llvm().JITLibraryBuilder().add_object_img(code.object).add_current_process()
    for symbol in symbols:
        builder.export_symbol(symbol)
    # A JIT never forgets a library's name, so each has its own, which the tracker keeps alive.
    jit = _llvm().create_lljit_compiler(use_jit_link=True)
    try:
        tracker = builder.link(jit, "kernels")
    except RuntimeError as error:
        raise FusecError(f"cannot load the compiled code: {error}") from None
    return tracker, {symbol: tracker[symbol] for symbol in symbols}

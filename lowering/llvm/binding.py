"""Everything that the emitter asks of llvmlite, which has no type annotations."""

import ctypes
import os
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from threading import RLock
from typing import Any, NamedTuple

llvm: Any = import_module("llvmlite.binding")

_lock = llvm.ffi.lib._lock._lock
"""llvmlite holds it around every call."""
_generating: set[RLock] = set()
"""One for each thread that is inside LLVM without `_lock`, which holds it meanwhile."""


def _await_llvm() -> None:
    """A child that is forked while another thread is inside would inherit locks, held forever."""
    _lock.acquire()
    for each in list(_generating):
        with each:
            _generating.discard(each)


os.register_at_fork(before=_await_llvm, after_in_parent=_lock.release, after_in_child=_lock.release)


class Host(NamedTuple):
    triple: str
    cpu: str
    features: frozenset[str]


def host() -> Host:
    features = frozenset(name for name, on in llvm.get_host_cpu_features().items() if on)
    return Host(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def object_code(text: str, triple: str, cpu: str) -> bytes:
    """Threads may generate code at once, as LLVM allows when each has its own context and machine.

    This is `machine.emit_object`, but for llvmlite's lock.
    """
    library = llvm.ffi.lib
    generate = library.LLVMPY_TargetMachineEmitToMemory._cfn
    with _parsed(text, triple, cpu) as (machine, module), llvm.ffi.OutputString() as error:
        with _beside_other_threads():
            buffer = generate(machine, module, True, error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        start, size = library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


@contextmanager
def _beside_other_threads() -> Generator[None]:
    with ExitStack() as stack:
        with _lock:  # A fork that has begun to wait admits nobody.
            stack.enter_context(mine := RLock())
            stack.callback(_generating.discard, mine)
            _generating.add(mine)
        yield


def assembly_code(text: str, triple: str, cpu: str) -> str:
    with _parsed(text, triple, cpu) as (machine, module):
        return machine.emit_assembly(module)


@cache
def _idle_machines(triple: str, cpu: str) -> list[tuple[Any, str]]:
    """Each with its data layout. They are kept, as one's first use takes several milliseconds."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return []


@contextmanager
def _parsed(text: str, triple: str, cpu: str) -> Generator[tuple[Any, Any]]:
    """No IR pass runs: kernels arrive optimised, and the code generator does the rest."""
    idle = _idle_machines(triple, cpu)
    try:
        machine, layout = idle.pop()
    except IndexError:
        target = llvm.Target.from_triple(triple)
        machine = target.create_target_machine(cpu=cpu, opt=2, reloc="pic", codemodel="small")
        layout = str(machine.target_data)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.data_layout = layout
        module.verify()
        yield machine, module
    idle.append((machine, layout))

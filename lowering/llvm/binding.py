"""Everything that the emitter asks of llvmlite, which has no type annotations."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

llvm: Any = import_module("llvmlite.binding")

# A child that is forked while another thread is inside LLVM would inherit its lock, held forever.
_lock = llvm.ffi.lib._lock._lock
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class Host(NamedTuple):
    triple: str
    cpu: str
    features: frozenset[str]


def host() -> Host:
    features = frozenset(name for name, on in llvm.get_host_cpu_features().items() if on)
    return Host(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def object_code(text: str, triple: str, cpu: str) -> bytes:
    with _parsed(text, triple, cpu) as (machine, module):
        return machine.emit_object(module)


def assembly_code(text: str, triple: str, cpu: str) -> str:
    with _parsed(text, triple, cpu) as (machine, module):
        return machine.emit_assembly(module)


@contextmanager
def _parsed(text: str, triple: str, cpu: str) -> Generator[tuple[Any, Any]]:
    """No IR pass runs: kernels arrive optimised, and the code generator does the rest."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    with (
        target.create_target_machine(cpu=cpu, opt=2, reloc="pic", codemodel="small") as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.data_layout = str(machine.target_data)
        module.verify()
        yield machine, module

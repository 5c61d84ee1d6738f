"""Everything that the emitter asks of llvmlite, which has no type annotations."""

from importlib import import_module
from typing import Any, NamedTuple

llvm: Any = import_module("llvmlite.binding")


class Host(NamedTuple):
    triple: str
    cpu: str
    features: frozenset[str]


def host() -> Host:
    features = frozenset(name for name, on in llvm.get_host_cpu_features().items() if on)
    return Host(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def object_code(text: str, triple: str, cpu: str) -> bytes:
    machine = _machine(triple, cpu)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        _optimise(module, machine)
        return machine.emit_object(module)


def assembly_code(text: str, triple: str, cpu: str) -> str:
    machine = _machine(triple, cpu)
    machine.set_asm_verbosity(True)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        _optimise(module, machine)
        return machine.emit_assembly(module)


def _machine(triple: str, cpu: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, opt=2, reloc="pic", codemodel="small")


def _optimise(module: Any, machine: Any) -> None:
    module.data_layout = str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))

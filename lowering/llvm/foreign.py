"""Links users' own LLVM IR into a model's."""

import ctypes
from collections.abc import Mapping
from typing import Any, NamedTuple

from fusec.errors import FusecError
from fusec.lowering.llvm.binding import llvm
from fusec.lowering.llvm.chips import Chip


class Foreign(NamedTuple):
    operation: str
    source: str
    parameters: str
    """The types that its function `run` must take."""


def link(text: str, symbols: Mapping[Foreign, str], chip: Chip) -> str:
    """Unlike ours, their code goes through the optimiser, which vectorises plain loops."""
    llvm.initialize_all_targets()
    with (
        llvm.Target.from_triple(chip.triple).create_target_machine(cpu=chip.cpu) as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as model,
    ):
        model.data_layout = str(machine.target_data)
        for foreign, symbol in symbols.items():
            try:
                with llvm.parse_assembly(foreign.source, context) as module:
                    module.triple, module.data_layout = chip.triple, model.data_layout
                    module.verify()
                    _keep_only_run(module, foreign.parameters, symbol)
                    _optimise(module, machine, vectors=chip.target.vector_bytes > 0)
                    _require_defined(module, chip)
                    model.link_in(module, preserve=True)
            except (RuntimeError, FusecError) as error:
                problem = f"has a bad kernel: {str(error).strip()}"
                raise FusecError(f"the fused operation '{foreign.operation}' {problem}") from None
            model.get_function(symbol).linkage = "internal"
        return str(model)


def _keep_only_run(module: Any, parameters: str, symbol: str) -> None:
    """So that no name of one source meets those of another."""
    run = next((x for x in module.functions if x.name == "run" and not x.is_declaration), None)
    if run is None or str(run.global_value_type) != f"void ({parameters})":
        raise FusecError(f"it must define `void @run({parameters})`")
    for each in (*module.functions, *module.global_variables):
        if not (each.is_declaration or each.name.startswith("llvm.")):
            each.linkage = "internal"
    run.name, run.linkage = symbol, "external"


def _require_defined(module: Any, chip: Chip) -> None:
    """Loading would tell neither the operation nor the name."""
    if chip.triple == llvm.get_process_triple():
        process = ctypes.CDLL(None)
        for each in (*module.functions, *module.global_variables):
            is_foreign = each.is_declaration and not each.name.startswith("llvm.")
            if is_foreign and not hasattr(process, each.name):
                raise FusecError(f"it uses @{each.name}, which the C library does not have")


def _optimise(module: Any, machine: Any, vectors: bool) -> None:
    with llvm.create_pipeline_tuning_options(speed_level=3) as options:
        options.loop_vectorization = options.slp_vectorization = vectors
        builder = llvm.create_pass_builder(machine, options)
        with builder, builder.getModulePassManager() as passes:
            passes.run(module, builder)

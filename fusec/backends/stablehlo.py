"""A plan whose code is the whole graph, as StableHLO. XLA compiles it when the plan runs."""

from collections.abc import Mapping

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from fusec.dialects import graph
from fusec.dialects.locations import merge_locations, origins
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.formulas import Formulas, dims_of
from fusec.lowering.stablehlo.module import SYMBOL, emit
from fusec.options import Options
from fusec.runtime.gpu.stablehlo import XlaDevice
from fusec.runtime.plan import Buffer, FusedKernel, Invocation, Plan, SourceOperation, StableHloCode


def make_plan(module: ModuleOp, weights: Mapping[str, Array], options: Options) -> Plan:
    model = graph.model_of(module)
    formulas, ops = Formulas(dims_of(model)), list(model.body.ops)
    inputs, outputs = graph.inputs_of(model), graph.outputs_of(model)
    text, keys, takes_zero, failures = emit(
        module, formulas.of, fuses=options.opt_level >= 1, allows_tf32=options.precision == "tf32"
    )
    arrays = [np.asarray(weights[key], order="C") for key in keys]
    arrays += [np.zeros((), np.uint32)] * takes_zero
    computed = (x for x in ops if isinstance(x, graph.TensorOp) and x.operands)
    sources = origins(merge_locations(op.location for op in computed))
    buffers = (
        *(Buffer("input", n) for n in range(len(inputs))),
        *(Buffer("weight", n) for n in range(len(arrays))),
        *(Buffer("output", n) for n in range(len(outputs))),
    )
    kernel = FusedKernel(
        id=0,
        name=model.sym_name.data,
        pattern="module",
        operations=tuple(SourceOperation(*origin) for origin in sources),
        inputs=(*inputs, *keys),
        outputs=tuple(outputs),
        estimated_speedup=1.0,
        memory_savings=0,
        platform=options.target,
        code=text,
    )
    return Plan(
        name=model.sym_name.data,
        platform=options.target,
        dims=formulas.dims,
        requirements=formulas.requirements(ops),
        inputs=tuple(formulas.argument(*each) for each in inputs.items()),
        outputs=tuple(formulas.argument(*each) for each in outputs.items()),
        weights=tuple(arrays),
        arena_bytes=formulas.of(0),
        code=StableHloCode(text),
        launches=(
            Invocation(SYMBOL, buffers, num_ops_fused=len(sources), dimensions=formulas.dims),
        ),
        failures=failures,
        kernels=(kernel,),
        formulas=tuple(formulas.steps),
    )


def optimised_hlo(plan: Plan, options: Options) -> str:
    """What XLA makes of it for the device, with its fusions."""
    if plan.dims:
        raise FusecError(f"XLA compiles only fixed sizes; fix {', '.join(plan.dims)} with --dim")
    device = options.on_device().device
    assert isinstance(device, XlaDevice) and isinstance(plan.code, StableHloCode)
    return device.optimised_text(device.compile(plan.code.text, f"'{plan.name}'"))

"""Describes each launch for people: what was fused into it, and what that should gain."""

import inspect
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from fusec.dialects.graph import WeightOp, inputs_of, model_of, outputs_of
from fusec.dialects.index import estimate
from fusec.dialects.journal import Journal
from fusec.dialects.kernel import ForeignOp, LaunchOp, PythonOp
from fusec.dialects.locations import origins, short_name
from fusec.explaining.boundaries import boundaries_of
from fusec.explaining.estimates import estimate_steps
from fusec.runtime import registry
from fusec.runtime.plan import FusedKernel, SourceOperation, Workloads


def describe_launches(
    module: ModuleOp, code: Mapping[str, str], platform: str, workloads: Workloads, journal: Journal
) -> tuple[FusedKernel, ...]:
    """Sizes that depend on named dimensions are given at the cost models' nominal extent."""
    model = model_of(module)
    code = {**code, **_users_sources(module)}
    names = {value: name for name, value in (*inputs_of(model).items(), *outputs_of(model).items())}
    taken = Counter(names.values())

    def name_of(value: SSAValue) -> str:
        if isinstance(value.owner, WeightOp):
            return value.owner.key.data
        if value not in names:
            hint = value.name_hint or "t"
            names[value] = f"{hint}.{taken[hint]}" if taken[hint] or not value.name_hint else hint
            taken[hint] += 1
        return names[value]

    records: list[FusedKernel] = []
    launches = [op for op in model.body.ops if isinstance(op, LaunchOp | PythonOp)]
    estimates = estimate_steps(workloads, workloads.typical) or ()
    for launch, expected, boundaries in zip(
        launches, estimates, boundaries_of(launches, journal, name_of), strict=True
    ):
        operations = tuple(SourceOperation(*origin) for origin in origins(launch.location))
        is_python = isinstance(launch, PythonOp)
        schedule, declined = (None, None) if is_python else (launch.schedule, launch.declined)
        records.append(
            FusedKernel(
                id=len(records),
                name=launch.operation.data
                if launch.operation
                else short_name(launch.location) or "copy",
                pattern="custom" if is_python else launch.pattern.data,
                operations=operations,
                inputs=tuple(map(name_of, launch.read)),
                outputs=tuple(map(name_of, launch.written)),
                estimated_speedup=round(expected.speedup, 2),
                memory_savings=max(0, estimate(launch.saved.data)),
                platform=platform,
                code=_python_source(launch, code) if is_python else code[launch.kernel.data],
                schedule=schedule.data if schedule else None,
                declined=declined.data if declined else (),
                estimated_seconds=expected.seconds,
                bound=expected.bound,
                boundaries=boundaries,
            )
        )
    return tuple(records)


def _users_sources(module: ModuleOp) -> dict[str, str]:
    """They say more than the kernels that call them."""
    functions = (op for op in module.ops if isinstance(op, FuncOp))
    return {
        function.sym_name.data: op.source.data
        for function in functions
        for op in function.body.ops
        if isinstance(op, ForeignOp)
    }


def _python_source(step: PythonOp, code: Mapping[str, str]) -> str:
    texts = [code[op.kernel.data] for op in step.regions[0].ops if isinstance(op, LaunchOp)]
    with suppress(OSError, TypeError):  # it was typed at a prompt
        texts.insert(0, inspect.getsource(registry.find(step.operation.data).run))
    return "\n".join(texts)

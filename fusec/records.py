"""Describes each launch for people: what was fused into it, and what that should gain."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from fusec.dialects.attributes import tensor_of
from fusec.dialects.base import origins, short_name
from fusec.dialects.graph import WeightOp, inputs_of, outputs_of
from fusec.dialects.index import estimate
from fusec.dialects.kernel import LaunchOp
from fusec.dialects.target import Target
from fusec.runtime.plan import FusedKernel, SourceOperation


class _Rates(NamedTuple):
    """Of one core, or of a GPU's compute unit."""

    bytes_per_cycle: int
    instructions_per_cycle: int
    launch_cycles: int


_CPU = _Rates(bytes_per_cycle=5, instructions_per_cycle=2, launch_cycles=1000)
_GPU = _Rates(bytes_per_cycle=12, instructions_per_cycle=128, launch_cycles=5000)


def describe_launches(
    model: FuncOp, code: Mapping[str, str], platform: str, target: Target
) -> tuple[FusedKernel, ...]:
    """Sizes that depend on named dimensions are given at the cost models' nominal extent."""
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
    for launch in (op for op in model.body.ops if isinstance(op, LaunchOp)):
        operations = tuple(SourceOperation(*origin) for origin in origins(launch.location))
        buffers = [name_of(value) for value in launch.buffers]
        records.append(
            FusedKernel(
                id=len(records),
                name=short_name(launch.location) or "copy",
                pattern=launch.pattern.data,
                operations=operations,
                inputs=tuple(buffers[: -launch.writes.data]),
                outputs=tuple(buffers[-launch.writes.data :]),
                estimated_speedup=_speedup(launch, len(operations), target),
                memory_savings=max(0, estimate(launch.saved.data)),
                platform=platform,
                code=code[launch.kernel.data],
            )
        )
    return tuple(records)


def _speedup(launch: LaunchOp, operations: int, target: Target) -> float:
    """A roofline, against one kernel for each source operation."""
    moved = sum(max(0, estimate(tensor_of(value).bytes)) for value in launch.buffers)
    rates = _GPU if target.is_gpu else _CPU
    rate = rates.instructions_per_cycle * (1 if target.is_gpu else target.lanes(4))
    fused = max(estimate(launch.work.data) / rate, moved / rates.bytes_per_cycle) / target.threads
    round_trips = 2 * max(0, estimate(launch.saved.data)) / rates.bytes_per_cycle / target.threads
    unfused = fused + round_trips + max(1, operations) * rates.launch_cycles
    return round(unfused / (fused + rates.launch_cycles), 2)

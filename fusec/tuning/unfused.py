"""The fallback of a fused kernel: each of its source operations as a kernel of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from fusec.compiler.nest_passes.layout import AssignLayouts
from fusec.compiler.nest_passes.merge import MergeAxes
from fusec.compiler.nest_passes.split import SplitAxes
from fusec.compiler.nest_passes.stage import FormKernels
from fusec.dialects.analysis import computes_of, kernels_of
from fusec.dialects.attributes import Size, TensorType
from fusec.dialects.graph import model_of, outputs_of
from fusec.dialects.nest import ComputeOp, KernelOp, NestAttr
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.tuning.excerpt import Surroundings

_Identity = ComputeOp | SSAValue
"""Of a tensor. Passes replace the result of a `nest.compute`, but keep the operation."""
_PASSES = SplitAxes(), AssignLayouts(), FormKernels(fuse=False), MergeAxes()


class _Original(NamedTuple):
    position: int
    definition: NestAttr
    type: TensorType
    sources: tuple[_Identity, ...]
    location: LocationAttr


@dataclass(frozen=True)
class RememberNests(Pass):
    """Notes each nest as it is before any fusion."""

    name = "remember-nests"
    takes = "nest.compute"
    originals: dict[ComputeOp, _Original] = field(default_factory=dict[ComputeOp, _Original])

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for position, op in enumerate(computes_of(module)):
            sources = tuple(map(_identity, op.operands))
            original = _Original(position, op.definition, op.result.type, sources, op.location)
            self.originals[op] = original

    def unfused(self, kernel: KernelOp) -> "Unfused | None":
        """None if nothing is fused, or if the kernel meets a tensor that a later pass made up."""
        inputs = [_identity(value) for value in kernel.inputs]
        outputs = [_identity(value) for value in kernel.results]
        if any(isinstance(each, ComputeOp) and each not in self.originals for each in inputs):
            return None
        found: dict[_Identity, _Original] = {}
        pending = list(outputs)
        for each in pending:
            if each not in inputs and each not in found:
                if not (isinstance(each, ComputeOp) and each in self.originals):
                    return None
                found[each] = self.originals[each]
                pending += found[each].sources
        if len(found) < 2:
            return None
        order = sorted(found, key=lambda each: found[each].position)
        numbers = {each: number for number, each in enumerate([*inputs, *order])}
        return _recipe(kernel, {each: found[each] for each in order}, numbers)


def _identity(value: SSAValue) -> _Identity:
    if isinstance(kernel := value.owner, KernelOp):
        value = kernel.yielded[kernel.results.index(value)]
    return value.owner if isinstance(value.owner, ComputeOp) else value


def _recipe(
    kernel: KernelOp, originals: Mapping[_Identity, _Original], numbers: Mapping[_Identity, int]
) -> "Unfused":
    laid_out = {_identity(result): result.type for result in kernel.outputs}
    steps = (
        _Step(
            x.definition, laid_out.get(op, x.type), tuple(numbers[y] for y in x.sources), x.location
        )
        for op, x in originals.items()
    )
    return Unfused(tuple(steps), tuple(numbers[op] for op in laid_out))


@dataclass(frozen=True)
class _Step:
    definition: NestAttr
    type: TensorType
    sources: tuple[int, ...]
    location: LocationAttr = field(compare=False)


@dataclass(frozen=True)
class Unfused:
    """Tensors go by number: a kernel's inputs, and then the steps. So it fits a copy as well."""

    steps: tuple[_Step, ...]
    outputs: tuple[int, ...]

    def __str__(self) -> str:
        lines = (f"{x.sources} {x.definition.text()} : {x.type.text()}" for x in self.steps)
        return "\n".join([*lines, str(self.outputs)])

    def replace(self, kernel: KernelOp, target: Target) -> None:
        surroundings = Surroundings(kernel)
        values, ops = list(surroundings.inputs), list[ComputeOp]()
        for step in self.steps:
            op = ComputeOp.create(
                operands=[values[number] for number in step.sources],
                result_types=[step.type],
                properties={"definition": step.definition, "saved": Size(0)},
                location=step.location,
            )
            ops.append(op)
            values.append(op.result)
        module = surroundings.around(ops, [values[number] for number in self.outputs])
        for each in _PASSES:
            each.apply(Compilation(target), module)

        kernels, results = kernels_of(module), list(outputs_of(model_of(module)).values())
        for stand_in, value in zip(surroundings.inputs, kernel.inputs, strict=True):
            stand_in.replace_all_uses_with(value)
        # The scratch model's return would count as a reader.
        terminator = surroundings.block.last_op
        assert terminator is not None
        Rewriter.erase_op(terminator)
        for new in kernels:
            new.detach()
        Rewriter.replace_op(kernel, kernels, results)

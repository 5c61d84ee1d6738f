"""`--precision f16` and `bf16`."""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.compiler.graph_passes.cleanup import DeadCode
from fusec.compiler.graph_passes.roundings import Roundings, is_move
from fusec.dialects import scalar
from fusec.dialects.attributes import TensorType, tensor_of
from fusec.dialects.graph import CastOp, TensorOp, WeightOp, model_of
from fusec.dialects.locations import merge_locations, origins
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dtypes import DType

HALVES: dict[str | None, DType] = {"f16": DType.F16, "bf16": DType.BF16}


@dataclass(frozen=True)
class LowerPrecision(Pass):
    """Gives some f32 tensors a rounded twin, which their readers widen again.

    All arithmetic stays in f32. Fusion then stores the twin, since widening is always inlined.
    """

    name = "lower-precision"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        if (half := HALVES.get(compilation.target.precision)) is None:
            return
        ops = [op for op in model_of(module).body.ops if isinstance(op, TensorOp)]
        roundings, twins = Roundings(ops, compilation.weights, half), _Twins(compilation, half)
        for op in ops:
            rounded = roundings.operands.get(op, ())
            if is_move(op) and op.result in roundings.sources:
                twins.move(op)
            for position, operand in enumerate(tuple(op.operands)):
                if position in rounded or operand in roundings.stored:
                    op.operands[position] = twins.widened(operand, op)
        statistics.nodes_modified += len(roundings.operands)
        DeadCode().run(module, compilation, Statistics(self.name))


class _Twins:
    """Each is made just before its first reader, and counts as the work of what it rounds."""

    def __init__(self, compilation: Compilation, half: DType) -> None:
        self._compilation, self._half = compilation, half
        self._rounded: dict[SSAValue, SSAValue] = {}
        self._widened: dict[SSAValue, SSAValue] = {}

    def move(self, op: TensorOp) -> None:
        """Views are taken of halves, so that a product reads those and nothing else."""
        twin = op.create(
            operands=[self.rounded(operand, op) for operand in op.operands],
            result_types=[TensorType(replace(op.tensor, dtype=self._half))],
            properties=dict(op.properties),
        )
        self._rounded[op.result] = _inserted(twin, op.result, op)

    def rounded(self, value: SSAValue, reader: Operation) -> SSAValue:
        if value not in self._rounded:
            self._rounded[value] = self._round(value, reader)
        return self._rounded[value]

    def widened(self, value: SSAValue, reader: Operation) -> SSAValue:
        if value not in self._widened:
            # It has no location, which would be listed in the kernels of all its readers.
            cast = CastOp.of([self.rounded(value, reader)], tensor_of(value))
            Rewriter.insert_op(cast, InsertPoint.before(reader))
            self._widened[value] = cast.result
        return self._widened[value]

    def _round(self, value: SSAValue, reader: Operation) -> SSAValue:
        op, tensor = value.owner, replace(tensor_of(value), dtype=self._half)
        if isinstance(op, CastOp) and op.tensors[0] == tensor:
            return op.input
        if isinstance(op, WeightOp) and op.key.data in self._compilation.weights:
            array = scalar.cast(self._compilation.weights[op.key.data], self._half)
            key = self._compilation.add_weight(op.key.data.partition("#")[0], array)
            return _inserted(WeightOp.of((), tensor, key=key), value, reader)
        return _inserted(CastOp.of([value], tensor), value, reader)


def _inserted(op: TensorOp, original: SSAValue, reader: Operation) -> SSAValue:
    if isinstance(original.owner, Operation):
        op.location = original.owner.location
    else:  # An input may be rounded in a kernel of its own, which needs a name.
        places = origins(reader.location)[:1]
        op.location = merge_locations(place._replace(name="cast").location for place in places)
    Rewriter.insert_op(op, InsertPoint.before(reader))
    return op.result

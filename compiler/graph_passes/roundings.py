"""Which f32 tensors of a model can be held in a half type, and which must not be."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np
from xdsl.ir import Operation, SSAValue

from fusec.compiler.graph_passes.constants import View
from fusec.compiler.graph_passes.rewriter import uniform_value
from fusec.dialects import graph
from fusec.dialects.analysis import typical
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import CastOp, EinsumOp, MapOp, ReduceOp, TensorOp
from fusec.dialects.index import product
from fusec.dtypes import Array, DType

SHALLOWEST = 8
"""A shorter sum gains nothing, and is apt to be of coordinates or positions."""

_Contraction = EinsumOp | graph.ConvolutionOp
_NORMAL_RANGES = {DType.F16: (2.0**-14, 65504.0), DType.BF16: (2.0**-126, 255 * 2.0**120)}
_KEEP_SCALE = ("add", "sub", "neg", "abs", "maximum", "minimum", "where")


class Roundings:
    """Products round their operands, whatever those are. The rest is rounded only where safe."""

    def __init__(self, ops: Sequence[TensorOp], weights: Mapping[str, Array], half: DType) -> None:
        self._ops, self._weights, self._half = ops, weights, half
        self._fits = cache(self._constant_fits)
        after_einsums = self._downstream(_is_einsum, _is_elementwise)
        shares = {value for value in after_einsums if _is_normalised(value)}

        self.operands = self._operands(self._downstream(shares.__contains__, _weighs))
        """For each product that is lowered, the positions of the operands that it rounds."""
        self.sources = self._upstream(
            (op.operands[position] for op, some in self.operands.items() for position in some),
            is_move,
        )
        """Those operands, and what views make them from."""
        # Scores, masks and what is ranked: their differences matter, however large they are.
        ranked = (op.operands[0] for op in ops if _ranks(op))
        exact = self._upstream((*shares, *ranked), _is_elementwise)
        computed = {op.result for op in ops if not is_move(op)}
        self.stored = ((self.sources & computed) | self._layer_results()) - exact
        """The tensors that every operation reads rounded, so that no f32 copy is left."""

    def _downstream(
        self, starts: Callable[[SSAValue], bool], passes: Callable[[TensorOp], bool]
    ) -> set[SSAValue]:
        found: set[SSAValue] = set()
        for op in self._ops:
            if starts(op.result) or (passes(op) and not found.isdisjoint(op.operands)):
                found.add(op.result)
        return found

    def _upstream(
        self, ends: Iterable[SSAValue], passes: Callable[[TensorOp], bool]
    ) -> set[SSAValue]:
        found = set(ends)
        for op in reversed(self._ops):
            if op.result in found and passes(op):
                found.update(op.operands)
        return found

    def _operands(self, attention_weights: set[SSAValue]) -> dict[TensorOp, list[int]]:
        """Attention's weights stay as they are: it is computed online only if it can see them."""
        out_of_range = self._downstream(lambda value: self._fits(value) is False, is_move)
        widened = self._downstream(_is_widened, is_move)
        found: dict[TensorOp, list[int]] = {}
        for op in self._ops:
            if isinstance(op, _Contraction) and op.tensor.dtype is DType.F32:
                kept = attention_weights if isinstance(op, EinsumOp) else ()
                rounded = {n: x for n, x in enumerate(op.operands) if x not in kept}
                is_safe = _depth(op) >= SHALLOWEST and out_of_range.isdisjoint(rounded.values())
                if is_safe and not widened.issuperset(rounded.values()):
                    found[op] = list(rounded)
        return found

    def _layer_results(self) -> set[SSAValue]:
        """Products with weights, once biases, residuals and clipping are done, if they are stored.

        A product of two activations, a square or a scaled value may have any size.
        """
        constants = self._downstream(lambda value: self._fits(value) is not None, is_move)
        moderate, results = self.sources.copy(), set[SSAValue]()
        for op in self._ops:
            if op in self.operands and not constants.isdisjoint(op.operands):
                results.add(op.result)
            elif _keeps_scale(op) and all(
                x in moderate or self._fits(x) for x in op.operands if tensor_of(x).dtype.is_float
            ):
                moderate.add(op.result)
                if not results.isdisjoint(op.operands):
                    results.add(op.result)
            if op.result in results:
                moderate.add(op.result)

        summed = (x for op in self._ops if _reduces(op) for x in op.operands)
        results &= self._upstream(summed, lambda _: True)
        waiting = {value for value in results if _waits(value)} | self.sources
        # Only one of two results that meet can be finished in its product's kernel.
        for op in self._ops:
            if isinstance(op, MapOp):
                whole = {x for x in op.operands if tensor_of(x).size == op.tensor.size}
                meeting = whole - waiting - constants
                waiting.update(meeting & results if len(meeting) > 1 else ())
        origins = self._upstream(waiting & results, is_move)
        return {x for x in origins & results if not is_move(x.owner)}

    def _constant_fits(self, value: SSAValue) -> bool | None:
        """Whether the largest finite value is zero, or a normal half. None if it is no constant."""
        op = value.owner
        if isinstance(op, graph.WeightOp) and op.key.data in self._weights:
            array = self._weights[op.key.data]
        elif (number := uniform_value(value)) is not None:
            array = np.asarray(number)
        else:
            return None
        if not tensor_of(value).dtype.is_float:
            return None
        largest = float(np.abs(array).max(initial=0, where=np.isfinite(array)))
        lowest, highest = _NORMAL_RANGES[self._half]
        return largest == 0 or lowest <= largest <= highest


def is_move(op: object) -> bool:
    """Whether it gives the same, rounded before or after."""
    if isinstance(op, graph.PadOp):
        return op.value.data == 0
    return isinstance(op, View | graph.ConcatOp)


def _is_map(op: object, *names: str) -> bool:
    return isinstance(op, MapOp) and op.op.data in names


def _is_einsum(value: SSAValue) -> bool:
    return isinstance(value.owner, EinsumOp)


def _is_widened(value: SSAValue) -> bool:
    return isinstance(op := value.owner, CastOp) and op.tensors[0].dtype.is_half


def _is_elementwise(op: TensorOp) -> bool:
    return is_move(op) or isinstance(op, MapOp | CastOp)


def _weighs(op: TensorOp) -> bool:
    return is_move(op) or _is_map(op, "mul", "div", "where")


def _keeps_scale(op: TensorOp) -> bool:
    picks = isinstance(op, graph.PoolOp) and op.kind.data in ("max", "min")
    return picks or is_move(op) or isinstance(op, graph.TakeOp) or _is_map(op, *_KEEP_SCALE)


def _ranks(op: TensorOp) -> bool:
    is_extreme = isinstance(op, ReduceOp) and op.kind.data in ("max", "min")
    return is_extreme or isinstance(op, graph.ArgsortOp)


def _reduces(op: Operation) -> bool:
    return isinstance(op, ReduceOp | EinsumOp | graph.WindowOp)


def _users(value: SSAValue) -> Iterator[Operation]:
    return (use.operation for use in value.uses)


def _waits(value: SSAValue) -> bool:
    """Whether it outlasts its product's epilogue."""
    return not value.has_one_use() or any(map(_reduces, _users(value)))


def _is_normalised(value: SSAValue) -> bool:
    """Whether its total divides something, as that of a softmax's exponentials does."""
    totals: list[SSAValue] = [
        op.result for op in _users(value) if isinstance(op, ReduceOp) and op.kind.data == "sum"
    ]
    for total in totals:
        for op in _users(total):
            if _is_map(op, "div") and op.operands[1] is total:
                return True
            guards = is_move(op) or _is_map(op, "add", "maximum", "where")
            if guards and op.results[0] not in totals:
                totals.append(op.results[0])
    return False


def _depth(op: _Contraction) -> int:
    if isinstance(op, EinsumOp):
        return typical(product(n for label, n in op.extents.items() if label not in op.labels[2]))
    _, filters, outputs = (each.shape for each in op.roles)
    if isinstance(op, graph.ConvGradWeightOp):
        return typical(product(graph.replaced(outputs, 1)))
    channels = filters[1] if isinstance(op, graph.ConvOp) else filters[0] // op.groups.data
    return typical(channels * product(filters[2:]))

"""Counts the arithmetic and the memory traffic of kernels, for estimates and profiles."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from fusec.dialects import term
from fusec.dialects.analysis import Contraction, node_cost, volume
from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import (
    Axis,
    Index,
    axes_of,
    maximum,
    minimum,
    product,
    stride,
    total,
)
from fusec.dialects.nest import ComputeOp, KernelOp, Nest
from fusec.dialects.schedule import MatrixSoftmax, MatrixTiles, RegisterTiles, Winograd
from fusec.dialects.target import Target
from fusec.dialects.term import Apply, Dot, Guard, Lookup, Read, Reduce, Sweep, Term
from fusec.dtypes import DType

_FLOPS = {"fma": 2, "where": 0, "rounded": 0}
"""Any other row of the scalar table counts as one, however many instructions it takes."""
_WINOGRAD_GAIN = 2
"""Its transforms take back the rest of what it saves."""
_WARP_GAIN, _WARP_GROUP_GAIN = 8, 14
"""Of tensor cores on half types, over a GPU's other arithmetic."""


class Load(NamedTuple):
    """What a roofline needs to know of a launch."""

    instructions: Index
    bytes: Index
    tasks: Index


class _Span(NamedTuple):
    start: Index
    end: Index


_Spans: TypeAlias = dict[Axis, _Span]
"""For the axes that guards have narrowed."""


def count_flops(kernel: KernelOp) -> Index:
    """Operations on floats, and those of an integer sum of products."""
    return total(each for stage in kernel.stages for each in _flops(stage.nest))


def count_traffic(kernel: KernelOp) -> Index:
    """The bytes of its results, and of the part of each input that it reads."""
    return traffic_of(kernel.stages, kernel.inputs, kernel.results)


def count_instructions(kernel: KernelOp, target: Target) -> Index:
    """Each on one lane of f32, under the kernel's schedule."""
    on_tensor_cores = isinstance(kernel.schedule, MatrixTiles | MatrixSoftmax)

    def of_stage(op: ComputeOp) -> Index:
        if isinstance(op.schedule, RegisterTiles) and isinstance(op.schedule.row_operand, Winograd):
            return instructions_in(op.nest, _WINOGRAD_GAIN)
        return instructions_in(op.nest, tensor_core_gain(op.nest, target) if on_tensor_cores else 1)

    return total(map(of_stage, kernel.stages))


def instructions_in(nest: Nest, gain: int) -> Index:
    """With the steps of a contraction `gain` times as quick."""
    reduction = nest.reduction
    inner = _arithmetic(reduction) if reduction else 0
    count = nest.size * (_arithmetic(nest.body) - inner)
    if reduction:
        adds_products = reduction.kind == "sum" and _is_product(reduction.body)
        step = 1 if Contraction.match(nest) else inner - adds_products
        count += nest.size * volume(nest.reduced) * step // gain
    return count * (2 if any(node.dtype is DType.F64 for node in nest.nodes) else 1)


def _arithmetic(root: Term) -> int:
    """Loads, and the tests of indices, run beside it."""
    return sum(node_cost(node) for node in term.walk(root) if not isinstance(node, Read | Guard))


def _is_product(node: Term) -> bool:
    return isinstance(node, Apply) and node.op == "mul"


def factor_bytes(nest: Nest) -> int:
    """0 unless it is a contraction of floats."""
    found = Contraction.match(nest)
    reads = term.reads(found.column) if found and found.reduction.dtype.is_float else ()
    return min((read.dtype.bytes for read in reads), default=0)


def tensor_core_gain(nest: Nest, target: Target) -> int:
    gain = _WARP_GROUP_GAIN if target.group_products else _WARP_GAIN
    return {2: gain, 4: gain // 2}.get(factor_bytes(nest), 1)


def traffic_of(
    stages: Iterable[ComputeOp], inputs: Iterable[SSAValue], results: Sequence[SSAValue]
) -> Index:
    taken: dict[SSAValue, list[Index]] = defaultdict(list)
    for stage in stages:
        domain = _Domain(stage.nest)
        for read in stage.nest.reads:
            taken[read.value].append(domain.elements(read))
    read = (
        minimum(tensor_of(value).size, total(taken[value])) * tensor_of(value).dtype.bytes
        for value in inputs
    )
    written = (tensor.size * tensor.dtype.bytes for tensor in map(tensor_of, results))
    return total((*read, *written))


def _flops(nest: Nest) -> Iterator[Index]:
    domain = _Domain(nest)
    for node in nest.nodes:
        match node:
            case Apply(op=op) if node.children[-1].dtype.is_float:
                yield domain.points(node, node.axes) * _FLOPS.get(op, 1)
            case Reduce() | Sweep(kind="scan") if node.dtype.is_float:
                steps = node.binds if isinstance(node, Reduce) else ()
                yield domain.points(node, (*node.axes, *steps))
            case Reduce(kind="sum", body=Apply(op="mul")):
                yield domain.points(node, (*node.axes, *node.binds)) * 2
            case Dot():
                yield domain.points(node, node.axes) * 2 * node.length
            case _:
                pass


class _Domain:
    """Where a nest's nodes are evaluated. A node counts once along an axis that it does not use."""

    def __init__(self, nest: Nest) -> None:
        self._keys = {node.axis: node.key.axes for node in nest.nodes if isinstance(node, Lookup)}
        self._spans: dict[Term, _Spans] = {nest.body: {}}
        for node in reversed(nest.nodes):
            for child, spans in _passed_down(node, self._spans[node]):
                earlier = self._spans.get(child, spans)
                self._spans[child] = {a: x for a, x in spans.items() if earlier.get(a) == x}

    def points(self, node: Term, axes: Iterable[Axis]) -> Index:
        return self._volume(node, self._looped(axes))

    def elements(self, read: Read) -> Index:
        """A table gives a row for each key, and no more rows than it has."""
        return minimum(self.points(read, read.axes), self._volume(read, read.axes))

    def _volume(self, node: Term, axes: Iterable[Axis]) -> Index:
        spans = self._spans[node]
        return product(
            maximum(0, spans[axis].end - spans[axis].start) if axis in spans else axis.extent
            for axis in axes
        )

    def _looped(self, axes: Iterable[Axis]) -> set[Axis]:
        """With each axis that is looked up replaced by those of its key."""
        groups = (self._looped(self._keys[x]) if x in self._keys else {x} for x in axes)
        return set[Axis]().union(*groups)


def _passed_down(node: Term, spans: _Spans) -> Iterable[tuple[Term, _Spans]]:
    """Each side of a `concat` is evaluated on its own part of the axis."""
    if not isinstance(node, Guard):
        return ((child, spans) for child in node.children)
    failed = [-1 - node.indices[0]] if len(node.indices) == 1 else []
    return (node.body, _narrowed(spans, node.indices)), (node.otherwise, _narrowed(spans, failed))


def _narrowed(spans: _Spans, conditions: Iterable[Index]) -> _Spans:
    spans = dict(spans)
    for condition in conditions:
        if len(axes := axes_of(condition)) == 1:
            (axis,) = axes
            start, end = spans.get(axis, (0, axis.extent))
            if (slope := stride(condition, axis)) == 1:
                spans[axis] = _Span(maximum(start, axis - condition), end)
            elif slope == -1:
                spans[axis] = _Span(start, minimum(end, condition + axis + 1))
    return spans

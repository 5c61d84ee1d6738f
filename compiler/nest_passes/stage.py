"""Fusion, second half: which of the stored tensors share a kernel, and so stay in cache.

Softmax, the norms and attention all come out of this one rule. Their stages read one another only
within a row, so a task can run all of them on a few rows before it moves on.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.compiler.nest_passes.attention import attention_from
from fusec.compiler.nest_passes.groups import MOST_STAGES, Group, Pairs, why_apart
from fusec.dialects.analysis import by_stride, consumers_of, is_weight, typical
from fusec.dialects.attributes import Tensor, TensorType, tensor_of
from fusec.dialects.index import Axis
from fusec.dialects.journal import Journal
from fusec.dialects.nest import ComputeOp, KernelOp, Nest, is_shared
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Change, Read, Sweep, Term
from fusec.dialects.walks import stretches_of

MOST_SOURCES = 128
"""How many of a nest's operands may bring it into a kernel. Only a `concat` has more."""
LONGEST_SEARCH = 1024
"""In edges. Groups with this much on both sides are far apart, and stay so."""
_ATTENTION = "an attention has a kernel to itself"
_TOO_MANY = f"a kernel has at most {MOST_STAGES} stages"


@dataclass(frozen=True)
class FormKernels(Pass):
    name = "form-kernels"
    takes = "nest.compute"
    fuse: bool = True

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        compilation.journal.fuses = self.fuse
        for ops, end in stretches_of(module):
            computes = [op for op in ops if isinstance(op, ComputeOp)]
            self._form(computes, end, compilation, statistics)

    def _form(
        self, ops: list[ComputeOp], end: Operation, compilation: Compilation, statistics: Statistics
    ) -> None:
        position = {op: number for number, op in enumerate(ops)}
        grouping = _Grouping(compilation.target, position, compilation.journal)
        for op in ops:
            if op not in grouping.group_of:
                grouping.add(op, self.fuse)
        groups = dict.fromkeys(grouping.group_of[op] for op in ops)
        order = TopologicalSorter({group: grouping.producers(group) for group in groups})
        for group in list(order.static_order()):
            stages = sorted(group.rows, key=position.__getitem__)
            Rewriter.insert_op(_make_kernel(stages, group), InsertPoint.before(end))
            statistics.nodes_fused += len(stages) if len(stages) > 1 else 0
        statistics.nodes_modified += len(ops)


class _Grouping:
    def __init__(self, target: Target, ops: Collection[ComputeOp], journal: Journal) -> None:
        self.target, self.ops, self.journal = target, ops, journal
        self.group_of: dict[Operation, Group] = {}
        self.attentions: set[Group] = set()
        self.last_reader: dict[SSAValue, ComputeOp] = {}
        self.readers: dict[SSAValue, list[ComputeOp]] = defaultdict(list)
        """Those that are in a group already."""

    def add(self, op: ComputeOp, fuse: bool) -> None:
        for value in op.operands:
            if isinstance(kernel := value.owner, KernelOp):
                stage = kernel.yielded[kernel.results.index(value)]
                self._keep_apart(op, [stage], "a user's operation runs between them")
        attention = attention_from(op, self.target) if fuse and self.target.is_gpu else None
        if attention and all(x in self.ops and x not in self.group_of for x in attention.rows):
            # Its stages pay only all together, so they cannot join one at a time.
            self._enter(attention)
            self.attentions.add(attention)
            for stage in attention.rows:
                self._keep_apart(stage, stage.operands, _ATTENTION)
            return
        self._enter(Group.of(op))
        if not fuse:
            self._keep_apart(op, op.operands, "fusion is off")
            return
        sources = {read.value for read in op.nest.reads if not is_weight(read)}
        by_size = sorted(
            (value for value in op.operands if value in sources),
            key=lambda value: -typical(tensor_of(value).bytes),
        )
        self._keep_apart(op, by_size[MOST_SOURCES:], _TOO_MANY)
        for value in by_size[:MOST_SOURCES]:
            if isinstance(value.owner, ComputeOp):
                self._join_producer(op, value.owner)
        for value in by_size[:MOST_SOURCES]:
            self._join_sibling(op, self.last_reader.get(value, op), value)
            self.last_reader[value] = op

    def _join_producer(self, op: ComputeOp, producer: ComputeOp) -> None:
        group, other = self.group_of[op], self.group_of[producer]
        if other is not group:
            reason = _why_no_room(group, other)
            if reason := reason or self._join(group, other, group.rows_read_from(other)):
                self.journal.note_apart(producer, op, reason)

    def _join_sibling(self, op: ComputeOp, sibling: ComputeOp, source: SSAValue) -> None:
        group, other = self.group_of[op], self.group_of[sibling]
        if other is group or other in self._sources(group) or group in self._sources(other):
            return
        reason = _why_no_room(group, other)
        if not reason and (group.has_contraction or other.has_contraction):
            reason = "a product shares a kernel only with what it reads or feeds"
        if reason := reason or self._join(group, other, group.rows_beside(other, source)):
            self.journal.note_apart(sibling, op, reason)

    def _keep_apart(self, op: ComputeOp, sources: Iterable[SSAValue], reason: str) -> None:
        for value in sources:
            if isinstance(value.owner, ComputeOp):
                self.journal.note_apart(value.owner, op, reason)

    def _enter(self, group: Group) -> None:
        for op in group.rows:
            self.group_of[op] = group
            for value in op.operands:
                self.readers[value].append(op)

    def _join(self, group: Group, other: Group, pairs: Pairs) -> str | None:
        """Returns why they stay apart, if they do."""
        if not self.attentions.isdisjoint((group, other)):
            return _ATTENTION
        joined = group.joined(other, pairs)
        if reason := why_apart(joined, (group, other), self.target):
            return reason
        if self._may_detour(other, group) or self._may_detour(group, other):
            return "a third kernel may have to run between them"
        self.group_of.update(dict.fromkeys(joined.rows, joined))
        return None

    def producers(self, group: Group) -> list[Group]:
        return [each for each in dict.fromkeys(self._sources(group)) if each is not group]

    def _sources(self, group: Group) -> Iterator[Group]:
        owners = (value.owner for op in group.rows for value in op.operands)
        computed = (each for each in owners if isinstance(each, ComputeOp))
        return (self.group_of[op] for op in computed if op in self.group_of)

    def _sinks(self, group: Group) -> Iterator[Group]:
        return (self.group_of[each] for op in group.rows for each in self.readers[op.result])

    def _may_detour(self, start: Group, goal: Group) -> bool:
        """Whether a path may join them through a third group, which one kernel would surround.

        Either end can tell, so both are searched in step, and the smaller side sets the cost.
        """
        searches = zip(
            _search(start, goal, self._sinks), _search(goal, start, self._sources), strict=False
        )
        return any(
            ahead or behind or n == LONGEST_SEARCH for n, (ahead, behind) in enumerate(searches)
        )


def _why_no_room(first: Group, second: Group) -> str | None:
    return _TOO_MANY if len(first.rows) + len(second.rows) > MOST_STAGES else None


def _search(start: Group, goal: Group, edges: Callable[[Group], Iterable[Group]]) -> Iterator[bool]:
    """For each edge that it follows, whether that one reaches `goal` from a third group."""
    pending, seen = [start], {start, goal}
    for group in pending:
        for each in edges(group):
            yield each is goal and group is not start
            if each not in seen:
                seen.add(each)
                pending.append(each)


def _make_kernel(stages: list[ComputeOp], group: Group) -> KernelOp:
    lead = max(stages, key=lambda op: typical(op.tensor.size))
    line = lead.nest.body.line if isinstance(lead.nest.body, Sweep) else None
    in_order = [axis for axis in _memory_order(lead) if axis in group.rows[lead] and axis != line]
    positions = [group.rows[lead].index(axis) for axis in in_order]
    shared = tuple(Axis(f"r{number}", axis.extent) for number, axis in enumerate(in_order))
    for op in stages:
        names = {group.rows[op][p]: new for p, new in zip(positions, shared, strict=True)}
        op.nest = op.nest.changed(Change.renaming(names))

    escaping = [
        op for op in stages if any(use.operation not in group.rows for use in op.result.uses)
    ]
    for op in stages:
        if op not in escaping:
            _keep_in_tiles(op, shared)
        op.detach()
    for op in stages:
        op.nest = op.nest.canonical()
    kernel = KernelOp.of(shared, stages, [op.result for op in escaping])
    for op, result in zip(escaping, kernel.results, strict=True):
        result.name_hint = op.result.name_hint
        op.result.replace_uses_with_if(result, lambda use: use.operation.parent_op() is not kernel)
    return kernel


def _memory_order(op: ComputeOp) -> Axes:
    return by_stride(op.nest.axes, op.tensor.offset(op.nest.store))


def _keep_in_tiles(op: ComputeOp, shared: Axes) -> None:
    """Give a staged tensor one dimension for each axis, the shared ones first."""
    nest = op.nest
    axes = (*shared, *(axis for axis in _memory_order(op) if not is_shared(axis)))
    consumers = {each: each.nest for each in consumers_of(op.result)}
    old = op.result
    staged = Tensor(op.tensor.dtype, tuple(axis.extent for axis in axes))
    new = Rewriter.replace_value_with_new_type(old, TensorType(staged))
    op.nest = Nest(axes, axes, nest.body)

    def moved(node: Term) -> Term | None:
        if not (isinstance(node, Read) and node.source is old):
            return None
        point = nest.coordinates(node.indices)
        return Read(new, tuple(point[axis] for axis in axes))

    for consumer, before in consumers.items():
        consumer.nest = before.replaced(moved)

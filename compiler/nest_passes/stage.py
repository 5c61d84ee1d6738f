"""Fusion, second half: which of the stored tensors share a kernel, and so stay in cache.

Softmax, the norms and attention all come out of this one rule. Their stages read one another only
within a row, so a task can run all of them on a few rows before it moves on.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from fusec.compiler.nest_passes.groups import Group, Pairs, pays
from fusec.compiler.nest_passes.softmax import attention_from
from fusec.dialects.analysis import by_stride, computes_of, consumers_of, is_weight, typical
from fusec.dialects.attributes import Tensor, TensorType, tensor_of
from fusec.dialects.graph import model_of
from fusec.dialects.index import Axis
from fusec.dialects.nest import ComputeOp, KernelOp, Nest, is_shared
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Change, Read, Sweep, Term


@dataclass(frozen=True)
class FormKernels(Pass):
    name = "form-kernels"
    takes = "nest.compute"
    fuse: bool = True

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        block = model_of(module).body.block
        ops = computes_of(module)
        grouping = _Grouping(compilation.target)
        for op in ops:
            if op not in grouping.group_of:
                grouping.add(op, self.fuse)
        position = {op: number for number, op in enumerate(ops)}
        groups = dict.fromkeys(grouping.group_of[op] for op in ops)
        order = TopologicalSorter({group: grouping.producers(group) for group in groups})
        terminator = block.last_op
        assert terminator is not None
        for group in list(order.static_order()):
            stages = sorted(group.rows, key=position.__getitem__)
            block.insert_op_before(_make_kernel(stages, group), terminator)
            statistics.nodes_fused += len(stages) if len(stages) > 1 else 0
        statistics.nodes_modified += len(ops)


class _Grouping:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.group_of: dict[Operation, Group] = {}
        self.attentions: set[Group] = set()
        self.last_reader: dict[SSAValue, ComputeOp] = {}

    def add(self, op: ComputeOp, fuse: bool) -> None:
        attention = attention_from(op) if fuse and self.target.is_gpu else None
        if attention and self.group_of.keys().isdisjoint(attention.rows):
            # Its stages pay only all together, so they cannot join one at a time.
            self.group_of.update(dict.fromkeys(attention.rows, attention))
            self.attentions.add(attention)
            return
        self.group_of[op] = Group.of(op)
        sources = {read.value for read in op.nest.reads if not is_weight(read)} if fuse else ()
        by_size = sorted(
            (value for value in op.operands if value in sources),
            key=lambda value: -typical(tensor_of(value).bytes),
        )
        for value in by_size:
            group = self.group_of[op]
            if isinstance(value.owner, ComputeOp):
                producer = self.group_of[value.owner]
                if producer is not group:
                    self._try_joining(group, producer, group.rows_read_from(producer))
        for value in by_size:
            group = self.group_of[op]
            sibling = self.group_of[self.last_reader.get(value, op)]
            apart = sibling not in (group, *self.producers(group), *self._consumers(group))
            if apart and not (group.has_contraction or sibling.has_contraction):
                self._try_joining(group, sibling, group.rows_beside(sibling, value))
            self.last_reader[value] = op

    def _try_joining(self, group: Group, other: Group, pairs: Pairs) -> None:
        joined = group.joined(other, pairs)
        if (
            self.attentions.isdisjoint((group, other))
            and pays(joined, (group, other), self.target)
            and not (
                self._reaches_indirectly(other, group) or self._reaches_indirectly(group, other)
            )
        ):
            self.group_of.update(dict.fromkeys(joined.rows, joined))

    def producers(self, group: Group) -> list[Group]:
        owners = (value.owner for op in group.rows for value in op.operands)
        return self._groups(group, (each for each in owners if isinstance(each, ComputeOp)))

    def _consumers(self, group: Group) -> list[Group]:
        return self._groups(group, (use.operation for op in group.rows for use in op.result.uses))

    def _groups(self, own: Group, ops: Iterable[Operation]) -> list[Group]:
        found = dict.fromkeys(self.group_of[op] for op in ops if op in self.group_of)
        return [group for group in found if group is not own]

    def _reaches_indirectly(self, start: Group, goal: Group) -> bool:
        """If so, one kernel for both would have to run before and after another."""
        pending = [group for group in self._consumers(start) if group is not goal]
        seen = set(pending)
        while pending and goal not in seen:
            for group in self._consumers(pending.pop()):
                if group not in seen:
                    seen.add(group)
                    pending.append(group)
        return goal in seen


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

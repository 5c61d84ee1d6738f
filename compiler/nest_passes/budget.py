"""Keeps inlining from giving a kernel more buffers than a GPU binds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.ir import SSAValue

from fusec.compiler.nest_passes.attention import likely_attention
from fusec.dialects.bindings import bindings_of, binds_little, written_bindings
from fusec.dialects.nest import ComputeOp
from fusec.dialects.target import Target


@dataclass(eq=False)
class _Kernel:
    """The buffers of one that will be formed later."""

    reads: set[SSAValue]
    writes: int


class Budget:
    """Counts for each stored tensor, its *root*, and for each attention as a whole.

    An attention that took too much into its stages could not be one kernel, and would store its
    scores. Those take one buffer here whatever their size, since they are not meant to be stored.
    """

    def __init__(self, ops: Iterable[ComputeOp], target: Target) -> None:
        self._target = target
        self._roots: dict[ComputeOp, _Kernel] = {}
        self._attentions: dict[ComputeOp, _Kernel] = {}
        """By each stage, and by each root that one is inlined into."""
        self._streamed: set[SSAValue] = set()
        for stages in filter(None, map(likely_attention, ops if binds_little(target) else ())):
            inner = {op.result for op in stages[:-1]}
            reads = {value for op in stages for value in op.operands} - inner
            whole = _Kernel(reads, written_bindings(stages[-1], target))
            self._attentions.update(dict.fromkeys(stages, whole))
            self._streamed |= inner

    def store(self, root: ComputeOp) -> None:
        writes = 1 if root.result in self._streamed else written_bindings(root, self._target)
        self._roots[root] = _Kernel(set(root.operands), writes)

    def allows(self, op: ComputeOp, root: ComputeOp) -> bool:
        """A kernel that is past the limit may yet come within it, if large tensors are inlined."""
        return all(
            self._count(after) <= max(self._target.most_buffers, self._count(before))
            for before, after in self._changes(op, root)
        )

    def inline(self, op: ComputeOp, root: ComputeOp) -> None:
        for kernel, after in list(self._changes(op, root)):
            kernel.reads, kernel.writes = after.reads, after.writes
        if op in self._attentions:
            self._attentions.setdefault(root, self._attentions[op])

    def _changes(self, op: ComputeOp, root: ComputeOp) -> Iterator[tuple[_Kernel, _Kernel]]:
        """Each kernel that inlining would change, and what that would become."""
        own, whole = self._roots[root], self._attentions.get(root)
        yield own, _Kernel(own.reads.union(op.operands) - {op.result}, own.writes)
        if op.result in self._streamed:
            return
        if whole:
            yield whole, _Kernel(whole.reads.union(op.operands) - {op.result}, whole.writes)
        elif whole := self._attentions.get(op):  # The root becomes its epilogue.
            yield whole, _Kernel(whole.reads.union(own.reads) - {op.result}, own.writes)

    def _count(self, kernel: _Kernel) -> int:
        streamed = kernel.reads & self._streamed
        return len(streamed) + bindings_of(kernel.reads - streamed, self._target) + kernel.writes

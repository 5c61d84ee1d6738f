"""Groups of nests that could run as one kernel: when that is legal, and when it pays."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.ir import SSAValue

from fusec.dialects import term
from fusec.dialects.analysis import (
    Contraction,
    is_constant,
    is_weight,
    offset,
    typical,
    volume,
    work,
)
from fusec.dialects.bindings import kernel_bindings
from fusec.dialects.index import Axis, Index, stride, total
from fusec.dialects.memo import cached_property
from fusec.dialects.nest import ComputeOp
from fusec.dialects.products import Product
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Read, Sweep

MOST_STAGES = 32
MOST_TENSORS = 56
"""That a GPU's kernel reads, stages or writes. Each may take registers."""
ENOUGH_ROWS = 8
SMALL_WORK = 200_000
"""Scalar instructions that one thread gets through before others could help."""
SHORT_SIDE = 512
"""A matrix with a side this short is cheap to pack again for each tile of rows."""
LAUNCH_WORK = 1_000_000
"""Scalar instructions that one core of a GPU gets through in the time of a launch."""
SHORT_SUM = 256
"""The steps that one thread of a GPU takes in that time, each waiting for memory."""
SMALL_ROWS = 32
"""Work counts as small for up to this many cores. Beyond that, tiles gain more than a launch."""
SIDE_BY_SIDE = 32
"""The rows that one task of a GPU takes, if they are neighbours in memory."""
LONG_ROW = 4096
FEW_COLUMNS = 256
"""Threads that divided so few neighbours would all go through the same pages."""
_NO_ROWS = "they share no axis along which each needs only its own part of the other"
_KEEPS_LITTLE = "one side would give up parallel axes to keep a much smaller tensor in cache"

Pairs = list[tuple[int, int]]
"""Positions of shared axes in two groups that stand for the same rows."""


@dataclass(eq=False)
class Group:
    rows: dict[ComputeOp, Axes]
    """For each stage, those of its axes that are shared. They correspond by position."""

    @staticmethod
    def of(op: ComputeOp) -> Group:
        return Group({op: op.nest.axes})

    @property
    def shared(self) -> Axes:
        return next(iter(self.rows.values()))

    @cached_property
    def work(self) -> Index:
        return total(work(op.nest) for op in self.rows)

    @cached_property
    def touched(self) -> dict[SSAValue, int]:
        """Typical bytes of each tensor that it reads or writes, weights aside but for tables."""
        sizes: dict[SSAValue, int] = {op.result: typical(op.tensor.bytes) for op in self.rows}
        for op, read in self.reads():
            if not read.axes.issubset((*op.nest.axes, *op.nest.reduced)):
                # A table may be read any number of times over.
                visits = typical(op.nest.size * volume(op.nest.reduced))
                sizes[read.value] = visits * read.dtype.bytes
            elif not is_weight(read):
                sizes[read.value] = typical(read.tensor.bytes)
        return sizes

    @cached_property
    def weight_bytes(self) -> int:
        """Of those that its reductions go through."""
        reductions = (found for op in self.rows if (found := op.nest.reduction))
        reads = {read for each in reductions for read in term.reads(each) if is_weight(read)}
        return sum(typical(volume(read.axes)) * read.dtype.bytes for read in reads)

    @cached_property
    def has_contraction(self) -> bool:
        return any(Contraction.match(op.nest) for op in self.rows)

    def fits_gpu(self, target: Target, streams: bool = False) -> bool:
        tensors = {x for op in self.rows for x in (*op.operands, op.result)}
        bindings = kernel_bindings(self.rows, len(self.shared), target, streams)
        return len(tensors) <= MOST_TENSORS and bindings <= target.most_buffers

    def reads(self) -> Iterable[tuple[ComputeOp, Read]]:
        return ((op, read) for op in self.rows for read in op.nest.reads)

    def rows_read_from(self, producer: Group) -> Pairs:
        """The shared axes along which every read of `producer` stays at its own position."""
        pairs = _same_extents(self, producer)
        for op, read in self.reads():
            source = read.value.owner
            if isinstance(source, ComputeOp) and source in producer.rows:
                point = source.nest.coordinates(read.indices)
                theirs = producer.rows[source]
                pairs = [(a, b) for a, b in pairs if point[theirs[b]] is self.rows[op][a]]
        return _one_to_one(pairs)

    def rows_beside(self, sibling: Group, source: SSAValue) -> Pairs:
        """The shared axes along which both groups walk the same dimensions of `source`."""
        mine, theirs = self._rows_by_dimension(source), sibling._rows_by_dimension(source)
        pairs = [(mine[dim], theirs[dim]) for dim in mine if dim in theirs]
        return _one_to_one([pair for pair in pairs if pair in _same_extents(self, sibling)])

    def _rows_by_dimension(self, source: SSAValue) -> dict[int, int]:
        op, read = next((op, read) for op, read in self.reads() if read.value is source)
        shared = self.rows[op]
        return {dim: shared.index(i) for dim, i in enumerate(read.indices) if i in shared}

    def joined(self, other: Group, pairs: Pairs) -> Group:
        rows = {op: tuple(axes[b] for _, b in pairs) for op, axes in other.rows.items()}
        rows |= {op: tuple(axes[a] for a, _ in pairs) for op, axes in self.rows.items()}
        return Group(rows)


def _same_extents(first: Group, second: Group) -> Pairs:
    return [
        (a, b)
        for b, theirs in enumerate(second.shared)
        for a, mine in enumerate(first.shared)
        if mine.extent == theirs.extent
    ]


def _one_to_one(pairs: Pairs) -> Pairs:
    kept: Pairs = []
    for a, b in pairs:
        if all(a != x and b != y for x, y in kept):
            kept.append((a, b))
    return kept


def why_apart(joined: Group, parts: tuple[Group, Group], target: Target) -> str | None:
    """None if the bytes that stay in cache are worth the freedom that the loops lose."""
    for op in joined.rows:
        if isinstance(op.nest.body, Sweep):
            return f"{op.nest.body.kind} needs a kernel to itself"
    if target.is_gpu:
        return _why_apart_on_gpu(joined, parts, target)
    small = isinstance(joined.work, int) and joined.work <= SMALL_WORK
    if small and joined.weight_bytes <= target.l2_bytes // 4:
        return None
    rows = typical(volume(joined.shared))
    if rows == 1:
        return _NO_ROWS
    if rows < min(ENOUGH_ROWS, target.threads) and typical(joined.work) > rows * SMALL_WORK:
        return f"they share only {rows} rows, too few for {target.threads} threads"
    if _keeps_little(joined, parts):
        return _KEEPS_LITTLE
    if _leaves_few_columns(joined, parts):
        return "the parts of a long reduction would no longer be shared among threads"
    contractions = {op: found for op in joined.rows if (found := Contraction.match(op.nest))}
    reasons = (
        _why_no_reuse(each, set(joined.rows[op]), len(contractions) == 1, target)
        for op, each in contractions.items()
    )
    return next(filter(None, reasons), None)


def _keeps_little(joined: Group, parts: tuple[Group, Group]) -> bool:
    """Whether a part would give up shared axes for the sake of a much smaller tensor."""
    first, second = (part.touched for part in parts)
    kept = max((size for value, size in first.items() if value in second), default=0)
    return any(
        len(part.shared) > len(joined.shared)
        and 8 * kept < max(part.touched[op.result] for op in part.rows)
        for part in parts
    )


def _leaves_few_columns(joined: Group, parts: tuple[Group, Group]) -> bool:
    """Whether a reduction in parts would be shared out by its columns again."""
    columns = volume(joined.shared)
    if joined.has_contraction or not (isinstance(columns, int) and columns <= FEW_COLUMNS):
        return False
    return _lies_across_rows(joined) and any(
        len(part.shared) > len(joined.shared) and all(op.nest.reduction for op in part.rows)
        for part in parts
    )


def _why_apart_on_gpu(joined: Group, parts: tuple[Group, Group], target: Target) -> str | None:
    """A launch is dear, but a row gets only one core, and a product among rows has no tiles."""
    if not joined.fits_gpu(target):
        return "together they have more tensors than one kernel can take"
    rows, load = volume(joined.shared), joined.work
    wide = [op for op, shared in joined.rows.items() if len(shared) < len(op.nest.axes)]
    reductions = [op for op in joined.rows if op.nest.reduction]
    if not wide and len(reductions) <= 1:
        return None
    untiled = [op for op in reductions if op in wide or Product.match(op.nest)]
    small = isinstance(load, int) and load <= LAUNCH_WORK // 4 * min(typical(rows), SMALL_ROWS)
    if small and all(typical(volume(op.nest.reduced)) <= SHORT_SUM for op in untiled):
        return None
    if untiled:
        return "a product or a window would lose its tiles" if joined.shared else _NO_ROWS
    if _keeps_little(joined, parts):
        return _KEEPS_LITTLE
    # Named rows may well be few, and a named length long.
    extent = LONG_ROW if isinstance(rows, int) else ENOUGH_ROWS
    tasks = max(1, typical(rows, extent) // (SIDE_BY_SIDE if _lies_across_rows(joined) else 1))
    if isinstance(rows, int) and not isinstance(load, int) and tasks == 1:
        return "one work-group would get all of the work, whose size is not known"
    room, whole = 2 * target.threads, typical(load, extent)
    # Apart, the stages would read their input again, and a split one takes two launches.
    if whole / min(tasks, room) > 2 * whole / room + 3 * LAUNCH_WORK:
        return f"their rows would keep only {tasks} of {target.threads} cores busy"
    return None


def _lies_across_rows(group: Group) -> bool:
    """Whether neighbours in the largest tensor that it reads are in different rows."""
    reads = [(op, read) for op, read in group.reads() if read.value.owner not in group.rows]
    op, read = max(reads, key=lambda each: typical(volume(each[1].axes)), default=(None, None))
    return bool(op and read and any(stride(offset(read), axis) == 1 for axis in group.rows[op]))


def _why_no_reuse(
    contraction: Contraction, shared: set[Axis], alone: bool, target: Target
) -> str | None:
    if not shared.issuperset(contraction.down):
        return "a product could no longer be cut along its rows"
    if alone and contraction.across in shared:
        return None
    # Each task takes all columns for a few rows, and so goes through the whole column operand.
    if is_constant(contraction.column):
        size = sum(typical(read.tensor.bytes) for read in term.reads(contraction.column))
        if size > target.l2_bytes // 4:
            return f"a product would stream {size >> 10} KiB of weights for every few rows"
    elif min(map(typical, (volume(contraction.depth), contraction.across.extent))) > SHORT_SIDE:
        return "a product would pack a large operand again for every few rows"
    return None

"""Chooses the loop order and the vectors of maps and reductions. Costs are in rough cycles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter

from fusec.dialects import term
from fusec.dialects.analysis import by_stride, cost, largest_read, typical, volume
from fusec.dialects.index import Axis, Index, axes_of, round_up, stride
from fusec.dialects.nest import ComputeOp, Nest, is_shared
from fusec.dialects.preferences import Preferences
from fusec.dialects.schedule import Loops, Schedule
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Read, Sweep, Term
from fusec.dtypes import DType
from fusec.lowering.cpu.bands import band_height
from fusec.lowering.cpu.frame import is_staged, offset_in
from fusec.lowering.cpu.sliding import with_sliding
from fusec.lowering.cpu.tiles import Box
from fusec.lowering.reductions import reordered
from fusec.lowering.weights import can_pack

FOLD_CYCLES = 8
MASKED_STORE_CYCLES = 6
TURN_CYCLES = 6
"""For each vector of a square that is transposed."""
LARGE_TERM = 200
"""Beyond this cost, one register at a time keeps the code small."""
FAR = 1024
"""Stands for any stride that takes each lane to another row."""

Strides = Callable[[Axis], Index | None]
_Offsets = Callable[[Term], Index | None]


@dataclass
class LoopChooser:
    stage: ComputeOp
    tile: Box
    target: Target
    prefer: Preferences

    def __post_init__(self) -> None:
        self.store = self.stage.tensor.offset(self.stage.nest.store)

    def _offset(self, node: Term) -> Index | None:
        return offset_in(node.value, node.indices, self.tile) if isinstance(node, Read) else None

    def _lanes(self, root: Term) -> int:
        """Indices aside, the widest type fills a register."""
        sizes = [node.dtype.bytes for node in term.walk(root) if node.dtype is not DType.I64]
        return self.target.lanes(max([root.dtype.bytes, *sizes]))

    def _vector_cycles(self, root: Term, axis: Axis, lanes: int, offset: _Offsets) -> float:
        """To evaluate one vector of a term along `axis`."""
        if isinstance(root, term.Word):
            along = root.axis if root.continues_along(axis) else axis
            return root.length * self._vector_cycles(root.body, along, lanes, offset)
        nodes = term.walk(root)
        gathered = {x.axis for x in nodes if isinstance(x, term.Lookup) and axis in x.key.axes}
        cycles = cost(root) / 2
        for node in nodes:
            if (position := offset(node)) is not None:
                scattered = not gathered.isdisjoint(axes_of(position))
                cycles += _access_cycles(None if scattered else stride(position, axis), lanes)
            elif isinstance(node, term.Guard):
                steps = [stride(condition, axis) for condition in node.indices]
                cycles += sum(lanes if step is None else step != 0 for step in steps)
        return cycles

    def _map(self, root: Term, axes: Axes, store: Strides, offset: _Offsets) -> tuple[float, Loops]:
        """The cheapest way to evaluate and store a term, and its cycles for each element."""
        lanes, options = self._lanes(root), [(cost(root) / 2 + 1, Loops())]
        for axis in reversed(axes) if lanes > 1 else ():
            extent = typical(axis.extent)
            step = self._vector_cycles(root, axis, lanes, offset)
            for other in axes if root.dtype.bytes >= 4 and store(axis) not in (1, None) else ():
                if store(other) == 1:
                    waste = _rounded_up(axis, lanes) * _rounded_up(other, lanes)
                    turned = Loops(axis.name, lanes, lanes, turned=other.name)
                    options.append(((step + TURN_CYCLES) / lanes * waste, turned))
            step += _access_cycles(store(axis), lanes) * 1.25
            cycles = step * -(-extent // lanes) + (MASKED_STORE_CYCLES if extent % lanes else 0)
            registers = 4 if cost(root) < LARGE_TERM else 1
            options.append((cycles / extent, self._vectors(axis, lanes, registers)))
        return min(options, key=itemgetter(0))

    def _vectors(self, axis: Axis, lanes: int, registers: int) -> Loops:
        """Up to `registers` at a time, if that leaves no tail or the axis is long."""
        if lanes == 1:
            return Loops()
        extent = typical(axis.extent)
        while registers > 1 and extent % (registers * lanes) and extent < 4 * registers * lanes:
            registers //= 2
        return Loops(axis.name, self.prefer.scaled("lanes", registers) * lanes, lanes)

    def loops(self, nest: Nest) -> tuple[Nest, Schedule]:
        axes, reduction = by_stride(nest.axes, self.store), nest.reduction
        if isinstance(nest.body, Sweep):
            # Only a scan does the same to every line.
            lines = [a for a in axes if a is not nest.body.line and stride(self.store, a) == 1]
            wide = lines and nest.body.kind == "scan"
            schedule = self._vectors(lines[0], self._lanes(nest.body), 2) if wide else Loops()
            return _ordered(nest, axes, (), schedule), schedule
        if reduction is None:
            _, schedule = self._map(nest.body, axes, self._store_stride, self._offset)
            return _ordered(nest, axes, (), schedule), schedule

        def offset(node: Term) -> Index | None:
            """A weight will be laid out to suit whichever axis is chosen."""
            packed = isinstance(node, Read) and can_pack(node, nest.axes + nest.reduced)
            return None if packed else self._offset(node)

        lanes, length = self._lanes(reduction), typical(volume(nest.reduced))
        once = (cost(nest.body) - cost(reduction)) / 2 + 1
        options = [(length * max(cost(reduction), 3) + once, Loops())]
        for axis in (*reversed(nest.reduced), *reversed(axes)) if lanes > 1 else ():
            extent = typical(axis.extent)
            step = self._vector_cycles(reduction, axis, lanes, offset)
            share = -(-extent // lanes) / extent
            if axis in nest.reduced:
                cycles = length * step * share + FOLD_CYCLES + once
            else:
                store = _access_cycles(self._store_stride(axis), lanes)
                cycles = (length * step + once + store) * share
            options.append((cycles, self._vectors(axis, lanes, 4)))
        _, schedule = min(options, key=itemgetter(0))
        reduced = self._in_read_order(nest.reduced, reduction)
        nest = _ordered(nest, axes, reduced, schedule)
        sliding = with_sliding(nest, schedule, self.target, self.prefer)
        return nest, sliding or replace(schedule, band=band_height(nest, schedule, self.target))

    def _store_stride(self, axis: Axis) -> Index | None:
        # A staged tensor is laid out along whichever shared axis is chosen.
        return 1 if is_shared(axis) and is_staged(self.stage.result) else stride(self.store, axis)

    def _in_read_order(self, axes: Axes, root: Term) -> Axes:
        read = largest_read(root)
        return by_stride(axes, self._offset(read) or 0) if read else axes


def _rounded_up(axis: Axis, lanes: int) -> float:
    """How much longer an axis is in whole vectors."""
    return typical(round_up(axis.extent, lanes)) / typical(axis.extent)


def _access_cycles(step: Index | None, lanes: int) -> float:
    if step is None:
        return 3 * lanes
    apart = 1.5 * lanes  # Each lane is loaded, and then moved to its place.
    return {0: 0, 1: 1, -1: 2, 2: 3}.get(step, apart) if isinstance(step, int) else apart


def _ordered(nest: Nest, axes: Axes, reduced: Axes, schedule: Loops) -> Nest:
    """With its loops in this order, but the vector one innermost."""
    return reordered(nest, schedule.order(axes), schedule.order(reduced))

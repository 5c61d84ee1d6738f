"""Fusion, first half: which tensors are computed where they are used, and never stored.

One decision is made for each producer, consumers first, so every place that would evaluate it is
known. Inlining saves writing and reading the tensor, and costs whatever work it repeats.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import count

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import BlockArgument, SSAValue

from fusec.compiler.nest_passes.budget import Budget
from fusec.compiler.nest_passes.split import affine_after_splits
from fusec.dialects import term
from fusec.dialects.analysis import Contraction, computes_of, cost, is_window, typical, volume
from fusec.dialects.attributes import Size, tensor_of
from fusec.dialects.graph import FusedOp
from fusec.dialects.index import Axis, axes_of, divisions, stride, total
from fusec.dialects.locations import merge_locations
from fusec.dialects.nest import ComputeOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Change, Guard, Lookup, Read, Reduce, Sweep, Term
from fusec.dialects.walks import pinned_of

ROUND_TRIP_COST = 3
"""Writing a byte and reading it back, in scalar instructions."""
GPU_ROUND_TRIP_COST = 16
"""A GPU has far more arithmetic for each byte of its bandwidth."""
LOAD_COST = 10
PATTERN_GROWTH = 32
WIDE_TILE = 256
"""The columns that a contraction is assumed to serve from one packing of its rows."""
LARGEST_TERM = 192
MOST_DIVISIONS = 24
LARGE_INPUT = 1 << 18
"""In elements. Rounding fewer again for each tile costs less than a launch."""
_COMPARING = "argsort", "merge", "collect"
"""The sweeps that evaluate their operand at every comparison."""


@dataclass(eq=False)
class _Root:
    """A tensor that is stored, and what has been inlined into it."""

    op: ComputeOp
    size: int
    has_loop: bool
    inlined: dict[ComputeOp, None] = field(default_factory=dict[ComputeOp, None])


@dataclass(frozen=True)
class _Context:
    """Where in a root something is evaluated."""

    root: _Root
    loops: Axes
    conditional: bool = False
    looped: bool = False
    contracted: bool = False
    in_windows: bool = False
    """Whether a contraction reads its input in windows that overlap."""

    def evaluations(self, read: Read, target: Target) -> int:
        visits, size = typical(volume(self.loops)), typical(read.tensor.size)
        if self.contracted:
            elements = typical(volume(read.axes))
            if target.is_gpu:
                # Every tile fetches its operands anew, window by window.
                return max(elements, visits // WIDE_TILE)
            # An operand is packed, without the overlap of its windows, once or for each wide tile.
            return min(elements, size) * (1 if visits <= WIDE_TILE * elements else 2)
        if self.conditional and not self.looped and read.axes.issuperset(self.loops):
            # A part of a `pad` or a `concat` is evaluated only where it lies.
            return min(visits, size)
        return visits


_Uses = dict[tuple[Read, _Context], None]


@dataclass(frozen=True)
class Inline(Pass):
    name = "inline"
    takes = "nest.compute"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        ops = computes_of(module)
        inliner = _Inliner(ops, pinned_of(module), compilation.target)
        for op in reversed(ops):
            if reason := inliner.decide(op):
                compilation.journal.note_stored(op, reason)
        inliner.rewrite(ops, statistics)


def _is_view(op: ComputeOp) -> bool:
    return not any(
        isinstance(node, term.Apply | term.Cast | Reduce | Sweep | Lookup) for node in op.nest.nodes
    )


def _is_affine(op: ComputeOp) -> bool:
    indices = (index for node in op.nest.nodes for index in node.indices)
    looks_up = any(isinstance(node, Lookup) for node in op.nest.nodes)
    return not looks_up and all(stride(i, a) is not None for i in indices for a in axes_of(i))


def _only_widens(op: ComputeOp) -> bool:
    """Loading the wider type would cost more than converting the narrower one again."""
    body = op.nest.body
    is_cast = isinstance(body, term.Cast) and isinstance(body.operand, Read)
    return is_cast and body.dtype.bytes > body.children[0].dtype.bytes


def _rounds_large_input(op: ComputeOp) -> bool:
    match op.nest.body:
        case term.Cast(children=(Read() as read,)) if op.tensor.dtype.is_half:
            return isinstance(read.value, BlockArgument) and typical(op.tensor.size) >= LARGE_INPUT
        case _:
            return False


def _only_centres(op: ComputeOp) -> bool:
    """Bytes less a zero point. A contraction has to see them, to multiply them as bytes."""
    body = op.nest.body
    if not (isinstance(body, term.Apply) and body.op in ("sub", "add") and body.dtype.is_integer):
        return False
    source = op.operands[0].owner if op.operands else None
    while isinstance(source, ComputeOp) and _is_view(source) and source.operands:
        source = source.operands[0].owner
    if not (isinstance(source, ComputeOp) and _only_widens(source)):
        return False
    return source.nest.reads[0].dtype.bytes == 1


def _is_covered(source: SSAValue, reader: ComputeOp) -> bool:
    """Whether `reader` could be stored in place of `source`. One of several slices could not."""
    whole, part = typical(tensor_of(source).size), typical(reader.tensor.size)
    return whole == part or (whole > part and source.has_one_use())


class _Inliner:
    def __init__(self, ops: list[ComputeOp], outputs: set[SSAValue], target: Target) -> None:
        self.outputs, self.target = outputs, target
        self.uses: dict[SSAValue, _Uses] = defaultdict(dict)
        self.instances: dict[SSAValue, dict[Read, Term]] = defaultdict(dict)
        self.roots: dict[ComputeOp, _Root] = {}
        self.fresh = count()
        self.epilogues: set[SSAValue] = set()
        """Tensors that can be finished along with a reduction, and stored in place of it."""
        self.costs: dict[SSAValue, int] = {}
        """Of one element, with everything upstream of it inlined that could be."""
        self.ingredients: dict[SSAValue, int] = {}
        """The size of the largest stored tensor that a chain of maps starts from."""
        self.budget = Budget(ops, target) if target.is_gpu else None
        reduced = {read.value for op in ops if (r := op.nest.reduction) for read in term.reads(r)}
        for op in ops:
            follows = any(
                source in self.epilogues and source not in reduced and _is_covered(source, op)
                for source in op.operands
            )
            if op.nest.reduction or follows:
                self.epilogues.add(op.result)
            if not op.nest.bound:
                sizes = (self.ingredients.get(x, typical(tensor_of(x).size)) for x in op.operands)
                self.ingredients[op.result] = max(sizes, default=0)
            inlinable = [x for x in op.operands if x in self.costs and x not in self.epilogues]
            upstream = sum(self.costs[source] - 1 for source in inlinable)
            self.costs[op.result] = min(cost(op.nest.body) + upstream, LARGEST_TERM)

    def decide(self, op: ComputeOp) -> str | None:
        """Returns why it is not inlined."""
        uses = self.uses.pop(op.result, {})
        reason = self._why_it_does_not_pay(op, uses) or self._why_it_does_not_fit(op, uses)
        for read, context in () if reason else uses:
            context.root.size += len(op.nest.nodes) - 1 or 1
            context.root.has_loop |= op.nest.reduction is not None
            context.root.inlined[op] = None
            if self.budget:
                self.budget.inline(op, context.root.op)
            self._record(self._instance(op, read, len(uses) > 1), context, op)
        if op.result in self.outputs or (uses and reason):
            has_loop = op.nest.reduction is not None or isinstance(op.nest.body, Sweep)
            root = self.roots[op] = _Root(op, len(op.nest.nodes), has_loop)
            if self.budget:
                self.budget.store(op)
            self._record(op.nest.body, _Context(root, op.nest.axes), op)
        return reason

    def _why_it_does_not_pay(self, op: ComputeOp, uses: _Uses) -> str | None:
        in_windows = any(context.in_windows for _, context in uses)
        if in_windows and not self.target.is_gpu and not _is_affine(op):
            return "it would hide that a convolution's windows overlap, and be packed for every tap"
        if _is_view(op) or self._is_pattern(op):
            return None
        if op.result in self.outputs:
            is_users = any(isinstance(use.operation, FusedOp) for use in op.result.uses)
            return "a user's operation reads it" if is_users else "it is an output"
        if isinstance(op.nest.body, Sweep):
            return f"{op.nest.body.kind} makes a whole line at a time"
        size = typical(op.tensor.size)
        repeats = sum(context.evaluations(read, self.target) for read, context in uses) / size - 1
        repeated = _repetition(repeats, uses)
        if op.nest.reduction:
            if len(uses) != 1:
                return "it is a reduction, and is read in several places"
            ((read, context),) = uses
            if context.root.has_loop:
                return "it is a reduction, and its reader has one already"
            return f"its reduction {repeated}" if repeats > 0 else _why_no_epilogue(read, context)
        if _only_widens(op) or _only_centres(op):
            return None
        if self.target.matrix_algorithms and repeats > 0 and _rounds_large_input(op):
            is_factor = any(context.contracted for _, context in uses)
            return "tensor cores are fed by copies, which cannot round it" if is_factor else None
        if op.result in self.epilogues:
            # A norm's squares would be stored beside the tensor that they are made from.
            beside = [(tensor_of(x), x.has_one_use()) for x in op.operands] == [(op.tensor, False)]
            if repeats > 0:
                return f"it finishes a reduction, and {repeated}"
            waits = (context.contracted if beside else context.looped for _, context in uses)
            return "it finishes one reduction, and is read by another" if any(waits) else None
        round_trip = GPU_ROUND_TRIP_COST if self.target.is_gpu else ROUND_TRIP_COST
        if repeats * self.costs[op.result] > round_trip * op.tensor.dtype.bytes:
            return f"it {repeated}, which costs more than storing it"
        return None

    def _is_pattern(self, op: ComputeOp) -> bool:
        """A mask or a bias made from indices and vectors is quicker to work out than to load."""
        size = typical(op.tensor.size)
        spread_out = self.ingredients.get(op.result, size) * PATTERN_GROWTH <= size
        return spread_out and self.costs[op.result] <= LOAD_COST

    def _why_it_does_not_fit(self, op: ComputeOp, uses: _Uses) -> str | None:
        growth: dict[_Root, int] = defaultdict(int)
        for read, context in uses:
            growth[context.root] += len(op.nest.nodes)
            if sum(len(divisions(index)) for index in read.indices) > MOST_DIVISIONS:
                return f"it is read at an index with more than {MOST_DIVISIONS} divisions"
        if self.budget and not all(self.budget.allows(op, root.op) for root in growth):
            return "its reader would need more buffers than the device binds"
        if any(root.size + extra > LARGEST_TERM for root, extra in growth.items()):
            return f"its reader would grow past {LARGEST_TERM} operations"
        return None

    def _instance(self, op: ComputeOp, read: Read, repeated: bool) -> Term:
        """The producer's term at the indices of `read`."""
        instances, nest = self.instances[op.result], op.nest
        if read not in instances:
            fresh = {axis: Axis(f"b{next(self.fresh)}", axis.extent) for axis in nest.bound}
            moved = {a: i for a, i in nest.coordinates(read.indices).items() if a is not i}
            change = Change({**moved, **fresh}, {old: (new,) for old, new in fresh.items()})
            body = change.of_term(nest.body)
            # Fused into a sum, a product would disagree with its other uses.
            product = isinstance(body, term.Apply) and body.op == "mul" and body.dtype.is_float
            instances[read] = term.apply("rounded", body) if product and repeated else body
        return instances[read]

    def _record(self, root: Term, context: _Context, op: ComputeOp) -> None:
        """Note each read in a term of `op` as a use of its source."""
        pending, seen = [(root, context)], {(root, context)}
        while pending:
            node, context = pending.pop()
            if isinstance(node, Read):
                self.uses[node.value][node, context] = None
            elif isinstance(node, Guard | Lookup):
                context = replace(context, conditional=True)
            elif isinstance(node, Reduce):
                contracted = Contraction.match(op.nest) is not None
                loops = context.loops + node.binds
                in_windows = contracted and any(map(is_window, term.reads(node)))
                context = replace(
                    context, loops=loops, looped=True, contracted=contracted, in_windows=in_windows
                )
            elif isinstance(node, Sweep):
                passes = (node.step,) if node.kind in _COMPARING else ()
                context = replace(context, loops=context.loops + passes, looped=True)
            for child in node.children:
                if (child, context) not in seen:
                    seen.add((child, context))
                    pending.append((child, context))

    def rewrite(self, ops: list[ComputeOp], statistics: Statistics) -> None:
        expanded: dict[Term, Term] = {}
        for op in ops:
            for read, instance in self.instances[op.result].items():
                expanded[read] = term.replace(instance, expanded.get)
        locations: dict[ComputeOp, LocationAttr] = {op: op.location for op in ops}
        counted: set[ComputeOp] = set(self.roots)
        for op, root in self.roots.items():
            if root.inlined:
                op.nest = op.nest.replaced(expanded.get).canonical()
                op.location = merge_locations(locations[x] for x in (*reversed(root.inlined), op))
                gone = [x for x in root.inlined if x not in counted and not _is_view(x)]
                op.saved = Size(total([op.saved.data, *(x.tensor.bytes for x in gone)]))
                counted.update(gone)
                statistics.nodes_modified += 1
        statistics.nodes_fused += len({x for root in self.roots.values() for x in root.inlined})
        for op in reversed(ops):
            if not op.result.uses:
                op.detach()
                op.erase()
                statistics.nodes_removed += 1


def _repetition(repeats: float, uses: _Uses) -> str:
    readers = (context.root.op.nest.body for _, context in uses)
    if any(isinstance(each, Sweep) and each.kind in _COMPARING for each in readers):
        return "would be computed again at every comparison of a sort"
    return f"would be computed {f'{repeats + 1:,.1f}'.removesuffix('.0')} times over"


def _why_no_epilogue(read: Read, context: _Context) -> str | None:
    """Why the consumer of a reduction cannot become its epilogue."""
    if context.conditional:
        return "it is a reduction, and is read under padding, a concat or a lookup"
    loops = context.loops
    if not (read.axes.issuperset(loops) and affine_after_splits(read.indices, loops)):
        return "it is a reduction, and its reader's loops do not walk it once, in plain steps"
    return None

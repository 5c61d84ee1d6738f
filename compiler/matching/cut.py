"""Cuts a match out of a model, and leaves a `graph.fused` in its place."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, FusedLoc, LocationAttr, NoneAttr
from xdsl.ir import Block, Operation, SSAValue

from fusec.compiler.matching.compare import Adapter, Match, matches
from fusec.compiler.matching.pattern import Pattern
from fusec.dialects.graph import FusedOp, TensorOp, WeightOp
from fusec.dialects.locations import Origin, origins
from fusec.dialects.walks import upstream_of, varying_among
from fusec.dtypes import Array


class SourceStep(NamedTuple):
    """The operations that one call, its repeats or one ONNX node became, without constants."""

    origin: Origin
    ops: list[Operation]


class Excerpt(NamedTuple):
    """A copy of a match, which later passes over the model leave alone."""

    body: Block
    results: list[SSAValue]
    steps: list[SourceStep]
    weights: dict[str, Array]

    @property
    def location(self) -> LocationAttr:
        """One entry for each step, also where two have one origin."""
        return FusedLoc(ArrayAttr(step.origin.location for step in self.steps), NoneAttr())


class Cut(NamedTuple):
    match: Match
    ops: list[Operation]
    place: Operation
    """Its replacement goes before this."""

    def excerpt(self, weights: Mapping[str, Array]) -> Excerpt:
        """In the pattern's order, so that no step's number depends on how the model was written."""
        arguments, results, order = self.match
        owned: dict[SSAValue, Operation] = {op.results[0]: op for op in self.ops}
        body = Block(arg_types=[argument.type for argument in arguments])
        copies: dict[SSAValue, SSAValue] = dict(zip(arguments, body.args, strict=True))
        for original, copy in copies.items():
            copy.name_hint = original.name_hint
        ops = copy_into(body, (owned[value] for value in order if value in owned), copies)
        varying = varying_among(ops, body.args)
        steps = groupby((op for op in ops if op.results[0] in varying), _origin)
        return Excerpt(
            body,
            [copies[result] for result in results],
            [SourceStep(origin, list(group)) for origin, group in steps],
            {op.key.data: weights[op.key.data] for op in ops if isinstance(op, WeightOp)},
        )


def copy_into(
    block: Block, ops: Iterable[Operation], copies: dict[SSAValue, SSAValue]
) -> list[Operation]:
    """`copies` has what the operations read from outside, and gains what they give."""
    clones: list[Operation] = []
    for op in ops:
        clones.append(clone := op.clone(copies))
        clone.location = op.location
        block.add_op(clone)
    return clones


def _origin(op: Operation) -> Origin:
    return next(iter(origins(op.location)), Origin(op.name, "", 0, 0))


class Cutter:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._times: dict[object, float] = {op: time for time, op in enumerate(block.ops)}
        self._times[block] = -1
        self._from_inputs = varying_among(block.ops, block.args)

    def cuts(self, pattern: Pattern, weights: Mapping[str, Array]) -> Iterator[Cut]:
        """From the end, so that of two that overlap the larger comes first. Any may be replaced."""
        for op in reversed(list(self._block.ops)):
            if isinstance(op, TensorOp) and op.parent:
                for match in matches(pattern, op.result, weights):
                    if cut := self._cut(match):
                        yield cut
                    if not op.parent:
                        break

    def _cut(self, match: Match) -> Cut | None:
        """None where the model needs something from the middle of the match, or could fold it."""
        arguments, results, _ = match
        if self._from_inputs.isdisjoint(arguments):
            return None
        ops = sorted(upstream_of(results, arguments), key=self._times.__getitem__)
        varying, inside = varying_among(ops, arguments), set(ops)
        if not all(each in varying and each.owner in inside for each in results):
            return None

        def readers(values: Sequence[SSAValue]) -> list[Operation]:
            return [use.operation for x in values for use in x.uses if use.operation not in inside]

        # The model keeps what it still needs. Only for a view of an argument is that no waste.
        free = set(arguments)
        for op in ops:
            if isinstance(op, Adapter) and op.input in free:
                free.add(op.result)
        inner = (op.results[0] for op in ops)
        if readers([x for x in inner if x in varying and x not in free and x not in results]):
            return None
        place = min([ops[-1], *readers(results)], key=self._times.__getitem__)
        if max(self._times[each.owner] for each in arguments) >= self._times[place]:
            return None
        return Cut(match, ops, place)

    def replace(self, cut: Cut, fused: FusedOp) -> None:
        earlier = self._times[cut.place.prev_op or self._block]
        self._times[fused] = (earlier + self._times[cut.place]) / 2
        self._block.insert_op_before(fused, cut.place)
        self._from_inputs.update(fused.results)
        for old, new in zip(cut.match.results, fused.results, strict=True):
            new.name_hint = old.name_hint
            old.replace_all_uses_with(new)
        for op in reversed(cut.ops):
            if isinstance(op, TensorOp) and not op.result.uses:
                self._block.erase_op(op)

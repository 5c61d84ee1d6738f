"""Whether a pattern ends at some value of a model.

The pattern's graph cannot be built until its arguments are known. So its sketch first proposes
arguments, and then the graph for their types has to agree exactly.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from fusec.compiler.matching.pattern import Instance, Pattern
from fusec.dialects import graph
from fusec.dialects.attributes import tensor_of
from fusec.dtypes import Array

MOST_PROPOSALS = 64
COMMUTATIVE = "add", "mul", "and", "or", "xor", "eq", "ne"
Adapter = graph.CastOp | graph.ReshapeOp | graph.BroadcastOp | graph.TransposeOp | graph.SliceOp
"""What comes and goes with the types of a function's arguments."""

_Proposal = dict[SSAValue, list[SSAValue]]
"""For some parameters, the values that each might be."""
_Pairs = dict[SSAValue, SSAValue]
"""From the pattern's values to the model's."""


class Match(NamedTuple):
    arguments: list[SSAValue]
    results: list[SSAValue]
    order: list[SSAValue]
    """The values between them, as the pattern orders them."""


def matches(pattern: Pattern, end: SSAValue, weights: Mapping[str, Array]) -> Iterator[Match]:
    sketch = pattern.sketch
    for proposal in _Proposer(sketch).propose(sketch.root, end):
        for arguments in _combinations([proposal.get(each, []) for each in sketch.parameters]):
            instance = pattern.instance(tuple(map(tensor_of, arguments)))
            if instance and (
                pairs := _Exact(instance, arguments, weights).pair(instance.root, end)
            ):
                results = [pairs[result] for result in instance.results]
                order = [pairs[value] for value in instance.values if value in pairs]
                yield Match(list(arguments), results, list(dict.fromkeys(order)))


def _combinations(chains: Sequence[list[SSAValue]]) -> Iterable[tuple[SSAValue, ...]]:
    """A tensor before its broadcast or cast, which spares a kernel if the pattern does the same."""
    ways = product(*map(reversed, chains)), product(*chains)
    return dict.fromkeys(each for way in ways for each in islice(way, MOST_PROPOSALS))


def _operand_orders(op: Operation) -> list[Sequence[SSAValue]]:
    operands = list(op.operands)
    swaps = isinstance(op, graph.MapOp) and op.op.data in COMMUTATIVE
    return [operands, operands[::-1]] if swaps and operands[0] is not operands[1] else [operands]


def _through_adapters(value: SSAValue) -> list[SSAValue]:
    chain = [value]
    while isinstance(op := chain[-1].owner, Adapter):
        chain.append(op.input)
    return chain


def _kind(op: object) -> object:
    """A mean divides by some lengths, and multiplies by the reciprocal of others."""
    if isinstance(op, graph.MapOp):
        return "mul" if op.op.data == "div" else op.op.data
    if isinstance(op, graph.TensorOp):
        return type(op), op.properties.get("kind"), len(op.operands)
    return None


class _Proposer:
    def __init__(self, sketch: Instance) -> None:
        self._parameters, self._varying = sketch.parameters, sketch.varying
        self._known: dict[tuple[SSAValue, SSAValue], list[_Proposal]] = {}

    def propose(self, wanted: SSAValue, found: SSAValue) -> list[_Proposal]:
        if wanted not in self._varying:
            return [{}]
        wanted, chain = _through_adapters(wanted)[-1], _through_adapters(found)
        if wanted in self._parameters:
            return [{wanted: chain}]
        mine, theirs = wanted.owner, chain[-1].owner
        if _kind(mine) != _kind(theirs):
            return []
        assert isinstance(mine, Operation) and isinstance(theirs, Operation)
        if (key := (wanted, chain[-1])) not in self._known:
            distinct: list[_Proposal] = []
            for order in _operand_orders(theirs):
                joined: list[_Proposal] = [{}]
                for pair in zip(mine.operands, order, strict=True):
                    both = product(joined, self.propose(*pair) if joined else ())
                    agreed = (each for a, b in both if (each := _agreed(a, b)) is not None)
                    joined = list(islice(agreed, MOST_PROPOSALS))
                distinct += (each for each in joined if each not in distinct)
            self._known[key] = distinct[:MOST_PROPOSALS]
        return self._known[key]


def _agreed(first: _Proposal, second: _Proposal) -> _Proposal | None:
    common = {
        parameter: [value for value in values if value in second[parameter]]
        for parameter, values in first.items()
        if parameter in second
    }
    return first | second | common if all(common.values()) else None


class _Exact:
    def __init__(
        self, instance: Instance, arguments: Sequence[SSAValue], weights: Mapping[str, Array]
    ) -> None:
        self._arguments = dict(zip(instance.parameters, arguments, strict=True))
        self._weights = instance.weights, weights
        self._known: dict[tuple[SSAValue, SSAValue], _Pairs | None] = {}

    def pair(self, wanted: SSAValue, found: SSAValue) -> _Pairs | None:
        """None unless the two are the same function of the arguments."""
        if wanted in self._arguments:
            return {} if self._arguments[wanted] is found else None
        if (wanted, found) not in self._known:
            self._known[wanted, found] = None
            mine, theirs = wanted.owner, found.owner
            assert isinstance(mine, graph.TensorOp)
            if isinstance(theirs, graph.TensorOp) and self._is_same(mine, theirs):
                for order in _operand_orders(theirs):
                    parts = list(map(self.pair, mine.operands, order))
                    if None not in parts:
                        pairs = {a: b for part in parts if part for a, b in part.items()}
                        self._known[wanted, found] = pairs | {wanted: found}
                        break
        return self._known[wanted, found]

    def _is_same(self, mine: graph.TensorOp, theirs: graph.TensorOp) -> bool:
        if _kind(mine) != _kind(theirs) or mine.tensor != theirs.tensor:
            return False
        if isinstance(mine, graph.WeightOp) and isinstance(theirs, graph.WeightOp):
            own, other = self._weights[0][mine.key.data], self._weights[1][theirs.key.data]
            return own.tobytes() == other.tobytes()
        return mine.properties == theirs.properties

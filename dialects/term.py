"""Terms: the value of one element of a tensor, as a function of loop axes.

Terms are interned, so a value that is used twice is one node. The lower-case functions build them
and fold what they can.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from weakref import ref

import numpy as np
from xdsl.ir import SSAValue

from fusec.dialects import scalar
from fusec.dialects.attributes import Tensor, tensor_of
from fusec.dialects.index import (
    Axis,
    Index,
    Shape,
    at_most,
    axes_of,
    nonnegative,
    stride,
    substitute,
)
from fusec.dialects.interning import Interned
from fusec.dtypes import DType, Number

Axes: TypeAlias = tuple[Axis, ...]

_NO_AXES = frozenset[Axis]()


class _InternedTerm(Interned):
    def interning_key(cls, fields: tuple[Any, ...]) -> tuple[Any, ...]:
        """A term leads to the values that it reads, their module, and so back to itself."""
        return tuple(map(_weak, fields))


def _weak(field: Any) -> Any:
    if field.__class__ is tuple:
        return tuple(map(_weak, field))
    return field if _IN_CYCLES.isdisjoint(field.__class__.__mro__) else ref(field)


class Term(metaclass=_InternedTerm):
    def __init__(
        self, dtype: DType, children: tuple[Term, ...] = (), indices: Shape = (), binds: Axes = ()
    ) -> None:
        self.dtype = dtype
        self.children = children
        self.indices = indices
        self.binds = binds
        """The axes that this term introduces for its children."""
        used = _NO_AXES.union(*map(axes_of, indices), *[each.axes for each in children])
        self.axes: frozenset[Axis] = used.difference(binds) if binds else used
        """The axes that its value depends on."""

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        """The same kind of term, over other parts."""
        return self


_IN_CYCLES: set[type] = {Term, SSAValue}
"""`isinstance` is slow for an abstract class."""


class Constant(Term):
    def __init__(self, dtype: DType, value: Number, spelling: str) -> None:
        # The spelling keeps 0.0 and -0.0 apart when interning.
        super().__init__(dtype)
        self.value = value


class Position(Term):
    """An index, as a value."""

    def __init__(self, index: Index) -> None:
        super().__init__(DType.I64, indices=(index,))

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return position(indices[0])


@dataclass(frozen=True)
class Slot:
    """Stands for an operand inside an attribute, which cannot refer to values."""

    number: int
    dtype: DType


class Read(Term):
    def __init__(self, source: SSAValue | Slot, indices: Shape) -> None:
        dtype = source.dtype if isinstance(source, Slot) else tensor_of(source).dtype
        super().__init__(dtype, indices=indices)
        self.source = source

    @property
    def slot(self) -> Slot:
        assert isinstance(self.source, Slot)
        return self.source

    @property
    def value(self) -> SSAValue:
        assert isinstance(self.source, SSAValue)
        return self.source

    @property
    def tensor(self) -> Tensor:
        return tensor_of(self.value)

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return Read(self.source, indices)


class Apply(Term):
    """A row of the scalar table."""

    def __init__(self, op: str, operands: tuple[Term, ...]) -> None:
        dtype = scalar.SCALAR_OPS[op].result_type([operand.dtype for operand in operands])
        if dtype is None:
            raise TypeError(f"{op} does not take {', '.join(each.dtype for each in operands)}")
        super().__init__(dtype, operands)
        self.op = op

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return Apply(self.op, tuple(children))


class Cast(Term):
    def __init__(self, operand: Term, dtype: DType) -> None:
        super().__init__(dtype, (operand,))
        self.operand = operand

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return cast(children[0], self.dtype)


class Guard(Term):
    """`body` where all of `indices` are zero or more, else `otherwise`. Only one is evaluated."""

    def __init__(self, conditions: Shape, body: Term, otherwise: Term) -> None:
        super().__init__(body.dtype, (body, otherwise), conditions)
        self.body, self.otherwise = body, otherwise

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return guard(indices, *children)


class Reduce(Term):
    def __init__(self, kind: str, over: Axes, body: Term) -> None:
        super().__init__(body.dtype, (body,), binds=over)
        self.kind, self.body = kind, body

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return reduce(self.kind, binds, children[0])


class Word(Term):
    """The narrow integers that `body` gives along `axis`, side by side in one wider integer."""

    def __init__(self, axis: Axis, body: Term) -> None:
        if not isinstance(axis.extent, int) or (axis.extent, body.dtype) not in _WORDS:
            raise TypeError(f"no word holds {axis.extent} of {body.dtype}")
        super().__init__(_WORDS[axis.extent, body.dtype], (body,), binds=(axis,))
        self.axis, self.body, self.length = axis, body, axis.extent

    def continues_along(self, axis: Axis) -> bool:
        """Whether the next word along `axis` starts where this one ends."""
        indices = (
            index
            for node in walk(self.body)
            for index in (
                [node.tensor.offset(node.indices)] if isinstance(node, Read) else node.indices
            )
        )
        steps = ((stride(index, axis), stride(index, self.axis)) for index in indices)
        return all(inner is not None and outer == inner * self.length for outer, inner in steps)

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return Word(binds[0], children[0])


_WORDS = {
    **dict.fromkeys([(2, DType.I8), (2, DType.U8)], DType.I16),
    **dict.fromkeys([(4, DType.I8), (4, DType.U8), (2, DType.I16)], DType.I32),
}


class Widen(Term):
    """A word of two bytes of the type `part`, as a word of two i16."""

    def __init__(self, part: DType, operand: Term) -> None:
        if _WORDS.get((2, part)) is not operand.dtype or part.bytes > 1:
            raise TypeError(f"{operand.dtype} is not a word of two bytes of {part}")
        super().__init__(DType.I32, (operand,))
        self.part, self.operand = part, operand

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return Widen(self.part, children[0])


class Dot(Term):
    """The sum, in i32, of the products of what two words hold: integers of the types `factors`."""

    def __init__(self, factors: tuple[DType, ...], words: tuple[Term, ...]) -> None:
        length = scalar.dot_length([word.dtype for word in words], factors)
        if length is None:
            raise TypeError(f"these words do not hold equally many of {' and '.join(factors)}")
        super().__init__(DType.I32, words)
        self.factors, self.length = factors, length

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return Dot(self.factors, tuple(children))


class Lookup(Term):
    """`body` with `axis` set to the value of `key`. A key out of range fails the call."""

    def __init__(self, axis: Axis, key: Term, body: Term, failure: str) -> None:
        super().__init__(body.dtype, (key, body), binds=(axis,))
        self.axis, self.key, self.body, self.failure = axis, key, body, failure

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        return Lookup(binds[0], children[0], children[1], self.failure)


class Sweep(Term):
    """Element `line` of a result that is made a whole line at a time. It is only ever a root.

    With `step` running along the operands' line, the kinds are
    - `scan` of (value), where `mode` is the reducer;
    - `argsort` of (value), where `mode` is the direction;
    - `merge` of (value, position, length), which finishes an argsort of runs of that length;
    - `scatter` of (base, key, update), where `mode` combines and `base` runs along `line`;
    - `collect`, a scatter whose keys are sorted, and never count from the end.
    """

    def __init__(
        self, kind: str, mode: str, line: Axis, step: Axis, operands: tuple[Term, ...], failure: str
    ) -> None:
        dtype = DType.I64 if kind in ("argsort", "merge") else operands[0].dtype
        super().__init__(dtype, operands, (line,), (step,))
        self.kind, self.mode, self.line, self.step, self.failure = kind, mode, line, step, failure

    def rebuild(self, children: Sequence[Term], indices: Shape, binds: Axes) -> Term:
        (line,) = indices
        assert isinstance(line, Axis)
        return Sweep(self.kind, self.mode, line, binds[0], tuple(children), self.failure)


def constant(value: Number, dtype: DType) -> Term:
    held = scalar.as_number(value, dtype)
    return Constant(dtype, held if held == held else np.nan, repr(held))


def position(index: Index) -> Term:
    return constant(index, DType.I64) if isinstance(index, int) else Position(index)


def cast(operand: Term, dtype: DType) -> Term:
    if operand.dtype is dtype:
        return operand
    if isinstance(operand, Constant):
        value = scalar.cast(np.asarray(operand.value, operand.dtype.numpy), dtype)
        return constant(value.item(), dtype)
    widened = isinstance(operand, Cast) and operand.dtype is DType.F32
    if widened and dtype.is_half and operand.children[0].dtype is dtype:
        return operand.children[0]
    return Cast(operand, dtype)


def widen(operand: Term) -> Term:
    return cast(operand, operand.dtype.arithmetic)


def apply(op: str, *operands: Term) -> Term:
    """Half types are only stored: their arithmetic is spelled out in f32, and rounded."""
    if op == "where" or not operands[0].dtype.is_half:
        return Apply(op, operands)
    result = Apply(op, tuple(map(widen, operands)))
    return result if result.dtype is DType.BOOL else cast(result, operands[0].dtype)


def guard(conditions: Iterable[Index], body: Term, otherwise: Term) -> Term:
    undecided = tuple(dict.fromkeys(each for each in conditions if not nonnegative(each)))
    if any(at_most(each, -1) for each in undecided):
        return otherwise
    return Guard(undecided, body, otherwise) if undecided and body is not otherwise else body


def reduce(kind: str, over: Iterable[Axis], body: Term) -> Term:
    axes = tuple(over)
    if any(axis.extent == 0 for axis in axes):
        return constant(scalar.identity(kind, body.dtype), body.dtype)
    return Reduce(kind, axes, body) if axes else body


def walk(root: Term) -> list[Term]:
    """Every distinct node, children first."""
    done: dict[Term, None] = {}
    stack = [root]
    while stack:
        waiting = [child for child in reversed(stack[-1].children) if child not in done]
        if waiting:
            stack.extend(waiting)
        else:
            done[stack.pop()] = None
    return list(done)


def reads(root: Term) -> list[Read]:
    return [node for node in walk(root) if isinstance(node, Read)]


def replace(
    root: Term, replacement: Callable[[Term], Term | None], nodes: Sequence[Term] = ()
) -> Term:
    """Swap each node for which `replacement` gives a term. `nodes` is its walk, if known."""
    new: dict[Term, Term] = {}
    for node in nodes or walk(root):
        children = tuple(map(new.__getitem__, node.children))
        same = children == node.children
        new[node] = replacement(node) or (
            node if same else node.rebuild(children, node.indices, node.binds)
        )
    return new[root]


@dataclass(frozen=True)
class Change:
    """A change of loop variables."""

    values: Mapping[Axis, Index]
    successors: Mapping[Axis, Axes]
    """The axes that are looped over in place of an old one."""

    @staticmethod
    def renaming(names: Mapping[Axis, Axis]) -> Change:
        names = {old: new for old, new in names.items() if old is not new}
        return Change(names, {old: (new,) for old, new in names.items()})

    def of_axes(self, axes: Axes) -> Axes:
        return tuple(new for old in axes for new in self.successors.get(old, (old,)))

    def of_indices(self, indices: Shape) -> Shape:
        return tuple(substitute(index, self.values) for index in indices)

    def of_term(self, root: Term) -> Term:
        if not self.values:
            return root
        new: dict[Term, Term] = {}
        for node in walk(root):
            children = [new[child] for child in node.children]
            new[node] = node.rebuild(
                children, self.of_indices(node.indices), self.of_axes(node.binds)
            )
        return new[root]

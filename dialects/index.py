"""Index algebra: integer expressions over loop axes and named dimensions.

An `Index` is a plain `int` or an `Expr`, and both take `+ - * // %`. Expressions are interned and
kept in a normal form, a polynomial over atoms, so `==` is cheap and means "equal after
simplification". Division rounds down. Divisors are positive: a named dimension that is zero
empties every loop that divides by it, and evaluates to a quotient and remainder of zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, ClassVar, TypeAlias

from fusec.dialects.interning import Interned
from fusec.dialects.memo import cached_property, remembered

Monomial: TypeAlias = "tuple[Atom, ...]"
Interval: TypeAlias = tuple[float, float]

NOMINAL_EXTENT = 128
"""What cost models assume of a named dimension."""


class Expr(metaclass=Interned):
    """An index that is not a constant."""

    def __add__(self, other: Index) -> Index:
        return _add(self, other)

    def __radd__(self, other: int) -> Index:
        return _add(self, other)

    def __sub__(self, other: Index) -> Index:
        return _add(self, -other)

    def __rsub__(self, other: int) -> Index:
        return _add(-self, other)

    def __neg__(self) -> Index:
        return _multiply(self, -1)

    def __mul__(self, other: Index) -> Index:
        return _multiply(self, other)

    def __rmul__(self, other: int) -> Index:
        return _multiply(self, other)

    def __floordiv__(self, other: Index) -> Index:
        return _divide(self, other)[0]

    def __rfloordiv__(self, other: int) -> Index:
        return _divide(other, self)[0]

    def __mod__(self, other: Index) -> Index:
        return _divide(self, other)[1]

    def __rmod__(self, other: int) -> Index:
        return _divide(other, self)[1]

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        return render(self, lambda symbol: symbol.name, "//", "%")

    @property
    def operands(self) -> Sequence[Index]:
        return ()

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset[Symbol]().union(*map(symbols, self.operands))

    @cached_property
    def axes(self) -> frozenset[Axis]:
        return frozenset(symbol for symbol in self.symbols if isinstance(symbol, Axis))

    @cached_property
    def interval(self) -> Interval:
        """Bounds that hold for every value of the named dimensions."""
        return self._bound()

    @cached_property
    def never_negative(self) -> bool:
        low, high = self.interval
        return low >= 0 or (high >= 0 and _prove_nonnegative(self))

    def _bound(self) -> Interval:
        raise NotImplementedError


Index: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Index, ...]


class Atom(Expr):
    """An expression that a polynomial treats as one variable."""

    @cached_property
    def order(self) -> tuple[bool, str, str]:
        """Sorts atoms the same way in every process."""
        extents = sorted(str(axis.extent) for axis in axes_of(self))
        return not extents, self._text, str(extents)


_order_of = attrgetter("order")


class Symbol(Atom):
    name: str
    scale = 1

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset((self,))


class Dim(Symbol):
    """A named dimension: zero or more, and known at run time."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _bound(self) -> Interval:
        return 0, math.inf


class LongDim(Dim):
    """One that cost models take to be `scale` times the usual, such as the samples of a sound."""

    def __init__(self, name: str, scale: int) -> None:
        self.name, self.scale = name, scale


class Axis(Symbol):
    """A loop index, from zero up to its extent."""

    def __init__(self, name: str, extent: Index) -> None:
        self.name, self.extent = name, extent

    def _bound(self) -> Interval:
        return 0, max(0, interval(self.extent)[1] - 1)


class Binary(Atom):
    """Built by `//`, `%`, `minimum` and `maximum`, which simplify first."""

    op: ClassVar[str]
    """Its row in the table of scalar operations."""

    def __init__(self, left: Index, right: Index) -> None:
        self.left, self.right = left, right

    @property
    def operands(self) -> Sequence[Index]:
        return self.left, self.right


class Quotient(Binary):
    op = "floordiv"

    def _bound(self) -> Interval:
        low, high = interval(self.left)
        if isinstance(self.right, Expr):
            return min(low, 0), max(high, 0)
        low, high = (x if math.isinf(x) else x // self.right for x in (low, high))
        return low, high


class Remainder(Binary):
    op = "mod"

    def _bound(self) -> Interval:
        return 0, max(0, interval(self.right)[1] - 1)


class Minimum(Binary):
    op = "minimum"

    def _bound(self) -> Interval:
        low, high = map(min, interval(self.left), interval(self.right))
        return low, high


class Maximum(Binary):
    op = "maximum"

    def _bound(self) -> Interval:
        low, high = map(max, interval(self.left), interval(self.right))
        return low, high


class Polynomial(Expr):
    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms

    @property
    def operands(self) -> Sequence[Index]:
        return [atom for monomial, _ in self.terms for atom in monomial]

    def _bound(self) -> Interval:
        low = high = 0
        for monomial, coefficient in self.terms:
            corners: list[float] = [coefficient]
            for atom in monomial:
                corners = [x * y if x and y else 0 for x in corners for y in atom.interval]
                corners = [min(corners), max(corners)]
            low, high = low + min(corners), high + max(corners)
        return low, high


# Building


def terms(index: Index) -> tuple[tuple[Monomial, int], ...]:
    """The products of atoms that `index` sums, each with its coefficient."""
    if isinstance(index, Polynomial):
        return index.terms
    if isinstance(index, Atom):
        return (((index,), 1),)
    assert isinstance(index, int)
    return (((), index),) if index else ()


def _collect(parts: Iterable[tuple[Monomial, int]]) -> Index:
    summed: dict[Monomial, int] = {}
    for monomial, coefficient in parts:
        summed[monomial] = summed.get(monomial, 0) + coefficient
    kept = [part for part in summed.items() if part[1]]
    match kept:
        case []:
            return 0
        case [((), constant)]:
            return constant
        case [((atom,), 1)]:
            return atom
        case _:
            kept.sort(key=lambda part: (not part[0], *map(_order_of, part[0])))
            return Polynomial(tuple(kept))


@remembered
def _add(left: Index, right: Index) -> Index:
    return total((left, right))


@remembered
def _multiply(left: Index, right: Index) -> Index:
    if right == 1:
        return left
    return _collect(
        (tuple(sorted(a + b, key=_order_of)) if a and b else a + b, x * y)
        for a, x in terms(left)
        for b, y in terms(right)
    )


def total(indices: Iterable[Index]) -> Index:
    return _collect(chain.from_iterable(map(terms, indices)))


def product(indices: Iterable[Index]) -> Index:
    result: Index = 1
    for index in indices:
        result = index if result == 1 else index * result
    return result


def minimum(left: Index, right: Index) -> Index:
    if at_most(left, right):
        return left
    return right if at_most(right, left) else Minimum(*sorted((left, right), key=_operand_order))


def maximum(left: Index, right: Index) -> Index:
    if at_most(right, left):
        return left
    return right if at_most(left, right) else Maximum(*sorted((left, right), key=_operand_order))


def _operand_order(index: Index) -> tuple[bool, str]:
    return isinstance(index, int), str(index)


def ceil_div(index: Index, divisor: Index) -> Index:
    return (index + divisor - 1) // divisor


def round_up(index: Index, multiple: int) -> Index:
    return ceil_div(index, multiple) * multiple


# Division


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def _rank(part: tuple[Monomial, int]) -> tuple[int, list[tuple[bool, str, str]]]:
    """An order of terms that multiplication keeps."""
    return len(part[0]), [atom.order for atom in reversed(part[0])]


def _multiples(index: Index, divisor: Index) -> tuple[Index, Index]:
    """Write `index` as `divisor * whole + rest`, by long division."""
    lead, scale = max(terms(divisor), key=_rank)
    whole, rest = 0, index
    while parts := [
        (others, coefficient // scale)
        for monomial, coefficient in terms(rest)
        if (others := _without(monomial, lead)) is not None
        and (coefficient % scale == 0 or (not monomial and coefficient // scale))
    ]:
        # Taking away a multiple of a sum changes the lower terms, so those wait their turn.
        step = _collect(parts if len(terms(divisor)) == 1 else [max(parts, key=_rank)])
        whole, rest = whole + step, rest - step * divisor
    return (whole, rest) if len(terms(rest)) <= len(terms(index)) else (0, index)


def exact_quotient(index: Index, divisor: Index) -> Index | None:
    """`index // divisor` if that is known to leave nothing over."""
    if divisor == 0:
        return None
    whole, rest = _multiples(index, divisor)
    return whole if rest == 0 else None


def _common_factors(index: Index, divisor: Index) -> Iterator[Index]:
    """Proper factors of `divisor` that also divide some term of `index`."""
    parts = terms(divisor)
    for monomial, coefficient in terms(index):
        shared = tuple(a for a in dict.fromkeys(monomial) if all(a in m for m, _ in parts))
        factor = _collect([(shared, math.gcd(coefficient, *(c for _, c in parts)))])
        if monomial and factor not in (1, divisor):
            yield factor


@remembered
def _divide(index: Index, divisor: Index) -> tuple[Index, Index]:
    if isinstance(divisor, int):
        if isinstance(index, int) or divisor == 0:
            return divmod(index if isinstance(index, int) else 0, divisor)
        if divisor < 0:
            quotient, remainder = _divide(-index, -divisor)
            return quotient, -remainder
    whole, rest = _multiples(index, divisor)
    quotient, remainder = _divide_rest(rest, divisor)
    return whole + quotient, remainder


def _divide_rest(index: Index, divisor: Index) -> tuple[Index, Index]:
    low, high = interval(index)
    bounded = math.isfinite(low) and math.isfinite(high)
    if isinstance(divisor, int) and bounded and low // divisor == high // divisor:
        quotient = int(low // divisor)
        return quotient, index - quotient * divisor
    if index == 0 or within(index, divisor):
        return 0, index
    if isinstance(divisor, Expr) and within(index + divisor, divisor):  # What `n - 1 - i` leaves.
        return -1, index + divisor
    for factor in _common_factors(index, divisor):
        coarse, fine = _multiples(index, factor)
        if coarse != 0 and (fine == 0 or within(fine, factor)):
            quotient, remainder = _divide(coarse, _multiples(divisor, factor)[0])
            return quotient, remainder * factor + fine
    if isinstance(index, Quotient):
        return index.left // (index.right * divisor), Remainder(index, divisor)
    if isinstance(divisor, int) and not axes_of(index):
        match terms(index):
            # Each strided window divides a size again. This keeps that to one division.
            case ((Quotient(left=inner, right=int(first)),), 1), ((), int(offset)):
                return (inner + offset * first) // (first * divisor), Remainder(index, divisor)
            case _:
                pass
    if isinstance(index, Remainder) and (ratio := exact_quotient(index.right, divisor)):
        quotient, remainder = _divide(index.left, divisor)
        return quotient % ratio, remainder
    return Quotient(index, divisor), Remainder(index, divisor)


def divisions(index: Index) -> list[Quotient | Remainder]:
    """The quotients and remainders in `index` that vary with an axis, innermost first."""
    if isinstance(index, int) or not axes_of(index):
        return []
    inner = [found for operand in index.operands for found in divisions(operand)]
    return [*inner, index] if isinstance(index, Quotient | Remainder) else inner


@remembered
def recombine(index: Index) -> Index:
    """Cancel `d * (x // d) + x % d` to `x` wherever it occurs in the sum."""
    for monomial, coefficient in terms(index):
        for atom in monomial:
            if isinstance(atom, Remainder):
                scale = _collect([(_without(monomial, (atom,)) or (), coefficient)])
                spelled_out = atom.left - atom.right * (atom.left // atom.right)
                candidate = index + scale * (spelled_out - atom)
                if len(divisions(candidate)) < len(divisions(index)):
                    return recombine(candidate)
    return index


def flatten(indices: Sequence[Index], shape: Sequence[Index]) -> Index:
    """The row-major position of an element."""
    position: Index = 0
    for index, extent in zip(indices, shape, strict=True):
        position = position * extent + index
    return recombine(position)


def unflatten(position: Index, shape: Sequence[Index]) -> Shape:
    """The indices of the element at a row-major position."""
    if 0 in shape:
        return (0,) * len(shape)
    indices: list[Index] = []
    for extent in reversed(shape[1:]):
        indices.append(position % extent)
        position = position // extent
    return (0 if shape[0] == 1 else position, *reversed(indices)) if shape else ()


# Questions


def symbols(index: Index) -> frozenset[Symbol]:
    return frozenset() if isinstance(index, int) else index.symbols


def axes_of(index: Index) -> frozenset[Axis]:
    return frozenset() if isinstance(index, int) else index.axes


def interval(index: Index) -> Interval:
    return (index, index) if isinstance(index, int) else index.interval


def nonnegative(index: Index) -> bool:
    """Whether `index >= 0` can be proved. False means unknown."""
    return index >= 0 if isinstance(index, int) else index.never_negative


@remembered
def at_most(left: Index, right: Index) -> bool:
    return nonnegative(right - left)


def within(index: Index, extent: Index) -> bool:
    return nonnegative(index) and at_most(index + 1, extent)


@remembered
def stride(index: Index, atom: Atom) -> Index | None:
    """How far `index` moves when `atom` grows by one, or None if that varies with `atom`."""
    moved: list[tuple[Monomial, int]] = []
    for monomial, coefficient in terms(index):
        others = _without(monomial, (atom,))
        if any(_contains(other, atom) for other in (monomial if others is None else others)):
            return None
        if others is not None:
            moved.append((others, coefficient))
    return _collect(moved)


def _contains(index: Index, atom: Atom) -> bool:
    if isinstance(atom, Symbol):
        return atom in symbols(index)
    return index is atom or (
        isinstance(index, Expr) and any(_contains(operand, atom) for operand in index.operands)
    )


@remembered
def _depth(index: Index) -> int:
    if isinstance(index, Axis):
        return 1 + _depth(index.extent)
    return 0 if isinstance(index, int) else max((1 + _depth(x) for x in index.operands), default=0)


def _prove_nonnegative(index: Expr) -> bool:
    """Replace the outermost atom by its worst case, until only named dimensions are left."""
    atom = max((atom for monomial, _ in terms(index) for atom in monomial), key=_depth)
    slope = stride(index, atom)
    if isinstance(atom, Dim) or slope is None or _depth(index) > 12:
        return False
    rising = nonnegative(slope)
    if not rising and not nonnegative(-slope):
        return False
    rest = index - slope * atom

    def holds_at(value: Index) -> bool:
        return nonnegative(rest + slope * value)

    match atom:
        case Axis():
            return holds_at(0 if rising else atom.extent - 1)
        case Remainder():
            # Without an axis, nothing shows that a named divisor is not zero.
            positive = bool(axes_of(atom)) or at_most(1, atom.right)
            return holds_at(0 if rising else atom.right - positive)
        case Quotient(right=int(divisor)):
            worst = atom.left - divisor + 1 if rising else atom.left
            return nonnegative(rest * divisor + slope * worst + divisor - 1) or (
                rising and nonnegative(atom.left) and holds_at(0)
            )
        case Quotient():
            if rising:
                return nonnegative(atom.left) and holds_at(0)
            # slope * (x // d) + rest >= 0 follows from x < d * (limit + 1).
            limit = exact_quotient(rest, -slope)
            return limit is not None and within(atom.left, atom.right * (limit + 1))
        case _:
            need_both = rising == isinstance(atom, Minimum)
            return (all if need_both else any)(map(holds_at, atom.operands))


# Evaluation


def substitute(index: Index, values: Mapping[Any, Index]) -> Index:
    """Replace symbols, all at once, and simplify."""
    if isinstance(index, int) or index.symbols.isdisjoint(values):
        return index
    if isinstance(index, Symbol):
        return values[index]
    if isinstance(index, Binary):
        left, right = substitute(index.left, values), substitute(index.right, values)
        if isinstance(index, Quotient | Remainder):
            return 0 if right == 0 else _divide(left, right)[isinstance(index, Remainder)]
        return minimum(left, right) if isinstance(index, Minimum) else maximum(left, right)
    parts: list[tuple[Monomial, int]] = []
    for monomial, coefficient in terms(index):
        replaced = product([substitute(atom, values) for atom in monomial])
        parts += [(atoms, scale * coefficient) for atoms, scale in terms(replaced)]
    return recombine(_collect(parts))


def evaluate(index: Index, dims: Mapping[str, int]) -> int:
    """The value of an expression of named dimensions."""
    value = substitute(index, {symbol: dims[symbol.name] for symbol in symbols(index)})
    assert isinstance(value, int)
    return value


@remembered
def estimate(index: Index, extent: int = NOMINAL_EXTENT) -> int:
    """A typical value, for cost models: with each named dimension at `extent`, or scaled."""
    return evaluate(index, {s.name: extent * s.scale for s in symbols(index)})


def render(index: Index, name: Callable[[Symbol], str], quotient: str, remainder: str) -> str:
    """The expression as text, given a spelling of symbols and of the two divisions."""

    def operand(inner: Index) -> str:
        bare = isinstance(inner, int | Symbol | Minimum | Maximum)
        return text(inner) if bare else f"({text(inner)})"

    def text(inner: Index) -> str:
        match inner:
            case int():
                return str(inner)
            case Symbol():
                return name(inner)
            case Quotient() | Remainder():
                operator = quotient if isinstance(inner, Quotient) else remainder
                return f"{operand(inner.left)} {operator} {operand(inner.right)}"
            case Binary():
                function = "min" if isinstance(inner, Minimum) else "max"
                return f"{function}({text(inner.left)}, {text(inner.right)})"
            case _:
                signed = "".join(
                    (" - " if coefficient < 0 else " + ") + term(monomial, abs(coefficient))
                    for monomial, coefficient in sorted(terms(inner), key=lambda t: t[1] < 0)
                )
                return signed[3:] if signed[1] == "+" else "-" + signed[3:]

    def term(monomial: Monomial, scale: int) -> str:
        factors = [operand(atom) for atom in monomial]
        return " * ".join(factors if scale == 1 and factors else [*factors, str(scale)])

    return text(index)

"""A graph under construction, and what is known about its named dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from fusec.dialects import graph, index
from fusec.dialects.attributes import Tensor, TensorType
from fusec.dialects.index import Index, Shape
from fusec.dialects.locations import Call, Origin
from fusec.dialects.memo import remembered
from fusec.dtypes import Array, DType
from fusec.errors import FusecError

MAX_RANK = 16
MAX_TENSOR_BYTES = 2**40
MAX_SIZE_CHARACTERS = 1000
"""Of an expression of named dimensions, written out."""


class BuildError(FusecError):
    """An operation that cannot be built. The front end adds where it was written."""


def ensure(condition: object, message: str) -> None:
    if not condition:
        raise BuildError(message)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph under construction."""

    builder: Builder
    ssa: SSAValue
    tensor: Tensor
    retype: Callable[[DType], Value] | None = None
    """Set on a value made of literals alone, which takes the type of the tensor beside it."""

    def __str__(self) -> str:
        return str(self.tensor)

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def rank(self) -> int:
        return len(self.tensor.shape)

    def axis(self, axis: int) -> int:
        """The position of an axis that may count from the end."""
        ensure(-self.rank <= axis < self.rank, f"{self} has no axis {axis}")
        return axis % self.rank

    def suggest_name(self, name: str) -> None:
        """Name the value in printed IR, unless it has a name."""
        # xDSL prints any letter but reads only ASCII, and tells equal names apart by `_1`, `_2`...
        words = name.split("_")
        while words and words[-1].isdigit():
            words.pop()
        stem = "_".join(words)
        if self.ssa.name_hint is None and stem.isascii() and SSAValue.is_valid_name(stem):
            self.ssa.name_hint = stem

    def then(
        self, op: type[graph.TensorOp], shape: Sequence[Index], *others: Value, **properties: Any
    ) -> Value:
        """Emit an operation whose first operand is this value, and whose result has its type."""
        return self.builder.emit(op, (self, *others), self.dtype, shape, **properties)


class Builder:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        """Of the operations emitted from now on."""
        self.calls: tuple[Call, ...] = ()
        """Of the functions that they are in."""
        self.weights: dict[str, Array] = {}
        self.operation_count = 0
        self._block = Block()
        self._inputs: list[str] = []
        self._weight_values: dict[str, Value] = {}
        self._lower_bounds: dict[Index, int] = {}

    def input(self, name: str, dtype: DType, shape: Shape) -> Value:
        type = _checked_type(dtype, shape)
        value = Value(self, self._block.insert_arg(type, len(self._inputs)), type.data)
        value.suggest_name(name)
        self._inputs.append(name)
        return value

    def weight(self, key: str, load: Callable[[], Array]) -> Value:
        """The constant called `key`, whose data is loaded at its first use."""
        if key not in self._weight_values:
            array = load()
            dtype = DType.of(array.dtype)
            if dtype is None:
                raise BuildError(f"'{key}' has the unsupported type {array.dtype}")
            self._weight_values[key] = self.emit(graph.WeightOp, (), dtype, array.shape, key=key)
            self.weights[key] = array
        return self._weight_values[key]

    def constant(self, array: Array) -> Value:
        return self.weight(f"constant#{len(self.weights)}", lambda: array)

    def emit(
        self,
        op: type[graph.TensorOp],
        operands: Sequence[Value],
        dtype: DType,
        shape: Sequence[Index],
        /,
        **properties: Any,
    ) -> Value:
        type = _checked_type(dtype, tuple(shape))
        operation = op.make([operand.ssa for operand in operands], type, **properties)
        self._append(operation)
        return Value(self, operation.results[0], type.data)

    def finish(self, name: str, outputs: Sequence[tuple[str, Value]]) -> ModuleOp:
        results = [(output, value.ssa) for output, value in outputs]
        return graph.make_model(name, self._block, self._inputs, results)

    def _append(self, operation: Operation) -> None:
        operation.location = _location(self.origin, self.calls)
        self._block.add_op(operation)
        self.operation_count += 1

    # Named dimensions

    def proves(self, nonnegative: Index) -> bool:
        """Whether `nonnegative >= 0` in every call that meets the requirements so far."""
        if index.nonnegative(nonnegative):
            return True
        varying, constant = _split_constant(nonnegative)
        return self._lower_bounds.get(varying, -math.inf) + constant >= 0

    def require(self, nonnegative: Index, problem: str) -> None:
        """Report `problem` now if `nonnegative` is always negative, else in calls where it is."""
        if self.proves(nonnegative):
            return
        ensure(not self.proves(-1 - nonnegative), problem)
        varying, constant = _split_constant(nonnegative)
        self._lower_bounds[varying] = -constant
        message = f"{self.origin}: {problem}"
        self._append(graph.RequireOp.make((), nonnegative=nonnegative, message=message))

    def require_equal(self, left: Index, right: Index, problem: str) -> None:
        """Sizes of unrelated names, and sizes that agree only when empty, are taken to differ."""
        if left == right:
            return
        names = index.symbols(left), index.symbols(right)
        ensure(not (all(names) and names[0].isdisjoint(names[1])), problem)
        ensure(not differ_unless_empty(left, right), problem)
        self.require(left - right, problem)
        self.require(right - left, problem)

    def unify(self, left: Index, right: Index, problem: str) -> Index:
        """The simpler of two extents that must agree.

        Only clamping or rounding may hide that they do: `min(seq, 512)` meets `seq` or 512, but
        `seq` meets neither `seq + 1` nor 512.
        """
        if left == right:
            return left
        atoms = (atom for monomial, _ in index.terms(left - right) for atom in monomial)
        ensure(any(isinstance(atom, index.Binary) for atom in atoms), problem)
        self.require_equal(left, right, problem)
        return min(left, right, key=lambda extent: (not isinstance(extent, int), len(str(extent))))

    def minimum(self, left: Index, right: Index) -> Index:
        if self.proves(right - left):
            return left
        return right if self.proves(left - right) else index.minimum(left, right)

    def maximum(self, left: Index, right: Index) -> Index:
        if self.proves(left - right):
            return left
        return right if self.proves(right - left) else index.maximum(left, right)


def differ_unless_empty(left: Index, right: Index) -> bool:
    """Whether two sizes can agree only where a named dimension is zero."""
    gap = index.substitute(left - right, {dim: dim + 1 for dim in index.symbols(left - right)})
    return index.at_most(1, gap) or index.at_most(gap, -1)


def shape_text(shape: Sequence[Index]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def checked_size(size: Index) -> Index:
    """Refuses an expression before its algebra gets slow, or its coefficients overflow."""
    ensure(
        len(str(size)) <= MAX_SIZE_CHARACTERS,
        f"a size grows past the limit of {MAX_SIZE_CHARACTERS} characters when written out",
    )
    ensure(_has_small_coefficients(size), f"the size {size} does not fit in 64 bits")
    return size


@remembered
def _has_small_coefficients(size: Index) -> bool:
    terms = index.terms(size)
    inner = (x for monomial, _ in terms for x in monomial if isinstance(x, index.Binary))
    return all(abs(coefficient) < 2**63 for _, coefficient in terms) and all(
        _has_small_coefficients(operand) for each in inner for operand in each.operands
    )


def check_shape(shape: Sequence[Index], element_bytes: int = 1) -> None:
    ensure(len(shape) <= MAX_RANK, f"rank {len(shape)} is past the limit of {MAX_RANK}")
    terms = math.prod(max(1, len(index.terms(checked_size(extent)))) for extent in shape)
    ensure(terms <= MAX_SIZE_CHARACTERS, f"the shape {shape_text(shape)} is too intricate")
    least_elements = math.prod(max(1, index.interval(extent)[0]) for extent in shape)
    ensure(
        least_elements * element_bytes <= MAX_TENSOR_BYTES,
        f"a tensor of shape {shape_text(shape)} is past the limit of {MAX_TENSOR_BYTES >> 40} TiB",
    )


@remembered
def _checked_type(dtype: DType, shape: Shape) -> TensorType:
    check_shape(shape, dtype.bytes)
    negative = any(isinstance(extent, int) and extent < 0 for extent in shape)
    ensure(not negative, f"the shape {shape_text(shape)} has a negative extent")
    return TensorType(Tensor(dtype, shape))


@remembered
def _location(origin: Origin, calls: tuple[Call, ...]) -> LocationAttr:
    return origin.called_from(calls)


def _split_constant(size: Index) -> tuple[Index, int]:
    constant = dict(index.terms(size)).get((), 0)
    return size - constant, constant

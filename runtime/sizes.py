"""Binds named dimensions to the shapes of a call, and evaluates a plan's formulas."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod

from fusec.errors import FusecError
from fusec.runtime.plan import Argument, Formula, Plan, Size, describe_shape

Shape = tuple[int, ...]

CACHED_SHAPES = 256
"""How many sets of input shapes an executable remembers the sizes of."""
_LIMIT = 1 << 63
EXAMPLE_SIZES = (8, 16, 32, 64, 128, 256, 1)
OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "mul": operator.mul,
    "div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
}


class SizeError(FusecError):
    """A call's shapes do not fit a plan."""


def evaluate(
    formulas: Iterable[Formula], dims: Sequence[int], checked: Callable[[int], int] = int
) -> list[int]:
    values: list[int] = []
    for kind, a, b in formulas:
        if kind == "const":
            value = a
        elif kind == "dim":
            value = dims[a]
        else:
            value = OPERATORS[kind](values[a], values[b])
        values.append(checked(value))
    return values


class Sizes:
    """The value of every formula, for dimensions that meet the plan's requirements."""

    def __init__(self, plan: Plan, dims: Mapping[str, int]) -> None:
        self.dims = {name: dims[name] for name in plan.dims}
        self.bindings = ", ".join(f"{name}={size}" for name, size in self.dims.items())
        self.description = f"'{plan.name}'" + (f" with {self.bindings}" if plan.dims else "")
        self._values = values = evaluate(plan.formulas, [*self.dims.values()], self._fitting)
        for requirement in plan.requirements:
            if values[requirement.nonnegative] < 0:
                raise SizeError(f"{requirement.message} (in {self.description})")

    @staticmethod
    def example(plan: Plan, known: Mapping[str, int]) -> "Sizes":
        """Sizes in which each dimension that is not known has the first example size that works."""
        errors: list[FusecError] = []
        for size in EXAMPLE_SIZES:
            try:
                return Sizes(plan, {name: known.get(name, size) for name in plan.dims})
            except FusecError as error:
                errors.append(error)
        raise errors[0]

    def __getitem__(self, size: Size) -> int:
        if (value := self._values[size]) < 0:
            raise SizeError(f"{self.description} has a negative size")
        return value

    def shape(self, argument: Argument) -> Shape:
        shape = tuple(self[size] for size in argument.sizes)
        # Even an empty array has strides.
        self._fitting(prod(filter(None, shape)) * argument.dtype.bytes)
        return shape

    def _fitting(self, value: int) -> int:
        if not -_LIMIT <= value < _LIMIT:
            raise SizeError(f"{self.description} has a size that does not fit in 64 bits")
        return value


def bind_dims(plan: Plan, shapes: Iterable[tuple[Argument, Shape]]) -> dict[str, int]:
    """The named dimensions that the shapes of these inputs decide."""
    dims: dict[str, int] = {}
    origins: dict[str, str] = {}
    for argument, shape in shapes:
        if len(shape) != len(argument.shape):
            ranks = f": rank {len(argument.shape)}, not {len(shape)}"
            raise SizeError(_wrong_shape(argument, shape) + ranks)
        for axis, (name, extent) in enumerate(zip(argument.shape, shape, strict=True)):
            if isinstance(name, str) and name in plan.dims:
                origin = f"axis {axis} of input '{argument.name}'"
                first = origins.setdefault(name, origin)
                if dims.setdefault(name, extent) != extent:
                    raise SizeError(
                        f"dimension '{name}' is {dims[name]} in {first}, but {extent} in {origin}"
                    )
    return dims


def sizes_for(plan: Plan, shapes: Sequence[Shape]) -> Sizes:
    """The sizes of a call whose inputs have these shapes."""
    given = list(zip(plan.inputs, shapes, strict=True))
    sizes = Sizes(plan, bind_dims(plan, given))
    for argument, shape in given:
        if (expected := sizes.shape(argument)) != shape:
            here = "" if expected == argument.shape else f", here {describe_shape(expected)}"
            raise SizeError(_wrong_shape(argument, shape) + here)
    return sizes


def _wrong_shape(argument: Argument, shape: Shape) -> str:
    return (
        f"input '{argument.name}' has shape {describe_shape(shape)}, "
        f"but must have {describe_shape(argument.shape)}"
    )

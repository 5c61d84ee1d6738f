"""Checks that a plan from a file is well formed, so that the code which uses it need not.

The annotations in `plan.py` are the schema, and `_RULES` adds what a type cannot say. Whether the
plan tells the truth about its code cannot be checked.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import astuple, fields, is_dataclass
from functools import cache
from math import inf
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np

from fusec.dtypes import Array
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.operation import FusedOperation
from fusec.runtime.plan import (
    Argument,
    Buffer,
    Dispatch,
    Formula,
    GpuCode,
    Invocation,
    KernelStep,
    Launch,
    NativeCode,
    Plan,
    PythonStep,
    Roofline,
    Size,
    StableHloCode,
    TensorMap,
    Workloads,
)

_INT32 = range(-(1 << 31), 1 << 31)


class Invalid(ValueError):
    """Its text is the path to the faulty part, and then the fault."""

    def within(self, part: str) -> "Invalid":
        return Invalid(f"{part}{self}")


class _Scope(NamedTuple):
    plan: Plan
    formulas: Sequence[Formula]
    """Those among which a `Size` is a position."""


_Check = Callable[[Any, _Scope], None]


def validate(plan: Plan) -> None:
    try:
        _check_for(Plan)(plan, _Scope(plan, ()))
    except Invalid as error:
        raise error.within("plan") from None


def _wrong(value: object, expected: str) -> Invalid:
    shown = value if isinstance(value, int | str | None) else f"a {type(value).__name__}"
    return Invalid(f" is {shown!s:.40}, not {expected}")


@cache
def _check_for(annotation: Any) -> _Check:
    """Annotations are taken apart once, as a large plan has tens of thousands of values."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation == Size:
        return _check_size
    if annotation == Array:
        return _instance_of(np.ndarray)
    if origin is tuple:
        return _tuple_of(arguments)
    if origin in (Union, UnionType):
        return _any_of(arguments)
    if origin is Literal:
        return _among(arguments)
    if annotation is FusedOperation:
        return _check_operation
    if is_dataclass(annotation):
        return _record_of(annotation)
    return _instance_of(annotation)


def _instance_of(kind: type) -> _Check:
    kinds = (int, float) if kind is float else (kind,)

    def check(value: Any, scope: _Scope) -> None:
        if type(value) not in kinds:  # `isinstance` would take True for a number.
            raise _wrong(value, f"of type {kind.__name__}")

    return check


def _check_size(value: Any, scope: _Scope) -> None:
    if type(value) is not int or not 0 <= value < len(scope.formulas):
        raise _wrong(value, "the position of a formula")


def _among(choices: tuple[object, ...]) -> _Check:
    def check(value: Any, scope: _Scope) -> None:
        if value not in choices:
            raise _wrong(value, f"one of {', '.join(map(str, choices))}")

    return check


def _any_of(kinds: tuple[Any, ...]) -> _Check:
    """A value of none of these classes is left to the first, which may be more than a class."""
    checks: dict[Any, _Check] = {kind: _check_for(kind) for kind in kinds}
    first = next(checks[kind] for kind in kinds if kind is not NoneType)
    return lambda value, scope: checks.get(type(value), first)(value, scope)


def _part(annotation: Any) -> tuple[type | None, _Check]:
    """With the type, if any, whose values all pass. Most do, and are then spared the call."""
    return annotation if annotation in (int, str, float, bool) else None, _check_for(annotation)


def _tuple_of(kinds: tuple[Any, ...]) -> _Check:
    parts, is_open = [_part(kind) for kind in kinds if kind is not ...], ... in kinds

    def check(values: tuple[object, ...], scope: _Scope) -> None:
        if type(values) is not tuple or not (is_open or len(values) == len(parts)):
            raise _wrong(values, "a list" if is_open else f"a list of {len(parts)}")
        for position, value in enumerate(values):
            plain, check_part = parts[0 if is_open else position]
            try:
                if type(value) is not plain:
                    check_part(value, scope)
            except Invalid as error:
                raise error.within(f"[{position}]") from None

    return check


def _record_of(kind: Any) -> _Check:
    parts = [(each.name, *_part(each.type)) for each in fields(kind)]
    rules, has_formulas = _RULES.get(kind), any(name == "formulas" for name, _, _ in parts)

    def check(record: Any, scope: _Scope) -> None:
        if type(record) is not kind:
            raise _wrong(record, f"of type {kind.__name__}")
        if has_formulas:
            scope = _Scope(scope.plan, record.formulas)
        for name, plain, check_part in parts:
            try:
                if type(value := getattr(record, name)) is not plain:
                    check_part(value, scope)
            except Invalid as error:
                raise error.within(f".{name}") from None
        for holds, need in rules(record, scope.plan) if rules else ():
            if not holds:
                raise Invalid(f" needs {need}")

    return check


def _check_operation(operation: Any, scope: _Scope) -> None:
    """A user's has checked its own state."""
    if isinstance(operation, KernelStep):
        _check_for(type(operation))(operation, scope)


_Rules = Iterator[tuple[bool, str]]
"""Whether each holds, and what it asks for. They are tried in order, once the types are right."""


def _are_in(positions: Iterable[int], things: Sized) -> bool:
    count = len(things)
    return all(0 <= each < count for each in positions)


def _are_distinct(names: Sequence[str]) -> bool:
    return len(set(names)) == len(names)


def _is_name(text: str) -> bool:
    """LLVM and drivers take it as a C string, and LLVM aborts on an empty one."""
    return bool(text) and text.isprintable()


def _formula_rules(formulas: Sequence[Formula], plan: Plan) -> _Rules:
    for position, (kind, a, b) in enumerate(formulas):
        if kind in ("const", "dim"):
            holds = b == 0 and (kind == "const" or 0 <= a < len(plan.dims))
        else:
            holds = 0 <= a < position and 0 <= b < position
        if not holds:
            yield False, f"operands in range for formula {position}"


def _plan_rules(plan: Plan, _: Plan) -> _Rules:
    yield from _formula_rules(plan.formulas, plan)
    sides = ([each.name for each in side] for side in (plan.inputs, plan.outputs))
    yield all(map(_are_distinct, (plan.dims, *sides))), "names that are distinct"
    extents = {extent for each in plan.inputs for extent in each.shape}
    yield extents.issuperset(plan.dims), "each named dimension in the shape of an input"
    yield bool(plan.outputs), "an output"


def _workloads_rules(workloads: Workloads, plan: Plan) -> _Rules:
    yield from _formula_rules(workloads.formulas, plan)
    yield len(workloads.steps) == len(plan.launches), "one entry for each step"
    if workloads.roofline:
        yield len(workloads.typical) == len(plan.dims), "a typical size for each dimension"
        yield all(step.effort for step in workloads.steps), "an effort for each step"


def _roofline_rules(roofline: Roofline, _: Plan) -> _Rules:
    yield all(0 <= each < inf for each in astuple(roofline)), "finite numbers"
    rates = roofline.instructions_per_second, roofline.cached_bytes_per_second
    yield min(roofline.cores, roofline.bytes_per_second, *rates) > 0, "cores and positive rates"


def _native_rules(code: NativeCode, plan: Plan) -> _Rules:
    yield _is_name(code.triple), "a name as its triple"
    yield plan.platform not in (*PLATFORMS, "stablehlo"), "a CPU as the platform"


def _gpu_rules(code: GpuCode, plan: Plan) -> _Rules:
    yield plan.platform == code.language, f"{code.language} as the platform"
    yield code.needs is None or bool(re.fullmatch("sm_[0-9]+a?", code.needs)), "an NVIDIA chip"


def _stablehlo_rules(code: StableHloCode, plan: Plan) -> _Rules:
    yield plan.platform == "stablehlo", "stablehlo as the platform"
    yield len(plan.launches) == 1, "one step"
    blanks = map(int, re.findall(r"\$\{(\d+)\}", code.text))
    yield _are_in(blanks, plan.formulas), "a formula for each blank"


def _argument_rules(argument: Argument, _: Plan) -> _Rules:
    yield len(argument.sizes) == len(argument.shape), "a size for each axis"


def _buffer_rules(buffer: Buffer, plan: Plan) -> _Rules:
    spaces = {"input": plan.inputs, "output": plan.outputs, "weight": plan.weights}
    yield 0 <= buffer.position < len(spaces.get(buffer.space, plan.formulas)), "a position in range"


def _kernel_rules(step: KernelStep, _: Plan) -> _Rules:
    yield _is_name(step.symbol), "a name as its symbol"


def _dispatch_rules(step: Dispatch, plan: Plan) -> _Rules:
    yield from _kernel_rules(step, plan)
    yield len(step.buffer_bytes) == len(step.buffers), "a size for each buffer"
    named = (*step.offsets, *(each.buffer for each in step.maps))
    yield _are_in(named, step.buffers), "a buffer for each offset and tensor map"
    yield _are_in(step.dims, plan.dims), "dimensions that the plan has"
    yield 0 <= (step.writes or 0) <= len(step.buffers), "each buffer that it writes"
    yield step.threads > 0 and step.local_bytes >= 0, "threads, and no negative memory"


def _tensor_map_rules(form: TensorMap, _: Plan) -> _Rules:
    rank, is_im2col = len(form.sizes), bool(form.lower)
    yield len(form.strides) == rank - 1, "a stride for each dimension but the first"
    yield len(form.box) == (2 if is_im2col else rank), "a box of the right rank"
    windows = {len(each) for each in (form.lower, form.upper, form.steps)}
    yield windows == {rank - 2 if is_im2col else 0}, "a window for each spatial dimension"
    yield form.element_bytes in (2, 4, 8), "elements of 2, 4 or 8 bytes"
    yield form.box[0] * form.element_bytes in (32, 64, 128), "rows of 32, 64 or 128 bytes"
    numbers = (*form.box, *form.lower, *form.upper, *form.steps)
    yield all(each in _INT32 for each in numbers), "numbers of 32 bits"
    yield min((*form.box, *form.steps)) > 0, "a positive box and positive steps"


def _python_rules(step: PythonStep, plan: Plan) -> _Rules:
    count, operation = len(step.buffers), step.operation
    yield len(step.tensors) == len(step.buffer_bytes) == count, "a tensor for each buffer"
    yield 0 <= step.reads <= step.reads + step.writes <= count, "each buffer that it uses"
    results = (position for each in step.fallbacks for position in each.results)
    yield _are_in(results, step.buffers), "a buffer for each result"
    yield all(name in plan.dims for name in operation.dimensions), "dimensions that the plan has"
    yield type(operation.num_ops_fused) is int, "a count of its source operations"


_RULES: dict[type, Callable[[Any, Plan], _Rules]] = {
    Plan: _plan_rules,
    Workloads: _workloads_rules,
    Roofline: _roofline_rules,
    NativeCode: _native_rules,
    GpuCode: _gpu_rules,
    StableHloCode: _stablehlo_rules,
    Argument: _argument_rules,
    Buffer: _buffer_rules,
    Launch: _kernel_rules,
    Invocation: _kernel_rules,
    Dispatch: _dispatch_rules,
    TensorMap: _tensor_map_rules,
    PythonStep: _python_rules,
}

"""What a user's class sees of a match, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.ir import SSAValue

from fusec.compiler.matching.compare import Match
from fusec.compiler.matching.cut import Excerpt
from fusec.compiler.reference import evaluate_op
from fusec.dialects import index
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import TensorOp, WeightOp
from fusec.dialects.index import Expr, Index
from fusec.dialects.target import Target
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import registry
from fusec.runtime.operation import FusedOperation, Kernel, Segment


class Operand:
    def __init__(self, value: SSAValue, weights: Mapping[str, Array]) -> None:
        self.dtype, self.shape = tensor_of(value).dtype.numpy, tensor_of(value).shape
        self._source, self._weights = value, weights

    @property
    def value(self) -> Array | None:
        arrays: dict[SSAValue, Array] = {}
        pending = [self._source]
        while pending:
            op = pending[-1].owner
            if not (isinstance(op, TensorOp) and all(isinstance(n, int) for n in op.sizes)):
                return None
            if missing := [each for each in op.operands if each not in arrays]:
                pending.append(missing[0])
            elif isinstance(op, WeightOp):
                arrays[pending.pop()] = self._weights[op.key.data]
            else:
                arrays[pending.pop()] = evaluate_op(op, [arrays[x] for x in op.operands], {})
        view = np.asarray(arrays[self._source]).view()
        view.flags.writeable = False
        return view

    def __repr__(self) -> str:
        return str(tensor_of(self._source))


class Choice(NamedTuple):
    """One way that a user's class offers to run a segment."""

    name: str
    state: bytes
    kernel: Kernel | None
    runs_python: bool
    has_fallbacks: bool


def segment_of(
    match: Match, excerpt: Excerpt, weights: Mapping[str, Array], platform: str
) -> Segment:
    sides = match.arguments, match.results
    inputs, outputs = (tuple(Operand(value, weights) for value in side) for side in sides)
    return Segment(platform, inputs, outputs, tuple(step.origin.name for step in excerpt.steps))


def choices(kind: type[FusedOperation], segment: Segment, target: Target) -> list[Choice]:
    """A class that has only a kernel, and none for this segment, offers nothing."""
    with registry.blaming(kind.name, "failed in `match`"):
        answer: Any = kind.match(segment)
        listed = cast(Sequence[object], answer if isinstance(answer, list | tuple) else [answer])
        offers = [each for each in listed if isinstance(each, kind)]
        if answer is not None and len(offers) != len(listed):
            raise FusecError(f"it must return a {kind.__name__}, a list of them or None")
    found: list[Choice] = []
    for offer in offers:
        with registry.blaming(kind.name, "failed in `kernel`"):
            kernel = _checked(offer.kernel(segment), target)
        if (runs_python := kind.run is not FusedOperation.run) or kernel:
            state = registry.encoded_state(offer) if runs_python else b""
            has_fallbacks = runs_python and kind.has_fallbacks
            found.append(Choice(kind.name, state, kernel, runs_python, has_fallbacks))
    return found


def _checked(kernel: object, target: Target) -> Kernel | None:
    if kernel is None:
        return None
    if not (isinstance(kernel, Kernel) and isinstance(cast(object, kernel.source), str)):
        raise FusecError("it must return a fusec.Kernel whose source is text, or None")
    threads, scratch = (
        _size(kernel.threads, "threads"),
        _size(kernel.scratch_bytes, "scratch_bytes"),
    )
    most = target.group_threads or 1
    if not (isinstance(threads, int) and 1 <= threads <= most):
        raise FusecError(f"a task has {threads} threads, and this target allows 1 to {most}")
    if target.is_gpu and not (isinstance(scratch, int) and scratch <= target.local_bytes):
        raise FusecError(f"scratch_bytes is {scratch}, and this GPU has {target.local_bytes}")
    sizes = tuple(_size(each, "a size", signed=True) for each in kernel.sizes)
    tasks = _size(kernel.tasks, "tasks")
    return replace(kernel, tasks=tasks, sizes=sizes, threads=threads, scratch_bytes=scratch)


def _size(size: object, role: str, signed: bool = False) -> Index:
    if isinstance(size, Expr) and (signed or not index.at_most(size, -1)):
        return size
    if isinstance(size, Integral) and (-(2**63) if signed else 0) <= int(size) < 2**63:
        return int(size)
    raise FusecError(f"{role} must be a whole number or come from the shapes, and is {size!r}")

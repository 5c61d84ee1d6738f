"""The sizes that Resize gives."""

from collections.abc import Sequence
from fractions import Fraction
from math import inf
from typing import NamedTuple

import numpy as np

from fusec.compiler.builder import views
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.onnx.errors import fixed
from fusec.compiler.onnx.node import Floats, Sizes
from fusec.compiler.onnx.symbolic import EXACT_IN_F32
from fusec.dialects import index
from fusec.dialects.index import Index

_SIMPLE = 1000
"""The largest denominator of a fraction that a scale is taken to stand for."""
_POLICIES = {"not_larger": 1, "not_smaller": -1}


class Stretch(NamedTuple):
    """An axis that goes from `old` to `new` elements, at the scale `up / down`."""

    position: int
    old: Index
    new: Index
    up: Index
    down: Index
    inexact: float | None = None
    """The scale as it was given, if that is no simple fraction, as 0.6 is not in f32."""


def by_scales(x: Value, axes: Sequence[int], scales: Floats) -> list[Stretch]:
    ensure(len(scales) == len(axes), f"{x} needs {len(axes)} scales, not {len(scales)}")
    return [_scaled(x, axis, scale) for axis, scale in zip(axes, scales, strict=True)]


def _scaled(x: Value, axis: int, scale: float) -> Stretch:
    """The extent is a product in f32, rounded down, so 10 elements at 0.7 give 7."""
    ensure(0 < scale < inf, f"a scale cannot be {scale}")
    old, simple = x.shape[axis], Fraction(scale).limit_denominator(_SIMPLE)
    ratio = simple if np.float32(simple) == np.float32(scale) else Fraction(scale)
    up, down = ratio.as_integer_ratio()
    if scale == ratio == simple:
        return Stretch(axis, old, old * up // down, up, down)
    # A scale that falls short by more than this can pull a whole product down.
    if isinstance(old, int) or down > _SIMPLE or scale < ratio * (1 - 2**-25):
        return Stretch(axis, old, int(np.float32(fixed(old) * scale)), up, down, scale)
    x.builder.require(EXACT_IN_F32 - old * up, f"{old} is too large for arithmetic in floats")
    return Stretch(axis, old, old * up // down, up, down, scale)


def by_sizes(x: Value, axes: Sequence[int], sizes: Sizes, policy: str) -> list[Stretch]:
    ensure(len(sizes) == len(axes), f"{x} needs {len(axes)} sizes, not {len(sizes)}")
    pairs = zip(axes, views.checked_shape(x.builder, sizes), strict=True)
    plan = [Stretch(at, x.shape[at], new, *_reduced(new, x.shape[at])) for at, new in pairs]
    if policy == "stretch":
        return plan
    ensure(policy in _POLICIES, f"the policy '{policy}' is unknown")
    up, down = plan[0].up, plan[0].down
    for axis in plan:
        x.builder.require(axis.old - 1, f"axis {axis.position} of {x} is empty")
        # Which axis sets the scale is decided for typical sizes, and then required.
        slack = _POLICIES[policy] * (axis.up * down - up * axis.down)
        if index.estimate(slack) < 0:
            up, down, slack = axis.up, axis.down, -slack
        x.builder.require(slack, "it was compiled for another aspect ratio")
    return [
        axis._replace(new=(2 * axis.old * up + down) // (2 * down), up=up, down=down)
        for axis in plan
    ]


def _reduced(up: Index, down: Index) -> tuple[Index, Index]:
    """A quotient of sizes, as one of numbers if that is the same for all sizes."""
    ratio = Fraction(index.estimate(up), index.estimate(down) or 1)
    same = ratio and up * ratio.denominator == down * ratio.numerator
    return ratio.as_integer_ratio() if same else (up, down)

"""Toom-Cook in one dimension: evaluate at some points, multiply there, and interpolate.

The points are 0, pairs of opposite sign, and infinity, in that order. A pair shares its even and
odd parts, which nearly halves the additions.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots
from xdsl.ir import SSAValue

from fusec.dialects.kernel import lanes_of
from fusec.dtypes import Array
from fusec.lowering.builder import Builder, Values

PAIRS = {4: (1.0,), 6: (0.625, 1.5)}
"""By the number of points. The usual 1 and 2 leave seven times the error in two dimensions."""


class Transform(NamedTuple):
    """Gives `outputs` neighbouring results of a filter with `taps` taps."""

    outputs: int
    taps: int

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1

    def filter_matrix(self) -> Array:
        """From the taps to the points."""
        finite = [0.0, *(sign * each for each in PAIRS[self.points] for sign in (1, -1))]
        rows = [
            point ** np.arange(self.taps) / prod(point - x for x in finite if x != point)
            for point in finite
        ]
        return np.array([*rows, np.eye(self.taps)[-1]])

    def spread(self, builder: Builder, inputs: Values) -> Values:
        """From as many neighbouring inputs as there are points."""
        pairs = PAIRS[self.points]

        def vanishing(roots: Iterable[float], first: int) -> SSAValue:
            coefficients = polyfromroots([root * root for root in roots]).tolist()
            return _combined(
                builder, coefficients[::-1], inputs[first::2][: len(coefficients)][::-1]
            )

        results = [vanishing(pairs, 0)]
        for pair in pairs:
            even, odd = (vanishing((x for x in pairs if x != pair), first) for first in (2, 1))
            results += [_combined(builder, (1, sign * pair), (even, odd)) for sign in (1, -1)]
        return [*results, vanishing(pairs, 1)]

    def gather(self, builder: Builder, products: Values) -> Values:
        """From the points to the outputs."""
        at_zero, *paired, at_infinity = products
        results: list[SSAValue] = []
        for power in range(self.outputs):
            signs = 1, (-1) ** power
            parts = [_combined(builder, signs, paired[n : n + 2]) for n in range(0, len(paired), 2)]
            ends = [at_zero] * (power == 0) + [at_infinity] * (power == self.outputs - 1)
            scales = [1.0] * len(ends) + [pair**power for pair in PAIRS[self.points]]
            results.append(_combined(builder, scales, [*ends, *parts]))
        return results


def _combined(builder: Builder, scales: Sequence[float], values: Values) -> SSAValue:
    def constant(scale: float) -> SSAValue:
        return builder.constant(float(scale), lanes_of(values[0]).dtype)

    total = values[0] if scales[0] == 1 else builder.apply("mul", values[0], constant(scales[0]))
    for scale, value in zip(scales[1:], values[1:], strict=True):
        if abs(scale) == 1:
            total = builder.apply("add" if scale > 0 else "sub", total, value)
        else:
            total = builder.apply("fma", value, constant(scale), total)
    return total

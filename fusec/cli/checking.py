"""`--check`: compares outputs with those of the NumPy reference."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from fusec.cli import console
from fusec.compiler import reference
from fusec.dialects import graph
from fusec.dtypes import Array, DType
from fusec.errors import FusecError

_TOLERANCES = {DType.F64: 1e-9, DType.F32: 1e-4, DType.F16: 1e-2, DType.BF16: 5e-2}
_SMALLEST_SCALE = 0.01
"""An output that cancels to nearly zero is all rounding error, so it is not its own measure."""


class Comparison(NamedTuple):
    error: float
    allowed: float

    @property
    def matches(self) -> bool:
        return self.error <= self.allowed


def compare(actual: Array, expected: Array, tolerance: float) -> Comparison:
    """The largest difference. It is infinite where only one side has a NaN or an infinity."""
    dtype = DType.of(expected.dtype)
    if dtype is None or not dtype.is_float:
        differs = actual != expected
        gaps = actual[differs].astype(object) - expected[differs].astype(object)
        return Comparison(float(np.abs(gaps).max(initial=0)), 0.0)
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
        gaps = np.abs(actual[differs] - expected[differs])
    error = np.where(np.isnan(gaps), np.inf, gaps).max(initial=0)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=_SMALLEST_SCALE)
    return Comparison(float(error), tolerance * float(scale))


def check(
    module: ModuleOp,
    weights: Mapping[str, Array],
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Array],
) -> None:
    native = {name: x.astype(x.dtype.newbyteorder("="), copy=False) for name, x in inputs.items()}
    expected = reference.evaluate(module, weights, native)
    # The coarsest type anywhere in the graph limits the precision of what follows it.
    dtypes = {op.tensor.dtype for op in module.walk() if isinstance(op, graph.TensorOp)}
    tolerance = max((_TOLERANCES.get(dtype, 0.0) for dtype in dtypes), default=0.0)
    results = {name: compare(outputs[name], expected[name], tolerance) for name in outputs}
    rows = (
        (name, f"{result.error:.2g}", f"{result.allowed:.2g}", "ok" if result.matches else "FAILED")
        for name, result in results.items()
    )
    headings = ("output", "max error", "allowed", "check")
    console.table(headings, rows, numbers=headings[1:3])
    if wrong := [name for name, result in results.items() if not result.matches]:
        raise FusecError(f"the NumPy reference gives other values for {', '.join(wrong)}")

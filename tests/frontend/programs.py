"""Builds `.fg` text and runs it on the NumPy reference."""

import numpy as np
import pytest

from fusec.compiler import fg
from fusec.compiler.reference import evaluate
from fusec.dialects import graph
from fusec.dtypes import DType
from fusec.errors import FusecError


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def build(text, dims=None, weights=None):
    module, data = fg.build(fg.parse(text, "test.fg"), dims, weights)
    module.verify()
    return module, data


def operations(text, **options):
    """The names of the graph's operations, with a map named by what it applies."""
    ops = list(graph.model_of(build(text, **options)[0]).body.block.ops)[:-1]
    return [op.op.data if isinstance(op, graph.MapOp) else op.name[len("graph.") :] for op in ops]


def run(text, weights=None, **inputs):
    return evaluate(*build(text, weights=weights), inputs)


def value_of(expression, named=False, **inputs):
    """With `named`, each extent above 1 is a named dimension: n2 wherever it is 2, and so on."""

    def declared(name, array):
        extents = (f"n{extent}" if named and extent > 1 else str(extent) for extent in array.shape)
        return f"{name}: {DType.of(array.dtype)}[{', '.join(extents)}]"

    signature = ", ".join(declared(name, array) for name, array in inputs.items())
    outputs = list(run(f"graph g({signature}) {{ return {expression} }}", **inputs).values())
    return outputs[0] if len(outputs) == 1 else outputs


def assert_same(actual, expected, tolerance=1e-5):
    """In type and shape exactly, and in value within the tolerance."""
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    else:
        expected = np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if DType.of(expected.dtype).is_float:
            wide = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)


def error_of(text, **options):
    with pytest.raises(FusecError) as caught:
        build(text, **options)
    return str(caught.value)

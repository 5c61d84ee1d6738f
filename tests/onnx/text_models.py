"""Models in ONNX's text syntax, and the comparison of their outputs with expected values."""

import numpy as np
import onnx.parser
from onnx import helper, numpy_helper

import fusec


def model(text, /, opset=20, **weights):
    """`text` is a graph, then any local functions, which are in the domain `local`.

    Each weight becomes an initializer. NumPy's values keep their type, and Python's numbers and
    lists become f32, i64 or bool.
    """
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n'
    proto = onnx.parser.parse_model(header + text)
    for name, value in weights.items():
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def as_declared(infos, values):
    """Each value in the type of its input or output."""
    types = (helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type) for info in infos)
    return [np.array(value, type, order="C") for value, type in zip(values, types, strict=True)]


def normal(*shape, seed=0):
    """Random f32 numbers. Equal shapes need different seeds to differ."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def assert_matches(actual, expected, rtol=1e-3, atol=1e-4):
    """Shapes and types are equal, floats are close or both NaN, and other values are equal."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


class Compiled:
    """A model whose calls take and expect values of any type, in the order of its signature."""

    def __init__(self, proto, **options):
        self.graph = proto.graph
        self.executable = fusec.compile(proto, **options)

    def __call__(self, *inputs):
        names = (info.name for info in self.graph.input)
        feeds = dict(zip(names, as_declared(self.graph.input, inputs), strict=True))
        return list(self.executable.run(feeds).values())

    def check(self, inputs, expected, **tolerances):
        wanted = as_declared(self.graph.output, expected)
        for actual, each in zip(self(*inputs), wanted, strict=True):
            assert_matches(actual, each, **tolerances)

    @property
    def variants(self):
        """How many compilations calls have caused."""
        return len(getattr(self.executable._runner, "_compiled", ()))

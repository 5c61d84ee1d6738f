"""What an end-to-end case is, and how a result is compared with the reference."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import fusec
from fusec.compiler import fg, reference
from fusec.compiler.graph_passes import GRAPH_PASSES
from fusec.dialects import graph, index
from fusec.dialects.attributes import tensor_of
from fusec.dialects.passes import Compilation
from fusec.dialects.target import Target
from fusec.dtypes import DType


@dataclass(frozen=True)
class Tolerance:
    """An error in epsilons of the type that is computed in. A half type may then round once more.

    NaN and infinity must be where the reference has them, and other types must be equal.
    """

    epsilons: int
    of_largest: bool = False
    """Relative to the largest element or to 1, the size of an input, and not to each element."""

    def check(self, name, actual, expected):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        dtype = DType.of(expected.dtype)
        if not dtype.is_float:
            np.testing.assert_array_equal(actual, expected, err_msg=name)
            return
        own = ml_dtypes.finfo(expected.dtype)
        relative = self.epsilons * float(np.finfo(dtype.arithmetic.numpy).eps)
        relative += float(own.eps) if dtype.is_half and self.epsilons else 0
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        rtol, floor = (0, largest) if self.of_largest else (relative, float(own.smallest_normal))
        np.testing.assert_allclose(actual, expected, rtol, relative * floor, err_msg=name)


EXACT = Tolerance(0)
"""For moving data, for single IEEE operations, and for sums of small whole numbers."""
FUNCTION = Tolerance(4)
"""For one transcendental function."""
ROUNDED = Tolerance(16, of_largest=True)
"""For formulas and sums, which cancel. A sum of 1,000 random terms is off by about 5."""


# Makers of data: (random generator, shape) -> array, which is then cast to the declared type.


def uniform(low, high):
    return lambda rng, shape: rng.uniform(low, high, shape)


def whole(low=-3, high=3):
    """Whole numbers, both ends included."""
    return lambda rng, shape: rng.integers(low, high, shape, endpoint=True)


def among(*values):
    """Each of the values as often as any other, shuffled."""
    return lambda rng, shape: rng.permutation(np.resize(values, math.prod(shape))).reshape(shape)


def sprinkled(*values, share=0.1):
    """Normal samples, with some replaced by the values."""
    return lambda rng, shape: np.where(
        rng.random(shape) < share, rng.choice(values, shape), rng.standard_normal(shape)
    )


def exactly(array):
    return lambda rng, shape: np.broadcast_to(array, shape)


def _anything(dtype):
    """Normal samples for floats, and the whole range for other types."""
    if dtype.is_float:
        return lambda rng, shape: rng.standard_normal(shape)
    return lambda rng, shape: rng.integers(*dtype.limits, shape, dtype.numpy, endpoint=True)


def _layer(rng, shape):
    """Scaled so that a layer's outputs are about as large as its inputs."""
    return rng.standard_normal(shape) / math.sqrt(math.prod(shape[1:]))


def _frozen(data, dtype):
    array = np.asarray(data).astype(dtype.numpy, order="C")
    array.flags.writeable = False
    return array


def weight(*shape, dtype="f32", make=_layer):
    return lambda rng: _frozen(make(rng, shape), DType(dtype))


def sizes(**values):
    """`sizes(n=[1, 2], m=[3, 4])` is two runs: n=1 with m=3, and n=2 with m=4."""
    return [dict(zip(values, run, strict=True)) for run in zip(*values.values(), strict=True)]


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    tolerance: Tolerance = ROUNDED
    inputs: Mapping[str, Callable] = field(default_factory=dict)
    """Makers, for the inputs that need particular values."""
    weights: Mapping[str, Callable] = field(default_factory=dict)
    runs: Sequence[Mapping[str, int]] = ({},)
    """The named dimensions in each call of the one executable."""
    kernels: int | None = None
    """How many there are at the default level of optimisation."""
    gpu_kernels: int | None = None
    """Where a GPU has another number."""
    error: str | None = None
    """A pattern for the error that each call raises."""

    def weight_data(self):
        rng = np.random.default_rng(1)
        return {name: make(rng) for name, make in self.weights.items()}

    def build(self):
        return fg.build(fg.parse(self.source), None, self.weight_data())

    def compile(self, **options):
        return fusec.compile(fusec.parse(self.source), weights=self.weight_data(), **options)

    def optimised(self):
        """The module and the weights as the graph passes leave them."""
        module, weights = self.build()
        any_chip = Target(vector_bytes=0, registers=1, l1_bytes=1, l2_bytes=1, threads=1)
        compilation = Compilation(any_chip, weights)
        for each in GRAPH_PASSES:
            each().apply(compilation, module)
            module.verify()
        return module, compilation.weights

    def optimised_reference(self):
        return partial(reference.evaluate, *self.optimised())

    def check(self, *runners):
        """Compare each function from inputs to outputs with the unoptimised graph in NumPy."""
        module, weights = self.build()
        rng = np.random.default_rng(0)
        for dims in self.runs:
            inputs = {
                name: self._input(name, tensor_of(argument), dims, rng)
                for name, argument in graph.inputs_of(graph.model_of(module)).items()
            }
            if self.error:
                for run in (*runners, partial(reference.evaluate, module, weights)):
                    with pytest.raises(fusec.FusecError, match=self.error):
                        run(inputs)
                continue
            expected = reference.evaluate(module, weights, inputs)
            for run in runners:
                actual = run(inputs)
                assert list(actual) == list(expected)
                for name in expected:
                    self.tolerance.check(f"{name} at {dims}", actual[name], expected[name])

    def _input(self, name, tensor, dims, rng):
        shape = tuple(index.evaluate(extent, dims) for extent in tensor.shape)
        make = self.inputs.get(name) or _anything(tensor.dtype)
        return _frozen(make(rng, shape), tensor.dtype)

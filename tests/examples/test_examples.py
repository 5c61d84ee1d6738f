"""Every example compiles once, and matches the reference at more than one size."""

from pathlib import Path

import numpy as np
import pytest

import fusec
from fusec.compiler import fg, reference
from tests.examples.random_weights import minilm_shapes, random_weights, resnet18_shapes

EXAMPLES = Path(__file__).parents[2] / "examples"
NEED_WEIGHTS = {"minilm.fg", "resnet18.fg"}
STANDALONE = sorted({path.name for path in EXAMPLES.glob("*.fg")} - NEED_WEIGHTS)

GPU = {"target": "opencl", "arch": "sm_90"}

on_each_target = pytest.mark.parametrize("options", [{}, GPU], ids=["cpu", "opencl"])


def check(executable, name, inputs, weights=None):
    module, weights = fg.build(fg.read(EXAMPLES / name), {}, weights)
    expected = reference.evaluate(module, weights, inputs)
    actual = executable.run(inputs)
    assert list(actual) == list(expected)
    for output, want in expected.items():
        assert np.isfinite(want).all()
        tolerance = 1e-4 * np.abs(want).max()
        np.testing.assert_allclose(actual[output], want, rtol=0, atol=tolerance, strict=True)


def random_inputs(executable, **dims):
    random = np.random.default_rng(0)
    return {
        spec.name: random.standard_normal([dims.get(size, size) for size in spec.shape], np.float32)
        for spec in executable.inputs
    }


@pytest.mark.sampled(every=4)
@on_each_target
@pytest.mark.parametrize("name", STANDALONE)
def test_standalone_example(name, options):
    executable = fusec.compile(EXAMPLES / name, **options)
    check(executable, name, random_inputs(executable, batch=1, rows=1, seq=1))
    check(executable, name, random_inputs(executable, batch=3, rows=37, seq=45))


@pytest.mark.slow
@on_each_target
def test_resnet18(options):
    weights = random_weights(resnet18_shapes())
    executable = fusec.compile(EXAMPLES / "resnet18.fg", weights=weights, **options)
    for batch in (1, 2):
        check(executable, "resnet18.fg", random_inputs(executable, batch=batch), weights)


@pytest.mark.slow
@on_each_target
def test_minilm(options):
    weights = random_weights(minilm_shapes())
    executable = fusec.compile(EXAMPLES / "minilm.fg", weights=weights, **options)
    for lengths in ([5], [19, 1, 8]):
        mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        ids = np.random.default_rng(0).integers(30522, size=mask.shape)
        check(executable, "minilm.fg", {"ids": ids, "mask": mask}, weights)

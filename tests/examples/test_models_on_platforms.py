"""ResNet-18 and MiniLM give the CPU's results on other targets. `make test-models` runs these."""

from pathlib import Path

import numpy as np
import pytest

import fusec
from fusec.runtime.gpu.device import Unavailable
from fusec.runtime.gpu.discovery import find_device
from tests.toolchains import missing

pytestmark = pytest.mark.models

EXAMPLES = Path(__file__).parents[2] / "examples"


def images(rng):
    return {"image": rng.standard_normal((2, 3, 224, 224), np.float32)}


def sentences(rng):
    mask = np.arange(70) < np.array([[70], [3], [41]])
    return {"ids": rng.integers(30522, size=mask.shape), "mask": mask}


MODELS = {
    "resnet18": ("timm/resnet18.a1_in1k", images),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", sentences),
}


@pytest.mark.parametrize("target", ["stablehlo", "vulkan", "webgpu"])
@pytest.mark.parametrize("model", MODELS)
def test_it_gives_the_results_of_the_cpu(model, target):
    from huggingface_hub import hf_hub_download

    try:
        find_device(target)
    except Unavailable as error:
        missing(str(error))
    repository, make_inputs = MODELS[model]
    source, weights = EXAMPLES / f"{model}.fg", hf_hub_download(repository, "model.safetensors")
    inputs = make_inputs(np.random.default_rng(0))

    expected = fusec.compile(source, weights=weights).run(inputs)
    actual = fusec.compile(source, weights=weights, target=target).run(inputs)

    assert list(actual) == list(expected)
    for output, want in expected.items():
        assert np.isfinite(want).all()
        tolerance = 1e-4 * np.abs(want).max()
        np.testing.assert_allclose(actual[output], want, rtol=0, atol=tolerance, strict=True)

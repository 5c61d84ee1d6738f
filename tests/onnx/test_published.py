"""Published models against ONNX Runtime, from one compilation. `make test-models` runs these."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

import fusec
from benchmarks.imported.models import MODELS
from fusec import pipeline

pytestmark = pytest.mark.models

ON_GPUS = ["resnet50", "minilm", "vit_dynamo"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exported")


@pytest.mark.parametrize(
    ("name", "target"), [*((name, "cpu") for name in MODELS), *((x, "opencl") for x in ON_GPUS)]
)
def test_it_matches_onnx_runtime(name, target, folder):
    from benchmarks.imported.checking import largest_error

    path = MODELS[name].make(folder / f"{name}.onnx")
    executable = fusec.compile(path, target=target)

    with patch.object(pipeline, "compile_plan", side_effect=AssertionError("compiled again")):
        assert largest_error(executable, path) <= MODELS[name].tolerance


def test_smollm2_generates_what_pytorch_does(folder):
    script = Path(__file__).parents[2] / "examples/generate.py"
    question = "What is the capital of France, and what is it known for?"
    command = [sys.executable, script, question, "--check", "--onnx", folder / "smollm2.onnx"]

    answer = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    assert "Paris" in answer

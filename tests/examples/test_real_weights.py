"""The published models, through the commands that users type. `make test-models` runs these."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fusec

pytestmark = pytest.mark.models

ROOT = Path(__file__).parents[2]


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_classify_names_a_chain_link_fence(tmp_path):
    from PIL import Image

    y, x = np.mgrid[:300, :400]
    wire = ((x + y) % 80 < 6) | ((x - y) % 80 < 6)
    picture = np.where(wire[..., None], [70, 70, 70], [150, 200, 250]).astype(np.uint8)
    Image.fromarray(picture).save(tmp_path / "fence.png")

    lines = python("examples/classify.py", tmp_path / "fence.png").splitlines()

    assert len(lines) == 5
    assert lines[0].endswith("chainlink fence")


def test_rank_puts_the_paraphrase_first():
    sentences = [
        "Interest rates rose again this year.",
        "A kitten naps on the couch.",
        "Dogs bark.",
    ]

    lines = python("examples/rank.py", "The cat is asleep on the sofa.", *sentences).splitlines()

    assert [line.split(maxsplit=1)[1] for line in lines] == [sentences[i] for i in (1, 2, 0)]


def check_opencl_against_cpu(name, repository, inputs):
    from huggingface_hub import hf_hub_download

    source, weights = ROOT / "examples" / name, hf_hub_download(repository, "model.safetensors")
    expected = fusec.compile(source, weights=weights).run(inputs)
    actual = fusec.compile(source, weights=weights, target="opencl").run(inputs)

    assert list(actual) == list(expected)
    for output, want in expected.items():
        assert np.isfinite(want).all()
        tolerance = 1e-4 * np.abs(want).max()
        np.testing.assert_allclose(actual[output], want, rtol=0, atol=tolerance, strict=True)


def test_resnet18_on_opencl():
    image = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    check_opencl_against_cpu("resnet18.fg", "timm/resnet18.a1_in1k", {"image": image})


def test_minilm_on_opencl():
    mask = np.arange(70) < np.array([[70], [3], [41]])
    inputs = {"ids": np.random.default_rng(0).integers(30522, size=mask.shape), "mask": mask}
    check_opencl_against_cpu("minilm.fg", "sentence-transformers/all-MiniLM-L6-v2", inputs)


def test_every_benchmark_row_matches_pytorch(tmp_path):
    from benchmarks.rows import ROWS

    lines = python("-m", "benchmarks", "--quick", "--cache", tmp_path).splitlines()

    header, _, *rows = (line.replace(" ", "").split("|") for line in lines if line.startswith("|"))
    errors = {row[1]: float(row[header.index("Error")]) for row in rows[: len(ROWS)]}
    assert list(errors) == list(ROWS)
    assert max(errors.values()) <= 1e-4

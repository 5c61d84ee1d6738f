import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fusec.cli import checking
from fusec.dtypes import DType
from fusec.runtime import artifact
from tests.runtime import plans
from tests.runtime.plans import BIAS, rows


def test_given_inputs_bind_the_dimensions_of_the_others(fusec):
    np.save("x.npy", rows(3))
    result = fusec("run pair.fgx --input x=x.npy -o out.npz")
    with np.load("out.npz") as outputs:
        assert_array_equal(outputs["p"], rows(3) + BIAS)
        assert outputs["q"].shape == (3, 256)
    assert result.stderr == "note: random values (seed 0) for z\n"
    assert re.search(r"^q +f32\[3, 256\] ", result.stdout, re.MULTILINE)


def test_an_npz_gives_several_inputs(fusec):
    np.savez("in.npz", x=rows(2), z=rows(2) + 1)
    assert not fusec("run pair.fgx --input in.npz -o out.npz").stderr
    with np.load("out.npz") as outputs:
        assert_array_equal(outputs["q"], rows(2) + 1 + BIAS)


def test_random_inputs_follow_the_seed_and_the_dimensions(fusec):
    first = fusec("run pair.fgx")
    assert "using n=8" in first.stderr
    assert first.stdout == fusec("run pair.fgx --dim n=8").stdout
    assert first.stdout != fusec("run pair.fgx --seed 1").stdout
    assert "f32[0, 256]" in fusec("run pair.fgx --dim n=0").stdout


def test_the_default_size_meets_the_requirements(fusec):
    b = plans.Builder("n")
    b.input("x", "f32", "n")
    b.output("y", "f32", 0)
    b.require(("add", "n", -20), "too small")
    artifact.write(b.plan(), "wide.fgx")
    assert "using n=32" in fusec("run wide.fgx").stderr


@pytest.mark.parametrize("dtype", DType)
def test_outputs_of_every_type_read_back_as_inputs(fusec, dtype):
    artifact.write(plans.identity(dtype, 50), "same.fgx")
    first = fusec("run same.fgx -o y.npy")
    assert first.stdout == fusec("run same.fgx -i x=y.npy -o y.npy").stdout
    values = np.load("y.npy").view(dtype.numpy)
    assert values.astype(float).std() > 0
    assert dtype.is_float or set(values.tolist()) == {0, 1}


def test_names_are_not_markup(fusec):
    b = plans.Builder()
    b.output("[/b]:smile:", "f32", 0)
    artifact.write(b.plan(), "odd.fgx")
    assert "[/b]:smile:" in fusec("run odd.fgx").stdout


def test_check_passes_and_an_output_may_be_named_file(fusec):
    result = fusec("run model.fg --check --dim batch=5 -o out.npz")
    assert re.findall(r"^(\w+) .* ok$", result.stdout, re.MULTILINE) == ["y", "file"]
    with np.load("out.npz") as outputs:
        assert outputs["file"].shape == (5,)


def test_check_says_what_a_lower_precision_allows(fusec):
    Path("product.fg").write_text("graph g(a: f32[9, 32], b: f32[32, 9]) { return a @ b }")
    assert (
        "ignores --precision bf16, so 0.05 of"
        in fusec("run product.fg --check --precision bf16").stdout
    )


def test_check_fails_on_a_mismatch(fusec, monkeypatch):
    evaluate = checking.reference.evaluate
    skewed = lambda *args: {**(right := evaluate(*args)), "y": right["y"] + 0.5}  # noqa: E731
    monkeypatch.setattr(checking.reference, "evaluate", skewed)
    result = fusec("run model.fg --check", 1)
    assert re.search(r"^y +0.5 .* FAILED$", result.stdout, re.MULTILINE)
    assert "other values for y\n" in result.stderr


@pytest.mark.parametrize(
    ("actual", "expected", "matches"),
    [
        ([np.nan, np.inf, 100.001], [np.nan, np.inf, 100], True),
        ([np.inf, 100.1], [np.inf, 100], False),
        ([1e-8], [0.0], True),
        ([np.nan], [1.0], False),
        ([1.0], [np.nan], False),
        ([-np.inf], [np.inf], False),
        ([], [], True),
        ([2**62 + 1], [2**62], False),
        (True, False, False),
        (2.0, 2.0, True),
        (7, 7, True),
    ],
)
def test_comparison(actual, expected, matches):
    assert checking.compare(np.array(actual), np.array(expected), 1e-4).matches == matches


def test_an_index_out_of_range_is_bad_input(fusec):
    np.save("ids.npy", np.array([0, 99]))
    assert "take" in fusec("run model.fg -i ids=ids.npy", 1).stderr


def test_bench_reports_median_and_spread(fusec):
    result = fusec("bench pair.fgx --runs 7 --threads 3 --dim n=2")
    assert re.fullmatch(r"median \S+ \w+ over 7 calls on 3 threads\nspread .*\n", result.stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.fgx", "cannot read absent.fgx"),
        ("junk.fgx", "not an .fgx file"),
        ("pair.fgx --check", "--check needs the graph"),
        ("pair.fgx --dim m=2", "no run-time dimension named 'm'"),
        ("pair.fgx --dim n=99999999999999", "of memory"),
        ("pair.fgx --dim n=99999999999999999999999", "does not fit in 64 bits"),
        ("pair.fgx --dim n=2 -i x=x.npy", "--dim says n=2, but the inputs have n=3"),
        ("pair.fgx -i y=x.npy", "no input named 'y'"),
        ("pair.fgx -i x=w.npz", "w.npz has no array named 'x'"),
        ("pair.fgx -i x=absent.npy", "cannot read absent.npy"),
        ("pair.fgx -i x=junk.fgx", "not a valid .npy or .npz"),
        ("pair.fgx -i x=cut.npy", "not a valid .npy or .npz"),
        ("pair.fgx -i x=pickle.npy", "not a valid .npy or .npz"),
        ("pair.fgx -i x=f64.npy", "has type f64, but must have f32"),
        ("pair.fgx -o out.npy", "cannot hold 2 outputs"),
        ("pair.fgx -o no/such.npz", "cannot write no/such.npz"),
        ("pair.fgx -o pair.fgx", "would overwrite"),
    ],
)
def test_bad_input_has_status_1(fusec, arguments, message):
    np.save("x.npy", rows(3))
    np.save("f64.npy", rows(3).astype(float))
    np.save("pickle.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-5])
    Path("junk.fgx").write_text("junk")
    result = fusec(f"run {arguments}", 1)
    assert result.stderr.splitlines()[-1].startswith("error: ")
    assert message in result.stderr
    assert not result.stdout

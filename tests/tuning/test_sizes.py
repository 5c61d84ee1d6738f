"""The sizes at which a model is measured."""

import re

import numpy as np
import pytest

import fusec
from fusec import pipeline
from fusec.dialects.graph import RequireOp, model_of
from fusec.dialects.index import Dim
from fusec.options import Options, Tuning
from fusec.tuning.sizes import samples_for
from tests.onnx.text_models import model

DECODER = """g (float[past, 8] cache, float[seq, 8] x, float[total, 1] mask) => (float[?, 8] y) {
  both = Concat<axis = 0>(cache, x)
  y = Mul(both, mask)
}"""


@pytest.fixture
def sizes_of(moves, capsys):
    moves()

    def sizes_of(source, **sizes):
        source = fusec.parse(source) if isinstance(source, str) else source
        fusec.compile(source, threads=2, tune=Tuning(sizes=sizes, verbose=True))
        ends = capsys.readouterr().err.splitlines()[1].split(" and ")
        return [{name: int(n) for name, n in re.findall(r"(\w+)=(\d+)", end)} for end in ends]

    return sizes_of


def test_both_ends_of_a_range(sizes_of):
    source = "graph g(x: f32[a, b]) {\n return -x\n}"
    assert sizes_of(source) == [{"a": 1, "b": 1}, {"a": 128, "b": 128}]
    assert sizes_of(source, a=(3, 900)) == [{"a": 3, "b": 1}, {"a": 900, "b": 128}]
    assert sizes_of(source, a=3, b=5) == [{"a": 3, "b": 5}]


@pytest.mark.parametrize(
    "source",
    [
        "graph g(x: f32[n, 1024, 1024]) {\n return -x\n}",
        "graph g(x: f32[n, 16, 4096], w: f32[4096, 4096]) {\n return x @ w\n}",
    ],
)
def test_the_default_shrinks_for_a_large_model(sizes_of, source):
    low, high = sizes_of(source)
    assert low["n"] < high["n"] < 128


def test_sizes_meet_the_requirements(sizes_of):
    source = "graph g(x: f32[n]) {\n return x + x[4]\n}"
    assert sizes_of(source) == [{"n": 5}, {"n": 128}]
    with pytest.raises(fusec.FusecError, match=r"(?s)cannot tune at n=2: .*give sizes that"):
        sizes_of(source, n=(2, 9))


def test_a_mask_is_as_long_as_the_cache_and_the_tokens():
    source = "graph g(a: f32[past], b: f32[seq], mask: f32[total]) {\n return mask\n}"
    module, _ = pipeline.build(fusec.parse(source), Options())
    gap, block = Dim("total") - Dim("past") - Dim("seq"), model_of(module).body.block
    for side in (gap, -gap):
        block.insert_op_before(RequireOp.make((), nonnegative=side, message=""), block.first_op)
    target = Options().chip.target
    low, high = samples_for(module, {}, target)
    assert low == {"past": 1, "seq": 1, "total": 2}
    assert high == {"past": 128, "seq": 128, "total": 256}
    assert samples_for(module, {"past": 900, "seq": 1}, target)[0]["total"] == 901


def test_a_variant_is_tuned_though_it_has_lost_a_name(moves, capsys):
    moves(("lanes", 1))
    tune = Tuning(sizes={"past": 7, "seq": 1, "total": 8}, verbose=True)
    executable = fusec.compile(model(DECODER), tune=tune)
    cache, x, mask = (np.full(shape, 2, np.float32) for shape in [(3, 8), (2, 8), (1, 1)])
    np.testing.assert_array_equal(executable(cache, x, mask), np.full((5, 8), 4))
    assert capsys.readouterr().err.count("tuned on") == 2

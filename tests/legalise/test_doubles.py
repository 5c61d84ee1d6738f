"""A target without f64 refuses it, and says where it comes from."""

import re
from dataclasses import replace

import numpy as np
import pytest

from fusec import FusecError, pipeline
from fusec.compiler import fg, onnx
from tests.e2e.case import FUNCTION, Case
from tests.e2e.gpus import TARGETS, plan_for
from tests.e2e.isolated import isolated_runner
from tests.onnx.text_models import model


def lowered(source, target="webgpu", arch="portable", **weights):
    return pipeline.emit(source, pipeline.Options(target, arch, weights=weights), "kernel")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(x: f64[4]) { return exp(x) }", "exp at <string>:1:29: it reads f64 from the input 'x'"),
        (
            "(x: f32[4]) { return cast(exp(cast(x, f64)), f32) }",
            "cast at <string>:1:38: it computes in f64, which this target lacks; compute in f32",
        ),
        (
            '(i: i32[2]) { return take(weight("w"), i, axis=0) }',
            "take at <string>:1:29: it reads f64 from a weight",
        ),
        ("(x: f64[4]) { return x }", "the output 'x' is f64"),
        ("(x: f32[n]) { return cast(sin(cast(arange(n), f64)), f32) }", "it takes i64 through f64"),
        ("(x: f32[4]) { return x, full([3], 2, f64) }", "it computes in f64"),
    ],
)
@pytest.mark.parametrize("platform", [("webgpu", "portable"), ("metal", "apple7")])
def test_refusals(platform, text, message):
    with pytest.raises(FusecError, match=re.escape(message)):
        lowered(fg.parse(f"graph g{text}"), *platform, w=np.arange(4.0))


def test_what_is_folded_may_be_f64():
    source = fg.parse('graph g(x: f32[4]) { return x * cast(sqrt(weight("w")), f32) }')
    assert "f64" not in lowered(source, w=np.arange(4.0))


def test_a_large_table_is_folded_rather_than_refused():
    source = """graph g(x: f32[n, 2]) {
      angles = cast(arange(40000), f64)[:, None] * (cast(arange(2), f64) + 0.001)
      return x * cast(sin(angles), f32)[:n]
    }"""
    case = Case("rotary", source, FUNCTION, runs=[{"n": 40000}])
    assert plan_for(case).code.uses_f64
    plan = plan_for(case, replace(TARGETS["sm_90"], has_f64=False))
    assert not plan.code.uses_f64
    case.check(isolated_runner(plan))


@pytest.mark.parametrize("platform", [("webgpu", "portable"), ("metal", "apple7")])
def test_the_compiler_brings_in_no_f64(platform):
    source = """graph g(x: f32[4], y: f32[4], i: i64[4]) {
      return x ** y, sin(x), mean(i), i / 3, cast(i, bf16), cast(x, u64)
    }"""
    text = pipeline.emit(fg.parse(source), pipeline.Options(*platform), "source")
    assert "pow" in text and not re.search(r"\b(f64|double)\b", text)


def test_an_onnx_node_is_named():
    """Its integers have more digits than an f32 would keep."""
    proto = model("g (int32[4] x, float[4] y) => (int32[4] z) { z = Pow(x, y) }")
    proto.graph.node[0].name = "power"
    with pytest.raises(FusecError, match="Pow at node 'power': it takes i32 through f64"):
        lowered(onnx.from_proto(proto))

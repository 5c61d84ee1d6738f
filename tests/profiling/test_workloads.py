"""The FLOPs and bytes that a plan states for its steps."""

import numpy as np
import pytest

import fusec
from fusec.runtime import artifact
from fusec.runtime.executable import plan_of
from fusec.runtime.sizes import evaluate


def planned(signature, body, **options):
    source = fusec.parse(f"graph g({signature}) {{\n{body}\n}}")
    return plan_of(fusec.compile(source, **options))


def counts(plan, **dims):
    values = evaluate(plan.workloads.formulas, [dims[name] for name in plan.dims])
    return [(values[step.flops], values[step.bytes]) for step in plan.workloads.steps]


@pytest.mark.parametrize(
    ("signature", "body", "flops", "traffic"),
    [
        ("x: f32[10, 8], b: f32[8]", "relu(x * 2 + b)", 3 * 80, 4 * (80 + 8 + 80)),
        ("x: f16[64]", "x + x", 64, 2 * (64 + 64)),
        ("x: f32[6, 32]", "sum(x, axis=1)", 6 * 32, 4 * (6 * 32 + 6)),
        ("x: f32[6, 32]", "cumsum(x, axis=1)", 6 * 32, 4 * 2 * 6 * 32),
        ("x: f32[6, 32]", "x.T", 0, 4 * 2 * 6 * 32),
        ("x: i32[64]", "x + 1", 0, 4 * 2 * 64),
        ("x: f32[100, 8]", "exp(x[:10:2])", 40, 4 * (40 + 40)),
        ("x: f32[10], y: f32[30]", "concat([exp(x), -y], axis=0)", 10 + 30, 4 * (40 + 40)),
        ("a: f32[5, 7], b: f32[7, 9]", "a @ b", 2 * 5 * 7 * 9, 4 * (35 + 63 + 45)),
        ("a: i32[5, 7], b: i32[7, 9]", "a @ b", 2 * 5 * 7 * 9, 4 * (35 + 63 + 45)),
        ("a: f32[5, 7], b: f32[7, 9]", "relu(-a @ b)", 35 + 2 * 315 + 45, 4 * (35 + 63 + 45)),
        (
            "x: f32[1, 3, 8, 8], w: f32[4, 3, 5, 5]",
            "conv(x, w, padding=2)",
            2 * 4 * 64 * 75,
            4 * (3 * 64 + 4 * 75 + 4 * 64),
        ),
    ],
)
def test_counts(signature, body, flops, traffic):
    assert counts(planned(signature, f"return {body}")) == [(flops, traffic)]


def test_counts_follow_named_dimensions():
    weights = {"w": np.arange(180, dtype=np.float32).reshape(20, 9)}
    plan = planned("x: f32[n, 20]", 'return x @ weight("w")', weights=weights)
    for n in 0, 1, 77:  # The padding of the packed weight does not count.
        assert counts(plan, n=n) == [(2 * n * 20 * 9, 4 * (n * 20 + 20 * 9 + n * 9))]


def test_a_table_counts_only_the_rows_that_are_taken():
    plan = planned("table: f32[1000, 16], ids: i64[n]", "return take(table, ids, axis=0)")
    assert counts(plan, n=3) == [(0, 3 * (64 + 8 + 64))]
    assert counts(plan, n=5000) == [(0, 1000 * 64 + 5000 * (8 + 64))]


def test_fusion_saves_bytes_and_no_flops():
    model = "x: f32[64, 128]", "e = exp(x)\nreturn e / sum(e, axis=1, keepdims=true)"
    size = 64 * 128
    assert counts(planned(*model)) == [(3 * size, 4 * 2 * size)]
    flops, traffic = map(sum, zip(*counts(planned(*model, opt_level=0)), strict=True))
    assert (flops, traffic) == (3 * size, 4 * (5 * size + 2 * 64))


def test_a_gpus_merged_launch_counts_all_its_kernels():
    plan = planned("x: f32[10], y: f32[20]", "return -x, exp(y)", target="opencl", arch="portable")
    assert counts(plan) == [(30, 4 * 2 * 30)]


def test_a_file_keeps_them():
    plan = planned("a: f32[n, 7], b: f32[7, 9]", "return softmax(a @ b)")
    assert plan.workloads.steps
    assert artifact.loads(artifact.dumps(plan)).workloads == plan.workloads

"""A tensor that is too large for a buffer is stored in several, or refused by name."""

import re
from dataclasses import replace

import numpy as np
import pytest

from fusec import FusecError, pipeline
from fusec.compiler import fg
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import model_of
from fusec.dialects.kernel import LaunchOp
from fusec.runtime.executable import Executable
from fusec.runtime.sizes import Sizes
from tests.e2e.case import Case, weight, whole
from tests.e2e.gpus import plan_for
from tests.e2e.isolated import isolated_runner
from tests.legalise.limits import BROWSER, within_limits

SMALL_BUFFERS = replace(BROWSER, buffer_bytes=4100)

CUT = [
    Case(
        "tied_embedding",
        'graph g(ids: i64[n]) {\nw = weight("w")\nreturn tanh(take(w, ids, axis=0)) @ w.T\n}',
        inputs={"ids": whole(0, 69)},
        weights={"w": weight(70, 32)},
        runs=[{"n": 9}],
    ),
    Case(
        "intermediate",
        "graph g(a: f32[48, 16], b: f32[16, 52]) { return cumsum(a @ b, axis=0)[::7] }",
    ),
    Case(
        "pairs",
        "graph g(a: i64[9, 1], b: i64[100]) { return max(cumsum(a * b, axis=1), axis=0) }",
    ),
    Case(
        "one_kernel_for_a_weight_and_an_input",
        'graph g(x: f16[n, 32]) {\ny = x @ weight("w").T\n'
        'return y, cumsum(x[0] + weight("w"), axis=0)[::2]\n}',
        inputs={"x": whole()},
        weights={"w": weight(70, 32, dtype="f16", make=whole())},
        runs=[{"n": 3}],
    ),
]


def launches_on_webgpu(source, **weights):
    options = pipeline.Options("webgpu", "portable", weights=weights)
    module, _ = pipeline.lower(fg.parse(source), options, "kernel")
    return [op for op in model_of(module).body.ops if isinstance(op, LaunchOp)]


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("case", CUT, ids=lambda case: case.name)
def test_large_tensors_are_cut(case):
    plan = within_limits(case, SMALL_BUFFERS)
    assert any("_cut" in launch.symbol for launch in plan.launches)
    sizes = Sizes(plan, case.runs[0])
    assert max(sizes[size] for launch in plan.launches for size in launch.buffer_bytes) == 4096
    case.check(isolated_runner(plan), Executable(plan).run)


@pytest.mark.slow
def test_the_scratch_of_a_sort_is_cut():
    case = Case("scratch", "graph g(a: f32[500]) { return sort(a) }")
    plan = within_limits(case, replace(SMALL_BUFFERS, local_bytes=1024), opt_level=1)
    assert "_cut" in plan.launches[0].symbol
    case.check(isolated_runner(plan))


@pytest.mark.slow
def test_the_embedding_of_gpt_2():
    source = 'graph g(ids: i64[n]) {\nw = weight("w")\nreturn take(w, ids, axis=0) @ w.T\n}'
    table = np.broadcast_to(np.arange(768, dtype=np.float32), (50257, 768))
    sizes = [tensor_of(x).bytes for op in launches_on_webgpu(source, w=table) for x in op.buffers]
    assert max(size for size in sizes if isinstance(size, int)) == 128 << 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "(x: f32[1025]) { return sum(x) }",
            "the input 'x' has 4,100 bytes, which is more than the 4,096 that this target binds",
        ),
        ("(x: f32[40]) {\nouter = x[:, None] * x\nreturn outer\n}", "the output 'outer' has 6,400"),
        (
            "(a: f32[90]) {\nreturn cumsum(a[:, None] * a, axis=0)[0]\n}",
            "cumsum at <string>:2:8: it needs 9 buffers, and this target binds 7 at a time, "
            "of 4,096 bytes each, while one of its tensors has 32,400",
        ),
    ],
)
def test_refusals(text, message):
    with pytest.raises(FusecError, match=re.escape(message)):
        plan_for(Case("huge", f"graph g{text}"), SMALL_BUFFERS)


def test_named_sizes_are_checked_in_each_call():
    source = "graph g(a: f32[m], b: f32[n]) {\nreturn cumsum(a[:, None] * b, axis=0)[::64]\n}"
    plan = plan_for(Case("named", source), SMALL_BUFFERS, opt_level=1)
    assert Sizes(plan, {"m": 32, "n": 32}).shape(plan.outputs[0]) == (1, 32)
    with pytest.raises(
        FusecError, match=r"^the input 'a' has m \* 4 bytes, here more than the 4,0"
    ):
        Sizes(plan, {"m": 1025, "n": 0})
    with pytest.raises(FusecError, match=r"^cumsum at <string>:2:8: a tensor .* --dim .*m=33"):
        Sizes(plan, {"m": 33, "n": 32})

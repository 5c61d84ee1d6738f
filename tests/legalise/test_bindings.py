"""Kernels stay within a browser's limits, and large tensors are stored in several buffers."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from fusec import FusecError, pipeline
from fusec.compiler import fg
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import model_of
from fusec.dialects.kernel import LaunchOp
from fusec.lowering.gpu.families import FAMILIES
from fusec.runtime.executable import Executable
from fusec.runtime.sizes import Sizes
from tests.e2e.case import Case, weight, whole
from tests.e2e.cases import CASES
from tests.e2e.gpus import EXHAUSTIVE, plan_for
from tests.e2e.isolated import isolated_runner
from tests.e2e.random_graphs import random_cases
from tests.fuzzing import seeded

BROWSER = replace(
    FAMILIES["webgpu"].chips["portable"], has_i64=False, has_f64=True, has_pointers=True
)
"""In a form that OpenCL C can spell."""
SMALL_BUFFERS = replace(BROWSER, buffer_bytes=4100)


def within_limits(case, gpu=BROWSER, opt_level=2):
    plan = plan_for(case, gpu, opt_level)
    for launch in plan.launches:
        assert len(launch.buffers) <= gpu.most_buffers, launch.symbol
        assert launch.threads <= 256 and launch.local_bytes <= 16 << 10, launch.symbol
    return plan


def graph(name, count, shape, body, **fields):
    """`XS` stands for the inputs with `+` between them."""
    names = [f"x{n}" for n in range(count)]
    inputs = ", ".join(f"{each}: f32{shape}" for each in names)
    body = body.replace("XS", f"({' + '.join(names)})").replace("ALL", ", ".join(names))
    return Case(name, f"graph g({inputs}) {{\n{body}\n}}", **fields)


CROWDED = [
    graph("map", 20, [50], "return XS"),
    graph("concat", 45, [3], "return concat([ALL])"),
    graph("merged", 9, [5], "return " + ", ".join(f"x{n} * {n + 2}" for n in range(9))),
    graph("siblings", 1, [64], "return " + ", ".join(f"x0 * {n + 2}" for n in range(9))),
    graph("sort_in_memory", 6, "[m, n]", "return sort(XS)", runs=[{"m": 2, "n": 40}]),
    graph("long_sum", 6, [1, 300000], "return sum(XS, axis=1) + XS[:, 0]"),
    graph("long_rows", 6, [600, 300], "y = softmax(XS)\nreturn softmax(y + y[:, ::-1])"),
    graph(
        "weight_in_two_orders",
        5,
        [64, 64],
        'w = weight("w")\nreturn XS * w + take(w, arange(64), axis=0)[:, ::-1].T',
        weights={"w": weight(64, 64)},
    ),
]


@pytest.mark.parametrize("case", CROWDED, ids=lambda case: case.name)
def test_crowded_kernels(case):
    for opt_level in (0, 1):
        within_limits(case, opt_level=opt_level)
    case.check(isolated_runner(within_limits(case)))


def test_the_table():
    for case in CASES[:: 1 if EXHAUSTIVE else 4]:
        within_limits(case)


@seeded(10)
@given(random_cases(), st.sampled_from([4, 5, 7]))
def test_random_graphs(case, most):
    note(case.source)
    within_limits(case, replace(BROWSER, most_buffers=most))


@pytest.mark.parametrize(
    "source",
    [
        """graph g(x: f32[512, 384], y: f32[512, 384], a: f32[384], b: f32[384], c: f32[384]) {
          return layer_norm(x + y + c, a, b)
        }""",
        """graph g(q: f32[8, 4096, 64], k: f32[8, 4096, 64], v: f32[8, 4096, 64], m: bool[4096]) {
          return attention(q, k, v, mask=m)
        }""",
    ],
    ids=["norm", "attention"],
)
def test_what_stays_in_registers_takes_no_buffer(source):
    assert len(within_limits(Case("whole", source)).launches) == 1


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
    Case("pairs", "graph g(a: i64[9, 100]) { return max(cumsum(a, axis=1), axis=0) }"),
    Case(
        "one_kernel_for_a_weight_and_an_input",
        'graph g(a: f16[70, 32], x: f16[n, 32]) {\ny = sort(x @ weight("w").T)\n'
        "return y, cumsum(a, axis=0), cumsum(cumsum(a, axis=0), axis=0)\n}",
        inputs={"a": whole(-1, 1), "x": whole()},
        weights={"w": weight(70, 32, dtype="f16", make=whole())},
        runs=[{"n": 3}],
    ),
]


@pytest.mark.parametrize("case", CUT, ids=lambda case: case.name)
def test_large_tensors_are_cut(case):
    plan = within_limits(case, SMALL_BUFFERS)
    assert any("_cut" in launch.symbol for launch in plan.launches)
    sizes = Sizes(plan, case.runs[0])
    for launch in plan.launches:
        for buffer, size in zip(launch.buffers, launch.buffer_bytes, strict=True):
            assert buffer.space in ("input", "output") or sizes[size] <= 4096
    case.check(isolated_runner(plan), Executable(plan).run)


def test_the_embedding_of_gpt_2():
    source = 'graph g(ids: i64[n]) {\nw = weight("w")\nreturn take(w, ids, axis=0) @ w.T\n}'
    table = np.broadcast_to(np.arange(768, dtype=np.float32), (50257, 768))
    options = pipeline.Options("webgpu", "portable", weights={"w": table})
    module, _ = pipeline.lower(fg.parse(source), options, "kernel")
    launches = [op for op in model_of(module).body.ops if isinstance(op, LaunchOp)]
    sizes = [tensor_of(value).bytes for op in launches for value in op.buffers]
    assert max(size for size in sizes if isinstance(size, int)) == 128 << 20


def test_too_many_pieces_are_refused():
    case = Case("huge", "graph g(a: f32[90, 90]) {\nreturn cumsum(cumsum(a, axis=0), axis=1)\n}")
    message = "cumsum at <string>:2:15: it needs 9 buffers, and this target binds 7 at a time"
    with pytest.raises(FusecError, match=re.escape(message)):
        plan_for(case, SMALL_BUFFERS)

"""No kernel takes more buffers than a browser binds."""

from dataclasses import replace

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from tests.e2e.case import Case, weight
from tests.e2e.cases import CASES
from tests.e2e.gpus import EXHAUSTIVE
from tests.e2e.isolated import isolated_runner
from tests.e2e.random_graphs import random_cases
from tests.fuzzing import seeded
from tests.legalise.limits import BROWSER, within_limits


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


@pytest.mark.sampled(every=8)
@pytest.mark.parametrize("case", CROWDED, ids=lambda case: case.name)
def test_crowded_kernels(case):
    for opt_level in (0, 1):
        within_limits(case, opt_level=opt_level)
    case.check(isolated_runner(within_limits(case)))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES[:: 1 if EXHAUSTIVE else 6], ids=lambda case: case.name)
def test_the_table(case):
    """By default it is only compiled, since the tests of WebGPU run it under the same limits."""
    plan = within_limits(case)
    if EXHAUSTIVE:
        case.check(isolated_runner(plan))


@pytest.mark.slow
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


ROTARY = """graph g(q: f32[2, 40, 16], k: f32[2, 40, 16], v: f32[2, 40, 16], c: f32[40, 16],
    s: f32[40, 16], old_k: f32[2, 24, 16], old_v: f32[2, 24, 16], bias: f32[40, 64]) {
  keys = concat([old_k, k * c + k[..., ::-1] * s], axis=1)
  scores = (q * c + q[..., ::-1] * s) @ keys.mT / 8 + bias
  return softmax(scores) @ concat([old_v, v], axis=1) + q
}"""


@pytest.mark.slow
def test_attention_stays_whole_at_the_cost_of_its_prologues():
    case = Case("rotary", ROTARY)
    plan = within_limits(case)
    assert "online_softmax" in plan.kernels[-1].schedule
    case.check(isolated_runner(plan))


@pytest.mark.slow
def test_attention_without_tiles_is_taken_apart():
    case = Case("rotary", ROTARY)
    plan = within_limits(case, replace(BROWSER, local_bytes=256))
    assert not any("online_softmax" in kernel.schedule for kernel in plan.kernels)
    case.check(isolated_runner(plan))

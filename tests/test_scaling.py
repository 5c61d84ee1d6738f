"""The work of compiling grows with the graph, and no faster. Calls are counted, never timed."""

import cProfile
import random
from collections import Counter

import numpy as np
import pytest

import fusec
from fusec import pipeline
from fusec.lowering.occupancy import Occupancy

WEIGHTS = {"w": np.eye(8, dtype=np.float32)}


def graph(lines, outputs):
    body = "\n".join(['w = weight("w")', *lines])
    return fusec.parse(f"graph g(x: f32[n, 8]) {{\n{body}\nreturn {outputs}\n}}")


def parts(count):
    return ", ".join(f"p{i}" for i in range(count))


def deep(count):
    return graph(["x = cumsum(x @ w, axis=1) + x"] * count, "x")


def wide(count):
    """Every part is ready at once, and alive until the end."""
    lines = [f"p{i} = cumsum(x + {i}, axis=1)" for i in range(count)]
    return graph(["x = x @ w", *lines], f"concat([{parts(count)}], axis=1)")


def nested_skips(count):
    down = [f"p{i} = cumsum({f'p{i - 1}' if i else 'x'}, axis=1)" for i in range(count)]
    up = [f"x = cumsum(x * p{i}, axis=1)" for i in reversed(range(count))]
    return graph(down + up, "x")


def calls_by_pass(source, options):
    """An observer runs after each pass, so the calls since the last are that pass's."""
    counts, profile = Counter(), cProfile.Profile()

    def observe(stage):
        counts[stage.last.name if stage.last else "front end"] += sum(
            entry.callcount for entry in profile.getstats()
        )
        profile.clear()

    with profile:
        pipeline.lower(source, options, "kernel", observe)
    return counts


@pytest.mark.slow
@pytest.mark.parametrize(("target", "arch"), [("cpu", None), ("opencl", "sm_90")])
@pytest.mark.parametrize("shape", [wide, nested_skips])
def test_no_pass_is_quadratic(shape, target, arch):
    options = pipeline.Options(target, arch, weights=WEIGHTS)
    small, large = (calls_by_pass(shape(count), options) for count in (70, 210))
    assert [name for name in small if large[name] > 4.5 * small[name]] == []


@pytest.mark.slow
def test_equal_layers_share_their_formulas():
    options = pipeline.Options(weights=WEIGHTS)
    few, many = (pipeline.compile_plan(deep(count), options) for count in (10, 40))
    assert len(many.formulas) == len(few.formulas)


def test_occupancy_finds_the_lowest_gap():
    rng, occupancy, taken = random.Random(0), Occupancy(37), []
    for _ in range(200):
        first, last = sorted(rng.randrange(37) for _ in range(2))
        life, size = range(first, min(last, first + rng.choice([2, 40])) + 1), rng.randint(1, 9)
        used = {byte for other, extent in taken if set(other) & set(life) for byte in extent}
        start = next(n for n in range(10_000) if used.isdisjoint(range(n, n + size)))
        taken.append((life, range(start, start + size)))
        assert occupancy.take_lowest(life, size) == taken[-1][1]


def test_the_code_for_many_outputs_grows_in_step_with_them():
    def lines(count):
        source = fusec.parse(f"graph g(x: f32[n]) {{ return [x * i for i in 2..{count + 2}] }}")
        return pipeline.emit(source, pipeline.Options(), "kernel").count("\n")

    assert lines(20) < 2.2 * lines(10)

"""Loops, branches, folds, failures, and the calling convention."""

import numpy as np
import pytest

from fusec.dialects import kernel, scalar
from fusec.dialects.kernel import INDEX, Lanes
from fusec.dtypes import DType
from fusec.lowering.llvm import emit
from tests.llvm.harness import HOST, Kernel, Program, chips

F32, I32, I64 = DType.F32, DType.I32, DType.I64


def history_kernel(name, stop, step, unroll):
    """Hashes the indices of a loop from 2, in order."""
    k = Kernel(name, I64)
    stop, step = (k.dim(each) if isinstance(each, str) else each for each in (stop, step))

    def body(i, hashed, count):
        return k.apply("add", k.apply("mul", hashed, 31), i), k.apply("add", count, 1)

    for position, result in enumerate(k.loop(2, stop, step, body, [k.constant(0)] * 2, unroll)):
        k.store(result, k.buffers[0], position)
    return k.finish()


@pytest.mark.parametrize("unroll", [None, 4])
@pytest.mark.parametrize("step", [1, 3])
def test_loops(step, unroll):
    stops = range(-1, 2 + 10 * step, 1 if step == 1 else 2)
    kernels = [history_kernel(f"to{stop}", stop, step, unroll) for stop in stops]
    kernels += [history_kernel("n", "n", step, unroll), history_kernel("nm", "n", "m", unroll)]
    program = Program(kernels)
    for stop in stops:
        indices = range(2, stop, step)
        expected = [sum(i * 31**k for k, i in enumerate(reversed(indices))), len(indices)]
        for name in (f"to{stop}", "n", "nm"):
            result = np.empty(2, np.int64)
            program.run(name, result, n=stop, m=step)
            assert result.tolist() == expected, (name, stop)


@pytest.mark.parametrize("width", [1, 7, 24])
def test_branches(width):
    k = Kernel("k", F32, F32)
    source, target = k.buffers
    x = k.load(source, 0, width)
    (y,) = k.branch(
        k.apply("gt", k.dim("n"), 0), lambda: [k.apply("neg", x)], lambda: [k.apply("add", x, x)]
    )
    k.branch(k.apply("gt", k.dim("m"), 0), lambda: k.store(y, target, 0))
    program = Program([k.finish()])
    data = np.arange(width, dtype=np.float32) + 1
    for n, m, expected in [(1, 1, -data), (0, 1, 2 * data), (1, 0, 0 * data)]:
        result = np.zeros_like(data)
        program.run("k", data, result, n=n, m=m)
        np.testing.assert_array_equal(result, expected)


@chips
@pytest.mark.parametrize("dtype", [F32, DType.U8])
def test_folds(dtype, chip):
    shapes = [(8, 1), (64, 1), (64, 8), (48, 3), (24, 12), (20, 5), (4, 4)]
    problems = [(kind, *shape) for kind in scalar.REDUCERS for shape in shapes]

    def build(kind, before, after):
        k = Kernel(f"{kind}.{before}.{after}", dtype, dtype)
        loaded = k.load(k.buffers[0], 0, before)
        k.store(k.make(kernel.FoldOp, [loaded], Lanes(dtype, after), kind=kind), k.buffers[1], 0)
        return k.finish()

    program = Program([build(*problem) for problem in problems], chip)
    data = np.random.default_rng(0).uniform(0.5, 4, 64).astype(dtype.numpy)
    for kind, before, after in problems:
        expected, result = data[:before], np.empty(after, dtype.numpy)
        while len(expected) > after:
            expected = scalar.apply(scalar.REDUCERS[kind], *np.split(expected, 2))
        program.run(f"{kind}.{before}.{after}", data, result)
        np.testing.assert_array_equal(result, expected)


def test_task_scratch_iota_and_prefetch():
    k = Kernel("k", I32)
    lanes = k.make(kernel.IotaOp, [], Lanes(I32, 21))
    task = k.splat(k.cast(k.make(kernel.TaskOp, [], INDEX), I32), 21)
    scratch = k.add(kernel.ScratchOp.make([k.constant(64)], kernel.BufferType(I32)))
    k.store(k.apply("add", lanes, task), scratch, 1)
    k.make(kernel.PrefetchOp, [scratch, 1 << 50])
    k.store(k.load(scratch, 21, 21, -1), k.buffers[0], 0)
    result, area = np.empty(21, np.int32), np.zeros(64, np.int32)
    Program([k.finish()]).run("k", result, task=100, scratch=area)
    np.testing.assert_array_equal(area[17:38], np.arange(21) + 100)
    np.testing.assert_array_equal(result, area[17:38][::-1])


def failing_kernel(name, message, width=1):
    k = Kernel(name, DType.BOOL, I64)
    k.make(kernel.FailOp, [k.load(k.buffers[0], 0, width)], message=message)
    k.store(k.constant(7), k.buffers[1], 0)
    return k.finish()


def test_failures_are_numbered_across_kernels():
    program = Program(
        [
            failing_kernel("a", "first"),
            failing_kernel("b", "second", 19),
            failing_kernel("c", "first"),
        ]
    )
    assert program.emitted.failures == ("first", "second")
    for name, lane, status in [("a", 0, 1), ("a", 1, 0), ("b", 18, 2), ("b", 19, 0), ("c", 0, 1)]:
        after = np.zeros(1, np.int64)
        assert program.run(name, np.arange(20) == lane, after) == status
        assert after == 7


def test_users_text_stays_text():
    text = 'größe"\n}\n\\22 @x %y'
    symbol = text.encode("ascii", "ignore").decode()
    k = Kernel(symbol, I64)
    size = k.dim(text)
    k.buffers[0].name_hint = "größe"
    k.store(size, k.buffers[0], 0)
    k.make(kernel.FailOp, [k.apply("gt", size, 0)], message=text)
    program = Program([k.finish()], dims=[text])
    result = np.zeros(1, np.int64)
    assert program.run(symbol, result, n=5) == 1
    assert (result[0], program.emitted.failures) == (5, (text,))


def test_text_is_named_and_repeatable():
    def build():
        k = Kernel("k", F32)
        k.buffers[0].name_hint = "logits"
        k.store(k.apply("sin", k.load(k.buffers[0], 0, 8)), k.buffers[0], 0)
        return emit([k.finish()], [], HOST)

    emitted = build()
    assert emitted == build()
    assert emitted.kernel_text["k"] in emitted.text
    assert "%logits." in emitted.kernel_text["k"]

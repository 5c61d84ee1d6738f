"""Memory, control flow, failures and users' names, executed."""

import numpy as np
import pytest

from fusec.dtypes import DType
from tests.llvm.samples import random_bits
from tests.source.harness import INDEX, Kernel, Program, named

pytestmark = pytest.mark.sampled(every=12)

I32, F32 = DType.I32, DType.F32
THREADS = 4
ACCESSES = [(dtype, n) for dtype in DType for n in (2, 4, 8, 16) if n * dtype.bytes <= 16]

HOSTILE = [
    *("min", "max", "float4", "M_PI", "kernel", "half", "x", "x", "x_2", "t0", "task", "thread"),
    *("status", "index_t", "barrier", "fma", "isnan", "INFINITY", "NAN", "FUSEC_WIDE_INDEX"),
    *("add_i32", "maximum_f32", "load_global_f32x4", "get_local_id", "as_float", "atomic_max"),
    *("größe", "重み", "重さ", "a.b", "a-b", "a b", "3d", "_", "__global", "_Bool", "min_", "true"),
    *("image2d_t", "cl_khr_fp64", "CLK_sRGB", "linux", "vec_step", "step", "dot", "printf", "i"),
    *("shared", "class", "threadIdx", "blockIdx", "norm", "y1", "j0", "uint", "ushort", "this"),
    *("atomicCAS", "TensorMap", "ptx_follow_earlier_kernels", "assert", "and", "NULL", "warpSize"),
    *("first_task", "hipThreadIdx_x", "launch_bounds_impl0"),
]


def copies():
    """Each access goes through local memory and back, reversed in registers on the way."""
    k = Kernel("copies_0", *(dtype for dtype, _ in ACCESSES for _ in "io"), threads=THREADS)
    staged = []
    for (dtype, width), source in zip(ACCESSES, k.buffers[::2], strict=True):
        k.array("local", DType.U8, 1)
        tile, held = k.array("local", dtype, THREADS * width), k.array("private", dtype, 2 * width)
        place = k.apply("mul", k.thread(), width)
        k.copy(source, place, held, 0, width)
        for lane in range(width):
            k.store(k.load(held, lane), held, 2 * width - 1 - lane)
        k.copy(held, width, tile, place, width)
        staged.append((tile, held, width, place))
    k.barrier()
    for (tile, held, width, place), target in zip(staged, k.buffers[1::2], strict=True):
        k.copy(tile, k.apply("sub", (THREADS - 1) * width, place), held, 0, width)
        k.copy(held, 0, target, place, width)
    return k


def order():
    """Each load has one user, which stands after something that overwrites what it read."""
    k = Kernel("order_0", I32, I32, threads=THREADS)
    data, out = k.buffers
    thread, zero = k.thread(), k.constant(0, I32)
    held, tile = k.array("private", I32, 2), k.array("local", I32, THREADS)
    always = k.apply("ge", thread, 0)

    def increment(*_):
        k.store(k.apply("add", k.load(data, thread), k.constant(10, I32)), data, thread)

    def report(row, value):
        k.store(value, out, k.apply("add", thread, row * THREADS))

    for row, overwrite in enumerate(
        [increment, lambda: k.branch(always, increment), lambda: k.loop(1, increment)]
    ):
        (chosen,) = k.branch(always, lambda: [k.load(data, thread)], lambda: [zero])
        value = k.apply("add", k.apply("neg", k.load(data, thread)), k.apply("add", chosen, chosen))
        overwrite()
        report(row, value)

    def report_late():
        increment()
        report(3, early)

    early = k.load(data, thread)
    k.branch(always, report_late)

    k.store(k.load(data, thread), held, 0)
    k.store(k.load(data, thread), tile, thread)
    k.barrier("global")
    mirror = k.apply("sub", THREADS - 1, thread)
    private, local, shared = k.load(held, 0), k.load(tile, mirror), k.load(data, mirror)
    k.copy(data, 0, held, 0, 2)
    k.barrier("global")
    k.store(zero, tile, thread)
    k.store(zero, data, thread)
    for row, value in enumerate([private, local, shared], 4):
        report(row, value)
    return k


def loops():
    k = Kernel("loops_0", I32)
    trips = k.dim("trips")

    def count(first):
        return k.loop(3, lambda _, total: [k.apply("add", total, 1)], first, unroll=3)[0]

    def also_reads_the_old_value(_, a, b):
        return [count(a), k.apply("add", a, b)]

    def branches(i, a, b):
        odd = k.apply("eq", k.apply("remainder", i, 2), 1)
        return k.branch(odd, lambda: [b, count(a)], lambda: [k.apply("add", a, i), b])

    start = count(0)
    results = [
        *k.loop(trips, lambda _, a, b: [b, k.apply("add", a, b)], 0, 1, unroll=2),
        *k.loop(trips, lambda _, a, b, c: [b, c, a], 1, 2, 3),
        *k.loop(trips, lambda _, a: [count(count(a))], 0),
        *k.loop(trips, also_reads_the_old_value, 0, 0),
        *k.loop(trips, lambda _, a, b: [b, count(a)], 0, 100),
        *k.loop(trips, branches, 0, 100),
        *k.loop(trips, lambda i, _: [count(i)], -1),
        *k.loop(start, lambda _, a: [k.apply("add", a, 1)], start),
        start,
    ]
    for position, value in enumerate(results):
        k.store(value, k.buffers[0], position)
    return k


def loops_in_python(trips):
    def loop(body, *carried):
        for i in range(trips):
            carried = body(i, *carried)
        return carried

    return [
        *loop(lambda _, a, b: (b, a + b), 0, 1),
        *loop(lambda _, a, b, c: (b, c, a), 1, 2, 3),
        6 * trips,
        *loop(lambda _, a, b: (a + 3, a + b), 0, 0),
        *loop(lambda _, a, b: (b, a + 3), 0, 100),
        *loop(lambda i, a, b: (b, a + 3) if i % 2 else (a + i, b), 0, 100),
        *loop(lambda i, _: (i + 3,), -1),
        6,
        3,
    ]


def failures():
    k = Kernel("failures_0", I32, threads=THREADS)
    value = k.cast(k.load(k.buffers[0], k.thread()), INDEX)
    k.fail_if(k.apply("lt", value, 0), "negative */\n#error \\")
    k.fail_if(k.apply("gt", value, k.dim("n")), "too large ??/")
    k.fail_if(k.apply("eq", value, 2), "negative */\n#error \\")
    k.branch(k.apply("eq", value, 0), lambda: (), lambda: k.store(7, k.buffers[0], k.thread()))
    return k


def hostile_names():
    """Every name is a buffer's, a dimension's, an array's, a counter's and a value's."""
    k = Kernel("names_0", *[F32] * len(HOSTILE), hints=HOSTILE)
    for name, buffer in zip(HOSTILE, k.buffers, strict=True):
        array = k.array("private", F32, 4, name)
        k.copy(buffer, k.apply("minimum", k.position(), 0), array, 0, 4)

        def step(i, total, array=array, name=name):
            x = named(k.apply("maximum", k.load(array, i), k.constant(-np.inf, F32)), name)
            return [k.apply("fma", x, k.cast(k.dim(name), F32), total)]

        k.store(*k.loop(4, step, k.constant(0, F32), hint=name), buffer, 0)
    k.fail_if(k.apply("lt", k.dim("status"), 0), "never")
    k.barrier()
    return k


@pytest.fixture(scope="module")
def program(platform):
    return Program(platform, [copies(), order(), loops(), failures(), hostile_names()])


def test_copies_of_every_width(program):
    rng = np.random.default_rng(0)
    inputs = [random_bits(dtype, THREADS * width, rng).copy() for dtype, width in ACCESSES]
    outputs = [np.zeros_like(each) for each in inputs]
    program.run("copies_0", *(each for pair in zip(inputs, outputs, strict=True) for each in pair))
    for access, source, target in zip(ACCESSES, inputs, outputs, strict=True):
        assert target.tobytes() == source[::-1].tobytes(), access


def test_loads_stay_before_what_overwrites_them(program):
    first, out = np.arange(THREADS, dtype=np.int32), np.zeros((7, THREADS), np.int32)
    program.run("order_0", first.copy(), out)
    expected = [first + 10 * row for row in range(5)] + [first[::-1] + 40] * 2
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("trips", [0, 1, 2, 7])
def test_loops_carry_their_values_together(trips, program):
    expected = loops_in_python(trips)
    out = np.zeros(len(expected), np.int32)
    program.run("loops_0", out, dims={"trips": trips})
    assert out.tolist() == expected


@pytest.mark.parametrize(
    ("values", "status"),
    [([0, 1, 3, 5], 0), ([0, -1, 0, 0], 1), ([0, 0, 2, 0], 1), ([0, 6, 0, 0], 2)],
)
def test_a_failure_sets_the_status_and_goes_on(values, status, program):
    assert program.printed.failures[:2] == ("negative */\n#error \\", "too large ??/")
    data = np.array(values, np.int32)
    assert program.run("failures_0", data, dims={"n": 5}) == status
    assert data.tolist() == [7 * (each != 0) for each in values]


@pytest.mark.slow
def test_any_name_will_do(program):
    arrays = [np.arange(4, dtype=np.float32) + position for position in range(len(HOSTILE))]
    dims = {name: position for position, name in enumerate(HOSTILE)}
    expected = [each.sum() * dims[name] for each, name in zip(arrays, HOSTILE, strict=True)]
    assert program.run("names_0", *arrays, dims=dims) == 0
    assert [each[0] for each in arrays] == expected

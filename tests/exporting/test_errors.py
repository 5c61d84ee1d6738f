"""What a library's functions refuse, and its arithmetic against the runtime's."""

import ctypes
import itertools
from dataclasses import replace

import numpy as np
import pytest

from fusec import FusecError
from fusec.exporting import export
from fusec.runtime.cpu import jit
from fusec.runtime.executable import Executable
from fusec.runtime.sizes import SizeError, Sizes
from tests.exporting.building import (
    ARGUMENT,
    DATA,
    FILE,
    MEMORY,
    REQUIREMENT,
    SIZE,
    WEIGHTS,
    Loaded,
    needs,
    net_inputs,
    pointers,
    words,
)
from tests.runtime import plans

pytestmark = [needs("cc"), pytest.mark.slow]


@pytest.fixture(scope="module")
def loaded(net):
    return Loaded(net)


def load(loaded, function, *arguments):
    model = ctypes.c_void_p(1)
    outcome = loaded(function, *arguments, ctypes.byref(model))
    assert bool(model) == (outcome[0] == 0)
    loaded.function("free")(model)
    return outcome


def flipped(data, *positions):
    changed = bytearray(data)
    for position in positions:
        changed[position] ^= 0x80
    return bytes(changed)


def test_bad_weights(net, loaded, tmp_path):
    good, path = net.weights.read_bytes(), tmp_path / "%s%n.weights"
    for contents, reason in [
        (b"", "is truncated"),
        (good[:20], "is truncated"),
        (good[:-1], "is truncated"),
        (good + b"\0", "is damaged"),
        (flipped(good, 64), "is damaged"),
        (flipped(good, -1), "is damaged"),
        (flipped(good, 71, 87), "is damaged"),
        (good[:64] + good[68:72] + good[64:68] + good[72:], "is damaged"),
        (flipped(good, 20), "was exported with another library"),
        (net.header.read_bytes(), "is not a file of exported weights"),
    ]:
        path.write_bytes(contents)
        assert load(loaded, "load", bytes(path), 1) == (WEIGHTS, f"cannot load {path}: it {reason}")
        outcome = load(loaded, "load_from_memory", contents, ctypes.c_size_t(len(contents)), 1)
        assert outcome == (WEIGHTS, f"cannot load the weights in memory: it {reason}")
    assert load(loaded, "load_from_memory", good, ctypes.c_size_t(len(good)), 1) == (0, "")


def test_files_that_cannot_be_read(loaded, tmp_path):
    for path, reason in (
        (tmp_path / "no", "No such file or directory"),
        (tmp_path, "Is a directory"),
    ):
        assert load(loaded, "load", bytes(path), 1) == (FILE, f"cannot read {path}: {reason}")
    status, message = load(loaded, "load", b"x" * 9000, 1)
    assert (status, message) == (FILE, "cannot read ".ljust(2047, "x"))


def test_weights_of_many_chunks_and_none(tmp_path):
    big = np.random.default_rng(0).integers(256, size=(3 << 20) + 5, dtype=np.uint8)
    b = plans.Builder()
    b.weight(np.zeros((0, 3), np.float32))
    b.weight(np.array(7, np.int16))
    b.launch("copy", len(big), b.weight(big), b.output("y", "u8", len(big)))
    loaded, y = Loaded(export(b.plan(), tmp_path)), np.zeros_like(big)
    assert loaded("run", loaded.model(), None, None, pointers([y])) == (0, "")
    assert y.tobytes() == big.tobytes()


def test_bad_arguments_of_loading(net, loaded):
    path = bytes(net.weights)
    for threads in (-1, 1025):
        message = f"threads must be from 0 to 1024, not {threads}"
        assert load(loaded, "load", path, threads) == (ARGUMENT, message)
    assert load(loaded, "load", None, 1) == (ARGUMENT, "path is NULL")
    assert load(loaded, "load_from_memory", None, None, 1) == (ARGUMENT, "weights is NULL")
    assert loaded("load", path, 1, None) == (ARGUMENT, "model is NULL")
    assert loaded.function("threads")(loaded.model(1024)) == 1024
    assert loaded.function("threads")(None) == 0


def test_bad_calls_leave_the_model_working(plan, loaded):
    model, dims, inputs = loaded.model(), [2, 3], net_inputs(2, 3)
    ids, scale, keep = inputs
    expected = Executable(plan)(*inputs)
    y, top = outputs = [np.zeros_like(each) for each in expected]

    def refusal(dims=dims, inputs=inputs, outputs=outputs, model=model):
        return loaded.run(model, dims, inputs, outputs)

    def pythons(*inputs):
        with pytest.raises(FusecError) as error:
            Executable(plan)(*inputs)
        return str(error.value)

    assert refusal(model=None) == (ARGUMENT, "model is NULL")
    assert loaded("run", model, None, None, None) == (ARGUMENT, "dims is NULL")
    assert loaded("run", model, words(dims), None, None) == (ARGUMENT, "input 'ids' is NULL")
    assert loaded("get_shapes", words(dims), None) == (ARGUMENT, "shapes is NULL")
    assert refusal(inputs=[ids, None, keep]) == (ARGUMENT, "input 'scale' is NULL")
    assert refusal(outputs=[y, None]) == (ARGUMENT, "output 'top' is NULL")
    last = y.reshape(-1)[-1:]
    assert refusal(outputs=[y, last]) == (ARGUMENT, "output 'top' overlaps output 'y'")
    assert refusal(inputs=[ids, last, keep]) == (ARGUMENT, "output 'y' overlaps input 'scale'")
    assert refusal(dims=[-2, 3]) == (SIZE, "'net' with batch=-2, seq=3 has a negative size")
    assert refusal(dims=[2**40, 2**40])[0] == SIZE
    assert refusal(dims=[2, 0]) == (REQUIREMENT, pythons(*net_inputs(2, 0)))
    assert refusal(inputs=[far := ids + 50, scale, keep]) == (DATA, pythons(far, scale, keep))

    both = np.zeros(y.nbytes + top.nbytes, np.uint8)  # neighbours do not overlap
    assert refusal(outputs=[both, both[y.nbytes :]]) == (0, "")
    assert both.tobytes() == b"".join(each.tobytes() for each in expected)


def test_a_workspace_that_is_too_large_and_codes_of_kernels(tmp_path):
    b = plans.Builder("n")
    b.launch("report", 1, b.input("code", "i32", 1))
    loaded = Loaded(export(b.plan(arena="n", failures=("100% wrong", "b")), tmp_path))
    model = loaded.model()

    def run(n, code):
        return loaded.run(model, [n], [np.int32([code])], [])

    assert run(64, 0) == (0, "")
    assert run(2**62, 0) == (MEMORY, f"out of memory: cannot allocate {2**62 + 2**60 + 64} bytes")
    assert [run(64, code) for code in (0, 1, 2)] == [(0, ""), (DATA, "100% wrong"), (DATA, "b")]
    assert run(64, -7) == (DATA, "a kernel failed with the code -7")


@pytest.mark.parametrize("kind", ["add", "mul", "div", "mod", "min", "max"])
def test_arithmetic_is_the_runtimes(kind, tmp_path):
    """Each operand is a difference of dimensions, less 0 or 1, which reaches all of 64 bits."""
    b = plans.Builder(*"abcdef")
    x, y = (("add", p, ("add", ("mul", q, -1), ("mul", r, -1))) for p, q, r in ("abc", "def"))
    result = (kind, x, y)
    b.output("above", "u8", ("max", result, 0))
    b.output("below", "u8", ("mul", ("add", ("min", result, -1), 1), -1))
    plan = b.plan()
    loaded, shapes = Loaded(export(plan, tmp_path)), np.zeros((2, 4), np.int64)
    edges = [0, 1, -1, 2, -2, 7, -7, 2**32, -(2**32), 2**63 - 1, -(2**63 - 1), -(2**63)]
    for operands in itertools.product(edges, repeat=2):
        dims = [n for v in operands for n in (max(v, 0), max(-v - 1, 0), int(v < 0))]
        outcome = loaded("get_shapes", words(dims), shapes.ctypes)
        try:
            sizes = Sizes(plan, dict(zip(plan.dims, dims, strict=True)))
            expected = [sizes.shape(each)[0] for each in plan.outputs]
        except SizeError as error:
            assert outcome == (SIZE, str(error))
        else:
            assert outcome == (0, "")
            assert shapes[:, 3].tolist() == expected


def test_shapes(tmp_path):
    b = plans.Builder("n", "m")
    b.input("x", "f64", "n", "m", 3)
    b.output("y", "bf16")
    b.output("z", "u8", ("add", "m", -2))
    loaded, shapes = Loaded(export(b.plan(), tmp_path)), np.zeros((3, 6), np.int64)
    assert loaded("get_shapes", words([4, 5]), shapes.ctypes) == (0, "")
    assert shapes.tolist() == [[60, 480, 3, 4, 5, 3], [1, 2, 0, 1, 1, 1], [3, 3, 1, 3, 1, 1]]
    message = "'test' with n=4, m=1 has a negative size"
    assert loaded("get_shapes", words([4, 1]), shapes.ctypes) == (SIZE, message)
    message = f"'test' with n=0, m={2**60} has a size that does not fit in 64 bits"
    assert loaded("get_shapes", words([0, 2**60]), shapes.ctypes) == (SIZE, message)


def test_a_kernel_may_call_libm_and_have_any_name(tmp_path):
    ir = """
    @calls = global i64 0
    declare double @cbrt(double)
    define void @"fusec_run"(ptr %buffers, ptr %dims, i64 %task, ptr %scratch, ptr %status) {
      %both = load [2 x ptr], ptr %buffers
      %from = extractvalue [2 x ptr] %both, 0
      %to = extractvalue [2 x ptr] %both, 1
      %x = load double, ptr %from
      %y = call double @cbrt(double %x)
      store double %y, ptr %to
      atomicrmw add ptr @calls, i64 1 monotonic
      ret void
    }"""
    b = plans.Builder()
    b.launch("fusec_run", 1, b.input("x", "f64"), b.output("y", "f64"))
    loaded = Loaded(export(replace(b.plan(), code=jit.assemble(ir, jit.host_triple())), tmp_path))
    y = np.zeros(())
    assert loaded.run(loaded.model(), [], [np.array(8.0)], [y]) == (0, "")
    assert y == 2

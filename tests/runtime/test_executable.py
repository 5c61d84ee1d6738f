import ctypes
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fusec import FusecError
from fusec.dtypes import DType
from fusec.runtime import dlpack, memory
from fusec.runtime.executable import Executable
from fusec.runtime.sizes import Sizes
from tests.runtime import plans
from tests.runtime.plans import BIAS, COLUMNS, rows

X, Z = rows(3), rows(3) * 2


@pytest.fixture(scope="module")
def single():
    return Executable(plans.add_bias())


@pytest.fixture(scope="module")
def double():
    return Executable(plans.two_by_two())


def misaligned(array):
    result = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), offset=1)
    result[...] = array
    return result


def read_only(array):
    result = array.copy()
    result.flags.writeable = False
    return result


class Foreign:
    """A tensor that offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def test_inputs_go_by_position_or_by_name(double):
    for p, q in (double(X, Z), double(X, z=Z), double(z=Z, x=X)):
        assert_array_equal(p, X + BIAS)
        assert_array_equal(q, Z + BIAS)
    outputs = double.run({"z": Z, "x": X})
    assert list(outputs) == ["p", "q"]
    assert_array_equal(outputs["q"], Z + BIAS)


def test_an_executable_describes_itself(single):
    (x,) = single.inputs
    assert (x.name, x.dtype, x.shape) == ("x", np.float32, ("n", COLUMNS))
    assert [kernel.name for kernel in single.kernels] == ["add_row"]
    assert repr(single) == "<Executable test(x: f32[n, 256]) -> (y: f32[n, 256]) for cpu>"


@pytest.mark.parametrize(
    "x",
    [
        pytest.param(np.asfortranarray(X), id="column-major"),
        pytest.param(rows(6)[::-2, ::-1], id="strided"),
        pytest.param(np.broadcast_to(np.float32(2), (4, COLUMNS)), id="broadcast"),
        pytest.param(misaligned(X), id="misaligned"),
        pytest.param(read_only(X), id="read-only"),
        pytest.param(X.astype(X.dtype.newbyteorder()), id="byte-swapped"),
        pytest.param(np.ma.masked_array(X), id="subclass"),
        pytest.param(rows(0), id="empty"),
    ],
)
def test_inputs_may_have_any_layout(single, x):
    before = x.copy()
    y = single(x)
    assert type(y) is np.ndarray
    assert_array_equal(y, before + BIAS, strict=True)
    assert_array_equal(x, before)


def test_dlpack_tensors_serve_as_inputs_and_outputs(single):
    y = np.zeros_like(X)
    single.run({"x": Foreign(np.asfortranarray(X))}, {"y": Foreign(y)})
    assert_array_equal(y, X + BIAS)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_dlpack_tensors_may_be_bfloat16(max_version):
    x = np.array([1.5, -3], DType.BF16.numpy)

    class BFloat:
        def __dlpack__(self, **_):
            capsule = x.view(np.uint16).__dlpack__(max_version=max_version)
            name = dlpack._capsule_name(capsule)
            tensor = dlpack._capsule_pointer(capsule, name) + (32 if max_version else 0)
            ctypes.c_uint8.from_address(tensor + 20).value = 4
            return capsule

    assert_array_equal(Executable(plans.identity("bf16", 2))(BFloat()), x, strict=True)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("f32", 1.5),
        ("f32", 2),
        ("f32", np.float32(3)),
        ("f32", -np.inf),
        ("f64", np.float64(0.1)),
        ("bf16", 0.25),
        ("u64", 2**64 - 1),
        ("i8", -128),
        ("bool", True),
    ],
)
def test_numbers_serve_as_scalar_inputs(dtype, value):
    y = Executable(plans.identity(dtype))(value)
    assert_array_equal(y, np.array(value, DType(dtype).numpy), strict=True)


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        ("i32", 1.5, "has type i32, and cannot take a Python float"),
        ("bool", 1, "has type bool, and cannot take a Python int"),
        ("u8", -1, "outside the range of u8"),
        ("i64", 2**63, "outside the range of i64"),
        ("f32", 10**400, "outside the range of f32"),
        ("f32", np.float64(1), "has type f64, but must have f32"),
    ],
    ids=range(6),
)
def test_numbers_that_do_not_fit_are_refused(dtype, value, message):
    with pytest.raises(FusecError, match=message):
        Executable(plans.identity(dtype))(value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f(), "missing input 'x', 'z'"),
        (lambda f: f(X, Z, X), "too many inputs: got 3, expected 2 (x, z)"),
        (lambda f: f(X, zz=Z), "no input named 'zz' (did you mean 'z'?); the inputs are: x, z"),
        (lambda f: f(X, x=X), "input 'x' is given both by position and by name"),
        (lambda f: f.run([X, Z]), "expected a dict of inputs by name, not list"),
        (lambda f: f.run(None), "expected a dict of inputs by name, not NoneType"),
        (lambda f: f.run(rows(2)), "expected a dict of inputs by name, not ndarray"),
        (lambda f: f(X, Z.tolist()), "input 'z' must be a NumPy array or a DLPack tensor"),
        (lambda f: f(X, Z.astype(float)), "input 'z' has type f64, but must have f32"),
        (lambda f: f(X, Z.astype(object)), "input 'z' has type object, but must have f32"),
        (lambda f: f(X, Foreign(Z.astype(str))), "cannot read input 'z' through DLPack"),
        (lambda f: f(X, Z[0]), "has shape [256], but must have [n, 256]: rank 2, not 1"),
        (lambda f: f(X, 1.0), "has shape [], but must have [n, 256]"),
        (lambda f: f(X, Z[:, :9]), "has shape [3, 9], but must have [n, 256], here [3, 256]"),
        (lambda f: f(X, Z[:2]), "'n' is 3 in axis 0 of input 'x', but 2 in axis 0 of input 'z'"),
        (lambda f: f.save("\ud800"), "must be a path"),
        (lambda f: f.to_device(X.astype(complex)), "type complex128 are not supported"),
    ],
)
def test_wrong_calls_say_what_is_wrong(double, call, message):
    with pytest.raises(FusecError) as raised:
        call(double)
    assert message in str(raised.value)


def test_out_is_written_and_returned(double):
    q = np.zeros_like(Z)
    outputs = double.run({"x": X, "z": Z}, out={"q": q})
    assert outputs["q"] is q
    assert_array_equal(q, Z + BIAS)
    assert_array_equal(outputs["p"], X + BIAS)


SHARED = rows(4)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ([X], "expected a dict of outputs by name"),
        ({"r": rows(3)}, "no output named 'r'"),
        ({"p": rows(2)}, "out['p'] is f32[2, 256], but must be f32[3, 256]"),
        ({"p": X.astype(np.int32)}, "out['p'] is i32[3, 256]"),
        ({"p": X.astype(X.dtype.newbyteorder())}, "but must be f32[3, 256]"),
        ({"p": rows(6)[::2]}, "must be contiguous"),
        ({"p": misaligned(X)}, "and aligned"),
        ({"p": read_only(X)}, "out['p'] is read-only"),
        ({"p": Z}, "out['p'] overlaps input 'z'"),
        ({"p": SHARED[:3], "q": SHARED[1:]}, "out['q'] overlaps out['p']"),
    ],
)
def test_unusable_out_is_refused(double, out, message):
    with pytest.raises(FusecError) as raised:
        double.run({"x": X, "z": Z[::-1]}, out)
    assert message in str(raised.value)


def test_data_stays_on_the_device(single):
    x = X.copy()
    on_device = single.to_device(x)
    x[...] = 0
    y = single(single(on_device))
    single.synchronize()
    assert (y.shape, y.dtype) == (X.shape, X.dtype)
    assert_array_equal(y.numpy(), X + 2 * BIAS)
    assert_array_equal(np.asarray(y), y.numpy())


def test_a_failure_raises_its_message_and_stops_the_call():
    b = plans.Builder()
    code, copy = b.input("code", "i32"), b.output("copy", "i32")
    b.launch("report", 5, code)
    b.launch("copy", 4, code, copy)
    executable = Executable(b.plan(failures=("first", "take: index out of range")))
    untouched = np.array(-1, np.int32)
    with pytest.raises(FusecError, match=r"^take: index out of range$"):
        executable.run({"code": 2}, {"copy": untouched})
    assert untouched == -1
    assert executable(0) == 0


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        (("div", ("add", "n", 2), 2), 4),
        (("add", ("div", -1, "n"), 1), 0),
        (("mod", -1, "n"), 6),
        (("add", ("div", "n", 0), ("mod", "n", 0)), 0),
        (("mul", ("min", "n", 3), ("max", "n", 3)), 21),
    ],
)
def test_formulas(formula, value):
    b = plans.Builder("n")
    size = b.size(formula)
    assert Sizes(b.plan(), {"n": 7})[size] == value


def test_derived_input_shapes_and_requirements_are_checked():
    b = plans.Builder("n")
    b.input("x", "u8", "n"), b.input("z", "u8", ("add", "n", -2))
    b.require(("add", "n", -2), "n must be at least 2")
    executable = Executable(b.plan())
    assert executable(np.zeros(3, np.uint8), np.zeros(1, np.uint8)) == ()
    with pytest.raises(FusecError, match=r"input 'z' has shape \[3\].*here \[1\]"):
        executable(np.zeros(3, np.uint8), np.zeros(3, np.uint8))
    with pytest.raises(FusecError, match=r"n must be at least 2 \(in 'test' with n=1\)"):
        executable(np.zeros(1, np.uint8), np.zeros(0, np.uint8))


@pytest.mark.parametrize(
    ("shape", "arena", "message"),
    [
        (("n", "n"), 0, "needs .* TiB of memory"),
        ((), ("mul", "n", "n"), "needs .* TiB of memory"),
        ((), ("mul", "n", ("mul", "n", "n")), "does not fit in 64 bits"),
        ((0, "n", "n", "n"), 0, "does not fit in 64 bits"),
        ((("add", ("mul", "n", -1), 1),), 0, "negative size"),
    ],
)
def test_absurd_sizes_are_refused(shape, arena, message):
    b = plans.Builder("n")
    b.input("x", "u8", "n", 0), b.output("y", "u8", *shape)
    with pytest.raises(FusecError, match=message):
        Executable(b.plan(arena))(np.zeros((2**30, 0), np.uint8))


def test_an_absurd_view_is_refused_before_it_is_copied():
    b = plans.Builder("n")
    b.input("x", "u8", "n")
    with pytest.raises(FusecError, match="a copy of input 'x' needs"):
        Executable(b.plan())(np.broadcast_to(np.uint8(0), 2**55))


def test_weights_are_copied_and_aligned():
    bias = misaligned(BIAS)
    executable = Executable(plans.add_bias(bias))
    bias[...] = 0
    assert_array_equal(executable(X), X + BIAS)
    assert [weight.ctypes.data % 64 for weight in executable._runner.plan.weights] == [0, 0]


def test_one_arena_is_reused_and_grows():
    executable = Executable(plans.mirrors(4))
    arenas = []
    for size in (100, 10, 100_000, 100):
        assert_array_equal(executable(np.arange(size)), np.arange(size) + 4)
        arenas += executable._runner._call_for((size,))._program.workspaces
    assert [arenas.index(arena) for arena in arenas] == [0, 0, 2, 2]


def test_a_large_output_is_recycled_only_once_every_view_is_gone():
    executable, x = Executable(plans.add_bias()), rows(1000)
    y = executable(x)
    place, view = y.ctypes.data, memoryview(y[5:].T[::2])
    assert place % 64 == 0
    del y
    other = executable(x + 1)
    assert other.ctypes.data != place
    assert_array_equal(view, (x + BIAS)[5:].T[::2])
    del view
    again = executable(x)
    assert (again.ctypes.data, again.flags.writeable) == (place, True)


def test_an_output_that_grows_keeps_its_pages():
    executable = Executable(plans.add_bias())
    assert len({executable(rows(count)).ctypes.data for count in range(100, 1000, 50)}) == 1


def test_a_small_output_does_not_hold_on_to_a_large_one():
    executable = Executable(plans.add_bias())
    assert executable(rows(1000)).ctypes.data != executable(rows(100)).ctypes.data


def test_few_dropped_outputs_are_kept():
    executable, x = Executable(plans.add_bias()), rows(1000)
    outputs = [executable(x) for _ in range(10)]
    blocks = [weakref.ref(y.base.base) for y in outputs]
    del outputs
    assert sum(block() is not None for block in blocks) == 2


def test_code_and_memory_go_with_the_executable_and_outputs_stay():
    executable, x = Executable(plans.add_bias()), rows(1000)
    y, dropped = executable(x), executable(x)
    program = executable._runner._call_for(x.shape)._program
    owned = [program.library, program.workspaces[0], program.plan.weights[0].base]
    references = [weakref.ref(each) for each in (*owned, dropped.base.base)]
    del executable, program, owned, dropped
    assert [reference() for reference in references] == [None] * 4
    assert_array_equal(y, x + BIAS)


def test_address_agrees_with_numpy():
    assert memory.address(X[1:, 3:]) == X[1:, 3:].ctypes.data

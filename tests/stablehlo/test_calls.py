"""The Python API on the target `stablehlo`."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import fusec
from fusec import FusecError
from fusec.runtime.gpu.stablehlo import XlaDevice
from fusec.runtime.pjrt import program
from tests.stablehlo.programs import TABLE, check_lookup, compiled, inputs, lookup

pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture(scope="module")
def exe():
    return lookup()


def on_device(exe, arrays):
    return {name: exe.to_device(array) for name, array in arrays.items()}


def test_xla_compiles_once_for_each_of_the_latest_sizes(monkeypatch):
    monkeypatch.setattr(program, "MOST_COMPILATIONS", 2)
    exe = lookup()
    with patch.object(XlaDevice, "compile", autospec=True, side_effect=XlaDevice.compile) as spy:
        for n, total in (3, 1), (0, 2), (3, 2), (5, 3), (3, 3), (0, 4):
            check_lookup(exe.run(inputs(n)), n)
            assert spy.call_count == total


@pytest.mark.slow
def test_a_forked_child_exits_cleanly(exe, tmp_path):
    exe.save(tmp_path / "g.fgx")
    script = """if True:
        import os, sys, fusec
        fusec.load(sys.argv[1]).synchronize()
        if os.fork():
            print(os.wait()[1])
    """
    command = sys.executable, "-W", "ignore", "-c", script, tmp_path / "g.fgx"
    assert subprocess.check_output(command, text=True, timeout=60) == "0\n"


def test_jax_keeps_its_own_settings(exe):
    import jax

    check_lookup(exe.run(inputs()))
    assert jax.device_put(np.arange(3)).dtype == np.int32


def test_outputs_belong_to_the_caller():
    exe = compiled('graph g(x: f32[5, 4]) { return x, weight("w") }', weights={"w": TABLE})
    x = -TABLE
    for output in exe(x):
        output[...] = 7
    assert_array_equal(x, -TABLE)
    assert_array_equal(exe(x), [-TABLE, TABLE])


def test_inputs_may_have_any_layout(exe):
    x, ids = inputs().values()
    check_lookup(exe.run({"x": np.asfortranarray(x), "ids": ids.astype(">i8")}))


@pytest.mark.parametrize("place", [lambda exe, x: x, on_device], ids=["host", "device"])
def test_bad_calls_are_refused_and_do_no_harm(exe, place):
    x, ids = inputs().values()
    for given, message in [
        ({"x": x, "ids": ids.astype(np.int32)}, "input 'ids' has type i32"),
        ({"x": x, "ids": ids[:2]}, "dimension 'n' is 3"),
        ({"x": x, "ids": ids + 2**32}, "take at .*:2:.*out of range"),
        ({"x": x, "ids": ids - 4}, "take at .*:2:.*out of range"),
    ]:
        with pytest.raises(FusecError, match=message):
            exe.run(place(exe, given))
    check_lookup(exe.run(place(exe, inputs())))


def test_the_first_of_two_failures_is_named():
    exe = compiled("""graph g(x: f32[4], i: u64[1], j: i8[1]) {
      return take(x, i), take_along_axis(x, j, axis=0)
    }""")
    for i, j, name in (2**64 - 1, 4, "take at"), (3, -5, "take_along_axis at"):
        with pytest.raises(FusecError, match=name):
            exe(TABLE[0], np.uint64([i]), np.int8([j]))


def test_device_arrays_are_copies_that_pass_between_executables(exe):
    given = inputs()
    x = exe.to_device(given["x"])
    outputs = exe.run({"x": x, "ids": given["ids"]})
    for array in given.values():
        array[...] = 0
    outputs["y"].numpy()[...] = 0
    exe.synchronize()
    assert outputs["y"].buffer.is_ready()
    check_lookup(outputs)

    source = fusec.parse("graph g(x: f32[3, 4]) { return -x }")
    cpu, xla = fusec.compile(source), fusec.compile(source, target="stablehlo")
    assert_array_equal(xla(cpu(xla(x))).numpy(), -inputs()["x"])


def test_out_takes_host_and_device_arrays(exe):
    for place in (lambda exe, x: x), on_device:
        out = place(exe, {"y": np.zeros((3, 4), np.float32), "large": np.zeros(3, np.int64)})
        outputs = exe.run(inputs(), out=out)
        assert all(outputs[name] is out[name] for name in out)
        check_lookup(out)

        given = place(exe, inputs())
        with pytest.raises(FusecError, match=r"out\['y'\] overlaps input 'x'"):
            exe.run(given, out={"y": given["x"]})
        with pytest.raises(FusecError, match=r"out\['y'\] is i64\[3\], but must be f32\[3, 4\]"):
            exe.run(given, out={"y": out["large"]})


def test_threads_share_an_executable():
    exe, sizes = lookup(), [3, 5] * 20
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: exe.run(on_device(exe, inputs(n))), sizes)
        for outputs, n in zip(results, sizes, strict=True):
            check_lookup(outputs, n)


def test_it_is_saved_and_pickled(exe, device, tmp_path):
    exe.save(tmp_path / "lookup.fgx")
    for copy in (
        fusec.load(tmp_path / "lookup.fgx", device=device.kind),
        pickle.loads(pickle.dumps(exe)),
    ):
        assert (copy.kernels, copy.operations) == (exe.kernels, exe.operations)
        check_lookup(copy.run(inputs(2)), 2)


def test_a_file_of_version_2_still_opens_and_runs():
    exe = fusec.load(Path(__file__).parents[1] / "runtime/artifacts/version2_stablehlo.fgx")
    x = inputs()["x"]
    y, picked = exe(x, np.array([2, 0, 1]))
    assert_array_equal(y, x * np.arange(4) + 1)
    assert_array_equal(picked, [20, 0, 10])
    with pytest.raises(FusecError, match="take"):
        exe(x, np.array([2, 0, 3]))


def test_a_call_that_cannot_fit_is_refused():
    exe = compiled("graph g(x: f32[n]) { return x[:, None] + x }")
    with pytest.raises(FusecError, match=r"n=4000000 needs .* of memory"):
        exe(np.zeros(4_000_000, np.float32))


@pytest.fixture
def register():
    kinds = []
    yield lambda kind: kinds.append(fusec.register(kind))
    for kind in kinds:
        fusec.unregister(kind.name)


def test_a_users_operation_is_refused_unless_it_declines(register):
    class Middle(fusec.FusedOperation):
        name = "test.middle"
        pattern = "fn middle(x) { return sort(x)[..., 1] }"
        declines = ()

        @classmethod
        def match(cls, segment):
            return None if segment.platform in cls.declines else cls()

        def run(self, context, fallback):
            context.outputs[0][...] = np.median(context.inputs[0], axis=-1)

    register(Middle)
    source = "graph g(x: f32[2, 3]) { return sort(x)[:, 1] }"
    with pytest.raises(FusecError, match=r"sort at .*'test\.middle' cannot run in StableHLO"):
        compiled(source)
    Middle.declines = ("stablehlo",)
    assert_array_equal(compiled(source)(np.float32([[3, 1, 2], [4, 6, 5]])), [2, 5])


def test_users_names_stay_text():
    name = 'w\n} ${0} "é'
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [name, 4]) for n in (name, "${1}"))
    node = helper.make_node("Add", [name, f"{name}\r"], ["${1}"], name=name)
    weight = numpy_helper.from_array(TABLE[1], f"{name}\r")
    model = helper.make_model(helper.make_graph([node], name, [x], [y], [weight]))
    exe = fusec.compile(model, target="stablehlo")
    assert_array_equal(exe(exe.to_device(TABLE)).numpy(), TABLE + TABLE[1])
    assert exe.kernels[0].code.isascii()

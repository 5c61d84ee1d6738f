"""The Metal driver over a mock of PyObjC, and the checks that stand in for Metal's compiler."""

import sys

import numpy as np
import pytest

import fusec
from fusec import FusecError
from fusec.runtime.executable import plan_of
from fusec.runtime.gpu import discovery, held_arguments, metal
from fusec.runtime.gpu.device import Grid, OutOfMemory, Unavailable
from tests.shims import metal as mock
from tests.shims import msl, require_emulator


@pytest.fixture
def framework(monkeypatch):
    require_emulator()
    made = mock.Framework()
    for name in "Metal", "objc":
        monkeypatch.setitem(sys.modules, name, made)
    monkeypatch.setattr(discovery, "_found", {})
    return made


def compiled(signature, body):
    return fusec.compile(fusec.parse(f"graph g({signature}) {{ return {body} }}"), "metal")


def softmax_text():
    return plan_of(compiled("x: f32[8, 1024]", "softmax(x)")).code.text


def run_softmax(text, threads=None):
    device = discovery.find_device("metal")
    ((symbol, interface),) = msl.interfaces(text).items()
    kernel, memory = device.kernel(device.build(text, False), symbol), device.allocate(32 << 10)
    device.write(memory, np.zeros(32 << 10, np.uint8))
    device.set_arguments([(kernel, 0, memory), (kernel, 1, result := device.allocate(32 << 10))])
    device.launch([Grid(kernel, 1, threads or interface.threads)])
    device.read(result, row := np.empty(4096, np.uint8))
    return row.view(np.float32)


def test_the_host_waits_for_the_kernels_that_use_a_buffer(framework):
    executable = compiled("x: f32[n]", "x + 1")
    x = executable.to_device(np.zeros(100, np.float32))
    for _ in range(5):
        x = executable(x)
    assert executable(np.ones(100, np.float32)).tolist() == [2] * 100
    assert x.numpy().tolist() == [5] * 100


def test_a_grid_past_the_limit_takes_several_launches(framework, monkeypatch):
    monkeypatch.setattr(held_arguments, "MOST_THREADS", 1024)
    x = np.arange(20_000, dtype=np.float32)
    np.testing.assert_array_equal(compiled("x: f32[n]", "x[::-1] + 1")(x), x[::-1] + 1)


def test_more_tensors_than_a_kernel_has_slots(framework):
    names = [f"x{number}" for number in range(40)]
    executable = compiled(", ".join(f"{x}: f32[3]" for x in names), " + ".join(names))
    assert executable(*np.ones((40, 3), np.float32)).tolist() == [40] * 3


@pytest.mark.parametrize("role", ["input", "dimension"])
def test_metals_own_words_are_names_like_any_other(framework, role):
    words = ["device", "constant", "thread", "threadgroup", "kernel", "half", "metal", "precise"]
    words += ["numbers", "first_task", "thread_index", "group_index", "as_type", "mem_flags"]
    pairs = [(x, "n") if role == "input" else (f"x{n}", x) for n, x in enumerate(words)]
    signature = ", ".join(f"{name}: f32[{size}]" for name, size in pairs)
    executable = compiled(signature, " + ".join(f"sqrt({name}[-1])" for name, _ in pairs))
    assert executable(*np.full((len(words), 2), 4, np.float32)) == 2 * len(words)


def test_f64_is_refused_by_its_operation(framework):
    with pytest.raises(FusecError, match=r"cast at <string>:1:38: .* f64"):
        compiled("x: f32[4]", "cast(exp(cast(x, f64)), f32)")


def test_failures_are_errors(framework):
    device, text = discovery.find_device("metal"), softmax_text()
    with pytest.raises(OutOfMemory, match="no room for"):
        device.allocate(1 << 40)
    with pytest.raises(FusecError, match="there is no kernel absent"):
        device.kernel(device.build(text, False), "absent")
    with pytest.raises(FusecError, match="a kernel has 1024 threads"):
        run_softmax(text, threads=1024)
    with pytest.raises(FusecError, match=r"Metal on emulated apple7 reports: .*stray access"):
        run_softmax(text.replace("= numbers[0]", "= numbers[0] + 8"))
    assert (run_softmax(text) == 2.0**-10).all()


def test_a_missing_barrier_shows(framework):
    barrier = "threadgroup_barrier(mem_flags::mem_threadgroup);"
    assert np.isnan(run_softmax(softmax_text().replace(barrier, ""))).any()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("device const float *from", "const float *from", "has no address space"),
        ("device const float *from", "threadgroup const float *from", "clang refuses"),
        ("thread float *to", "device float *to", "clang refuses"),
        ("const ulong first_task", "const double first_task", "Metal has no `double`"),
        ("exp_f32(x_", "erf(x_", "clang refuses"),
        ("[[buffer(2)]]", "[[buffer(31)]]", "more than 31 buffers"),
    ],
)
def test_what_metal_would_refuse_is_refused(framework, old, new, message):
    with pytest.raises(FusecError, match=f"(?s)Metal cannot build.*{message}"):
        discovery.find_device("metal").build(softmax_text().replace(old, new), wide=False)


def test_the_text_turns_fast_maths_off_for_other_hosts_too(framework):
    """The mock refuses a build whose options leave it on."""
    opening = softmax_text().partition("#include")[0].splitlines()
    assert {"#pragma METAL fp math_mode(safe)", "#pragma METAL fp contract(off)"} <= {*opening}


def test_each_missing_part_gives_its_command(framework, monkeypatch):
    framework.devices = []
    with pytest.raises(Unavailable, match=r"no GPU.*system_profiler"):
        metal.devices()
    monkeypatch.delattr(mock.Options, "setMathMode_")
    with pytest.raises(Unavailable, match=r"macOS 15.*softwareupdate"):
        metal.devices()
    monkeypatch.setitem(sys.modules, "Metal", None)
    with pytest.raises(Unavailable, match=r"pip install 'fusec\[metal\]'"):
        metal.devices()

"""The HIP driver over a mock of hip-python, and that mock against the real bindings."""

import gc
import sys

import numpy as np
import pytest

import fusec
from fusec import FusecError
from fusec.runtime.gpu import discovery, held_arguments, hip, hiprtc
from fusec.runtime.gpu.device import OutOfMemory, Unavailable
from tests.shims import hip as mock
from tests.shims import require_emulator, rocm

MODEL = "graph g(x: f32[n], i: i32[m]) { return cumsum(x, 0) * 2, take(x, i) }"


@pytest.fixture
def bindings(monkeypatch, tmp_path):
    """Of a machine with two GPUs."""
    require_emulator()
    monkeypatch.setitem(sys.modules, "hip", made := mock.Bindings(devices=2))
    monkeypatch.setattr(discovery, "_found", {})
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path))
    return made


def check(executable, length=3000):
    x, i = np.arange(length, dtype=np.float32) % 5, np.arange(length, dtype=np.int32)[::-1]
    totals, taken = executable(x, i)
    np.testing.assert_array_equal(totals, 2 * np.cumsum(x))
    np.testing.assert_array_equal(taken, x[::-1])


def compiled(**options):
    return fusec.compile(fusec.parse(MODEL), "hip", **options)


def test_devices_are_described(bindings):
    _, second = discovery.devices("hip")
    assert str(second) == "emulated gfx90a (gpu, HIP 6.3.42134)"
    assert (second.limits.arch, second.limits.local_bytes) == ("gfx90a", 64 << 10)


def test_work_goes_to_the_chosen_device_and_the_current_one_stays(bindings, monkeypatch):
    runtime, seen = bindings.hip, set()
    for name in "hipMalloc", "hipModuleLoadData", "hipModuleLaunchKernel", "hipMemcpyDtoH":
        function = getattr(runtime, name)
        monkeypatch.setattr(
            runtime, name, lambda *x, f=function: seen.add(runtime.current) or f(*x)
        )
    check(compiled(device=1))
    assert (seen, runtime.current) == ({1}, 0)


def test_everything_is_released(bindings):
    check(executable := compiled())
    assert bindings.hip.allocations and bindings.hip.modules
    del executable
    gc.collect()
    assert not (bindings.hip.allocations or bindings.hip.modules or bindings.hiprtc.programs)


def test_a_binary_comes_from_the_cache(bindings, monkeypatch):
    check(compiled())
    monkeypatch.setattr(bindings.hiprtc, "hiprtcCreateProgram", None)
    check(compiled())


def test_a_grid_past_the_limit_takes_several_launches(bindings, monkeypatch):
    launch, sizes = bindings.hip.hipModuleLaunchKernel, []
    monkeypatch.setattr(held_arguments, "MOST_THREADS", 1024)
    monkeypatch.setattr(
        bindings.hip, "hipModuleLaunchKernel", lambda *x: sizes.append(x[1] * x[4]) or launch(*x)
    )
    check(compiled(), 20_000)
    assert max(sizes) <= 1024 < sum(sizes) / 4


def test_failures_are_errors(bindings):
    device = discovery.find_device("hip")
    with pytest.raises(OutOfMemory, match="emulated gfx90a is out of memory"):
        device.allocate(1 << 40)
    with pytest.raises(FusecError, match=r"(?s)hiprtc cannot build.*gfx90a:xnack-.*nonsense"):
        device.build("nonsense x;", wide=False)
    with pytest.raises(FusecError, match="hipErrorNotFound in hipModuleGetFunction"):
        device.kernel(device.build("int x;", wide=False), "absent")
    assert not bindings.hiprtc.programs


def test_each_missing_part_gives_its_command(bindings, monkeypatch):
    def no_library():
        raise RuntimeError("failed to dlopen 'b'libamdhip64.so'': b'no such file'")

    bindings.hip.devices = 0
    with pytest.raises(Unavailable, match=r"hipErrorNoDevice.*amdgpu-install --usecase=dkms,hip"):
        hip.devices()
    bindings.hip.hipGetDeviceCount = no_library
    with pytest.raises(Unavailable, match=r"libamdhip64.so: no such file.*conda install"):
        hip.devices()
    monkeypatch.setitem(sys.modules, "hip", None)
    with pytest.raises(Unavailable, match=r"pip install 'fusec\[hip\]'"):
        hip.devices()


def test_the_real_bindings_take_the_calls_that_the_mock_does(bindings):
    calls = {}

    class Recorder:
        def __getattr__(self, name):
            def recorded(*arguments):
                results = getattr(runtime, name)(*arguments)
                calls[name] = arguments, len(results)
                return results

            return recorded

    runtime, bindings.hip = bindings.hip, Recorder()
    check(compiled())
    gc.collect()
    assert set(calls) == {name for name in vars(mock.Runtime) if name.startswith("hip")}
    lengths = rocm.call(rocm.replay, {name: arguments for name, (arguments, _) in calls.items()})
    assert lengths == {name: length for name, (_, length) in calls.items()}
    assert set(vars(runtime.hipGetDeviceProperties(0)[1])) <= rocm.call(rocm.device_properties)


def test_hiprtc_reports_a_bad_text():
    with pytest.raises(FusecError, match=r"(?s)gfx90a \(HIPRTC_ERROR_COMPILATION.*'nonsense'"):
        rocm.call(hiprtc.compile, "nonsense x;", hiprtc.options("gfx90a", wide=False))

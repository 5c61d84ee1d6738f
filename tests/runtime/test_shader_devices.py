"""Calls on Vulkan's and WebGPU's devices, where buffers are bound and launches are gathered."""

import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusec
from fusec import FusecError
from fusec.runtime.executable import Executable, plan_of
from fusec.runtime.gpu import bound, glslang, program, webgpu
from fusec.runtime.gpu.arrays import Allocation
from fusec.runtime.gpu.device import Unavailable
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.gpu.vulkan import adapters, queue
from tests.e2e.shaders import SHADER_TARGETS, device_of

pytestmark = pytest.mark.sampled(every=5)

on_each = pytest.mark.parametrize("target", SHADER_TARGETS)
NEXT = "graph g(x: i32[n]) { return x + 1 }"
CHAIN = """graph g(x: i32[n]) {
  for i in 0..6 { x = x[::-1] + 1 }
  return x
}"""


@cache
def compiled(source, target, opt_level=2):
    return fusec.compile(fusec.parse(source), target, opt_level=opt_level)


def count(size):
    return np.arange(size, dtype=np.int32)


@pytest.mark.parametrize("groups", [1, 65535, 65536, 131071, 2**31 - 1])
def test_a_grid_is_folded_with_little_to_spare(groups):
    columns, rows = bound.folded(groups)
    assert max(columns, rows) <= bound.LONGEST_ROW
    assert 0 <= columns * rows - groups < rows


@pytest.mark.slow
@on_each
def test_more_tasks_than_a_row_of_the_grid_has(target):
    """Its tensors are also all but the largest that WebGPU binds."""
    executable = compiled("graph g(x: u8[n]) { return x[::-1] + 1 }", target)
    x = np.resize(np.arange(251, dtype=np.uint8), (128 << 20) - 3)
    with patch.object(bound, "folded", wraps=bound.folded) as folded:
        assert np.array_equal(executable(x), x[::-1] + 1)
    assert folded.call_args.args[0] > bound.LONGEST_ROW


@on_each
@pytest.mark.parametrize("size", [1, 2, 3, 5, queue._STAGING_BYTES + 3])
def test_any_number_of_bytes_goes_there_and_back(target, size):
    x = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
    assert_array_equal(compiled(NEXT, target).to_device(x).numpy(), x)


@on_each
def test_the_arena_serves_sizes_in_any_order(target):
    executable = compiled(CHAIN, target, opt_level=0)
    assert len(executable.kernels) >= 6
    for size in (5, 1, 0, 5, 3001, 17, 5, 3001, 3100):
        assert_array_equal(executable(count(size)), count(size) + 6)


@pytest.mark.slow
@on_each
def test_sizes_that_alternate_allocate_nothing(target):
    source = "graph g(a: i32[n], b: i32[m]) { return (a + 1)[:, None] + (b + 1) }"
    executable = compiled(source, target, opt_level=0)

    def alternate():
        for n, m in (4000, 1), (60, 60), (0, 7):
            assert_array_equal(executable(count(n), count(m)), count(n)[:, None] + count(m) + 2)

    alternate()
    with patch.object(program, "Allocation", wraps=program.Allocation) as allocation:
        alternate()
    assert not allocation.called


@on_each
def test_an_arena_is_freed_before_a_larger_one_is_made(target):
    executable = Executable(plan_of(compiled(CHAIN, target, opt_level=0)))
    memory, alive = [], []

    def allocate(*arguments):
        alive.append(sum(each() is not None for each in memory))
        memory.append(weakref.ref((made := Allocation(*arguments)).handle))
        return made

    with patch.object(program, "Allocation", allocate):
        for size in 5, 5000:
            assert_array_equal(executable(count(size)), count(size) + 6)
    assert alive.count(0) == 2


@on_each
def test_launches_in_a_burst_share_a_submission_and_keep_their_order(target):
    executable, device = compiled(NEXT, target), find_device(target)
    results = [executable(executable.to_device(count(100)))]
    executable.synchronize()
    with (
        patch.object(bound, "_BURST_SECONDS", 1e6),
        patch.object(device, "_submit", wraps=device._submit) as submit,
    ):
        for _ in range(20):
            results.append(executable(results[-1]))
        assert submit.call_count == 1
        # Its input's memory is recycled, and must not be written before the burst has read it.
        results.append(executable(results.pop()))
        assert_array_equal(executable(count(100) * 0), np.ones(100))
    for added, result in zip([*range(1, 21), 22], results, strict=True):
        assert_array_equal(result.numpy(), count(100) + added)


@on_each
def test_threads_share_a_device(target):
    executables = compiled(NEXT, target), compiled(CHAIN, target, opt_level=0)

    def call(number):
        x = count(number * 7)
        assert_array_equal(executables[number % 2](x), x + (1, 6)[number % 2])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(60)))


@on_each
def test_a_failure_raises_its_message_and_leaves_no_trace(target):
    executable = compiled("graph g(t: f32[4], i: i64[2]) { return take(t, i, axis=0) }", target)
    table = np.float32([5, 6, 7, 8])
    for index in (4, 2**32 + 1):
        with pytest.raises(FusecError, match=r"take.*extent 4"):
            executable(table, np.int64([0, index]))
        assert_array_equal(executable(table, np.int64([-1, 1])), [8, 6])


@on_each
def test_memory_goes_with_the_executable_and_outputs_outlive_it(target):
    executable = Executable(plan_of(compiled(NEXT, target)))
    x = executable.to_device(count(9))
    memory, y = weakref.ref(x.allocation.handle), executable(x)
    del executable, x
    gc.collect()
    assert_array_equal(y.numpy(), count(9) + 1)
    assert memory() is None


@on_each
def test_a_plan_survives_whole(target, tmp_path):
    compiled(CHAIN, target, opt_level=0).save(tmp_path / "g.fgx")
    assert_array_equal(fusec.load(tmp_path / "g.fgx")(count(9)), count(9) + 6)


@on_each
def test_a_plan_with_more_buffers_than_the_device_binds_is_refused(target):
    plan, device = plan_of(compiled(NEXT, target)), find_device(target)
    with (
        patch.object(device, "limits", replace(device.limits, bindings=1)),
        pytest.raises(FusecError, match=r"has 2 buffers, .* allows 1; compile it again"),
    ):
        Executable(plan, None, device)


@on_each
def test_wide_indices_are_refused(target):
    with pytest.raises(FusecError, match=r"passes 2\^31"):
        find_device(target).build("", wide=True)


@on_each
def test_a_text_that_does_not_compile_is_reported(target):
    plan = plan_of(compiled(NEXT, target))
    broken = replace(plan.code, text=plan.code.text.replace("return;", "return unheard_of;"))
    with pytest.raises(FusecError, match="unheard_of"):
        Executable(replace(plan, code=broken))(count(3))


@on_each
def test_names_that_a_language_refuses(target):
    long = "x" * 1100
    source = f"graph g({long}: i32[length], {long}y: i32[1]) {{ return {long} + {long}y * length }}"
    assert_array_equal(compiled(source, target)(count(3), count(1) + 1), count(3) + 3)


def test_too_many_dimensions_for_vulkan_are_refused():
    device, plan = device_of("vulkan"), plan_of(compiled(NEXT, "vulkan"))
    with (
        patch.object(device, "limits", replace(device.limits, parameter_bytes=0)),
        pytest.raises(FusecError, match="allows 0; fix some named dimensions"),
    ):
        Executable(plan, None, device)


def test_vulkan_is_given_no_freed_memory(tmp_path):
    """With these settings, glibc overwrites all that is freed."""
    device_of("vulkan")
    compiled(NEXT, "vulkan").save(tmp_path / "g.fgx")
    script = "import sys, fusec, numpy; print(fusec.load(sys.argv[1])(numpy.int32([4, 6])))"
    tunables = "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"
    environment = os.environ | {"GLIBC_TUNABLES": tunables, "PYTHONMALLOC": "malloc"}
    command = sys.executable, "-c", script, tmp_path / "g.fgx"
    assert subprocess.check_output(command, env=environment, text=True) == "[5 7]\n"


def test_vulkan_says_when_it_is_out_of_memory():
    device, vk = device_of("vulkan"), adapters.binding()
    with (
        patch.object(vk, "vkAllocateMemory", side_effect=vk.VkErrorOutOfDeviceMemory),
        pytest.raises(FusecError, match="is out of memory; use smaller sizes"),
    ):
        device.allocate(16)


def test_spirv_is_cached(tmp_path, monkeypatch):
    device_of("vulkan")
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path))
    text = plan_of(compiled(NEXT, "vulkan")).code.text
    with patch.object(glslang, "_compile", wraps=glslang._compile) as compile:
        assert glslang.modules(text) == glslang.modules(text)
        assert glslang.modules(text) != glslang.modules(text, ["FUSEC_KEEP_NAN"])
    assert compile.call_count == 2


@pytest.mark.parametrize(
    ("package", "find", "remedy"),
    [
        ("wgpu", webgpu.devices, "fusec[webgpu]"),
        ("vulkan", adapters.binding.__wrapped__, "fusec[vulkan]"),
    ],
)
def test_a_missing_package_gives_the_command(package, find, remedy, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(Unavailable) as raised:
        find()
    assert f"pip install '{remedy}'" in str(raised.value)


def test_wgpu_leaves_out_opengl_whose_drivers_crash_a_forked_child():
    found = device_of("webgpu")._wgpu.gpu.enumerate_adapters_sync()
    assert found and not any("OpenGL" in each.info["backend_type"] for each in found)

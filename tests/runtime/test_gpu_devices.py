"""Choosing a device, its limits, and what is said where something is missing."""

import subprocess
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyopencl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fusec
from fusec import FusecError
from fusec.runtime import artifact
from fusec.runtime.executable import Executable
from fusec.runtime.gpu import discovery, opencl
from fusec.runtime.gpu.arena import Region, lay_out
from fusec.runtime.gpu.discovery import find_device
from tests.fuzzing import seeded
from tests.runtime import gpu_plans
from tests.runtime.gpu_plans import twin, with_code, with_launches
from tests.runtime.plans import BIAS, rows

SOURCE = "graph g(x: f32[n]) { return x + 1 }"


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)


def driver_error(code):
    return pyopencl.Error(pyopencl._cl._ErrorRecord("clSomething", code, ""))


@pytest.fixture
def path(tmp_path):
    artifact.write(gpu_plans.add_bias(), tmp_path / "model.fgx")
    return tmp_path / "model.fgx"


@pytest.fixture
def unexplored(monkeypatch):
    monkeypatch.setattr(discovery, "_found", {})


@pytest.mark.usefixtures("unexplored")
def test_devices_are_chosen_by_number_kind_or_name(monkeypatch):
    cpu = SimpleNamespace(name="pthread-EPYC", kind="cpu", driver="Portable Computing Language")
    first = SimpleNamespace(name="NVIDIA H100", kind="gpu", driver="NVIDIA CUDA")
    second = SimpleNamespace(name="NVIDIA RTX 4090", kind="gpu", driver="NVIDIA CUDA")
    monkeypatch.setattr(opencl, "devices", lambda: [cpu, first, second])
    for device, names in [
        (first, [None, 0, "0", "GPU", "nvidia", "h100"]),
        (second, [np.int64(1), "rtx", "4090"]),
        (cpu, [2, "cpu", "portable"]),
    ]:
        assert all(find_device("opencl", name) is device for name in names)
    for name in (3, -1, 100, "", "radeon", "accelerator"):
        with pytest.raises(FusecError, match=r"there is no device .*its devices are:\n  0: .*H100"):
            find_device("opencl", name)
    for name in (True, 0.0, [0]):
        with pytest.raises(FusecError, match="device must be a number or a name"):
            find_device("opencl", name)


def test_an_unknown_device_is_refused_at_once(path):
    with pytest.raises(FusecError, match="there is no device 'abacus' for opencl"):
        fusec.load(path, device="abacus")
    with pytest.raises(FusecError, match="there is no device 99 for opencl"):
        fusec.compile(fusec.parse(SOURCE), "opencl", arch="sm_90", device=99)


@pytest.mark.usefixtures("unexplored")
@pytest.mark.parametrize(
    ("platforms", "message"),
    [
        ({"side_effect": driver_error(-1001)}, "no OpenCL driver is installed; .*pocl"),
        (
            {"return_value": [SimpleNamespace(name="Acme", get_devices=list)]},
            r"no OpenCL driver here \(Acme\) has a device",
        ),
    ],
)
def test_without_a_device_a_file_opens_but_nothing_runs(path, platforms, message):
    with patch.object(pyopencl._cl, "get_platforms", **platforms):
        executable = fusec.load(path)
        executable.save(path)
        with pytest.raises(FusecError, match=message):
            executable(rows(1))
        with pytest.raises(FusecError, match=message):
            fusec.compile(fusec.parse(SOURCE), "opencl")


@pytest.mark.parametrize(
    ("plan", "limits", "message"),
    [
        (lambda p: with_code(p, uses_f64=True), {"has_f64": False}, "computes in f64, which"),
        (lambda p: p, {"group_threads": 64}, "work-groups of 256 threads, and .* allows 64"),
        (
            lambda p: with_launches(p, local_bytes=48 << 10),
            {"local_bytes": 32 << 10},
            "needs 48 KiB of local memory, and .* allows 32 KiB; compile it again",
        ),
        (lambda p: p, {"parameter_bytes": 16}, "has 3 parameters, and .* allows 2"),
        (lambda p: p, {"memory_bytes": 1000}, "weights .* 1 KiB of memory, and .* has 1000 B"),
        (lambda p: p, {"memory_bytes": 8 << 10}, "'test' with n=4 needs 9 KiB of memory"),
        (lambda p: p, {"buffer_bytes": 2 << 10}, "needs 4 KiB of memory in one piece"),
        (
            lambda p: with_code(p, text="kernel void add_row() { undeclared_name; }"),
            {},
            r"(?s)cannot build the kernels.*undeclared_name",
        ),
    ],
)
def test_what_a_device_cannot_do_is_refused(plan, limits, message):
    with pytest.raises(FusecError, match=message):
        Executable(plan(gpu_plans.add_bias()), device=twin(**limits))(rows(4))


def test_a_lazy_allocation_may_fail_and_a_later_call_succeed():
    executable, x = Executable(gpu_plans.mirrors(4)), np.arange(10)
    error = driver_error(pyopencl.status_code.MEM_OBJECT_ALLOCATION_FAILURE)
    with (
        patch.object(pyopencl._cl, "enqueue_nd_range_kernel", side_effect=error),
        pytest.raises(FusecError, match=r"is out of memory .*; use smaller sizes"),
    ):
        executable(x)
    assert_array_equal(executable(x), x + 4)


@seeded(100)
@given(
    st.sets(st.builds(Region, st.integers(0, 40).map(lambda n: 64 * n), st.integers(1, 1000))),
    st.sampled_from([16, 128, 512, 4096]),
    st.sampled_from([1000, 2500, 10**9]),
    st.sampled_from([None, 8]),
)
def test_a_layout_keeps_apart_what_the_plan_does(regions, alignment, largest, bindings):
    limits = replace(find_device("opencl").limits, alignment=alignment, buffer_bytes=largest)
    layout = lay_out(regions, replace(limits, bindings=bindings))
    for region in regions:
        bank, start = layout.places[region]
        assert start % alignment == 0 and start + region.size <= layout.banks[bank] <= largest
        assert not (bindings and start)
    for low, high in combinations(sorted(regions), 2):
        (bank, start), (high_bank, high_start) = layout.places[low], layout.places[high]
        if low.offset + low.size <= high.offset and bank == high_bank:
            assert start + low.size <= high_start


def test_bound_regions_share_buffers_as_they_share_the_arena():
    limits = replace(find_device("opencl").limits, bindings=8)
    regions = [Region(0, 512), Region(512, 256), Region(0, 128), Region(128, 128), Region(512, 64)]
    assert lay_out(regions, limits).banks == [512, 256, 128]


def test_binaries_are_cached_and_a_damaged_one_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path))
    device = twin()
    device.caches_binaries = True

    def builds_from_source():
        with patch.object(device, "binary", wraps=device.binary) as binary:
            executable = Executable(gpu_plans.add_bias(), device=device)
            assert_array_equal(executable(rows(2)), rows(2) + BIAS)
        return binary.called

    assert builds_from_source() and not builds_from_source()
    (entry,) = (tmp_path / "opencl").iterdir()
    for damage in (lambda b: b[: len(b) // 2], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]):
        entry.write_bytes(damage(entry.read_bytes()))
        assert builds_from_source() and not builds_from_source()
    device.driver += " updated"
    assert builds_from_source()
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(entry))  # a file, where a folder is needed
    assert builds_from_source() and builds_from_source()


def test_a_process_runs_quietly_with_no_compiler_and_refuses_in_a_forked_child(path):
    fusec.load(path)(rows(1))  # skips the test if no kernel can run here
    script = """if True:
        import os, sys, warnings, numpy as np, fusec
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        executable = fusec.load(sys.argv[1])
        y = executable(executable.to_device(np.ones((1, 256), np.float32)))
        executable.synchronize()
        assert not {"xdsl", "lark", "llvmlite"} & set(sys.modules)
        assert "PYOPENCL_NO_CACHE" not in os.environ
        if os.fork() == 0:
            load = lambda: fusec.load(sys.argv[1], device=0)
            for action in (y.numpy, lambda: executable(y), load):
                try:
                    action()
                except fusec.FusecError as error:
                    print(error, flush=True)
            os._exit(0)
        os.wait()
        print(y.numpy()[0, 2])
    """
    result = python(script, path)
    assert result.stdout.count("'spawn'") == 3 and result.stdout.endswith("3.0\n")
    assert not result.stderr


@pytest.mark.parametrize("target", ["cuda"])
def test_the_stored_file_with_tensor_maps_still_opens_and_runs(target):
    executable = fusec.load(Path(__file__).with_name("artifacts") / "version2_cuda.fgx")
    assert {kernel.platform for kernel in executable.kernels} == {target}
    assert any(each.maps for each in executable.operations)
    if discovery.find_device(target).limits.arch != "sm_90a":
        pytest.skip("its kernels need sm_90a")
    random = np.random.default_rng(0)
    x, w = (random.integers(-3, 4, (rows, 64)).astype(np.float16) for rows in (150, 64))
    assert_array_equal(executable(x, w), np.maximum(x @ w, 0))


def test_the_stored_file_still_opens_and_runs():
    executable = fusec.load(Path(__file__).with_name("artifacts") / "version1_opencl.fgx")
    assert {kernel.platform for kernel in executable.kernels} == {"opencl"}
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    y, picked = executable(x, np.array([2, 0, 1]))
    assert_array_equal(y, x * np.arange(4) + 1)
    assert_array_equal(picked, [20, 0, 10])
    with pytest.raises(FusecError, match="take"):
        executable(x, np.array([2, 0, 3]))

"""What the CUDA runtime asks of its driver and of NVRTC, and what it says when they refuse."""

import gc
import subprocess
import sys
from contextlib import nullcontext
from itertools import combinations, pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

pytest.importorskip("cuda.bindings")

import fusec
from fusec import FusecError
from fusec.runtime import artifact
from fusec.runtime.executable import Executable, plan_of
from fusec.runtime.gpu import opencl
from fusec.runtime.gpu.cuda import nvrtc
from fusec.runtime.gpu.dependencies import Accesses, overlapping, predecessors
from fusec.runtime.gpu.device import MapLayout, OutOfMemory, Unavailable
from fusec.runtime.gpu.discovery import find_device
from tests.fuzzing import seeded
from tests.runtime import cuda_plans, gpu_plans
from tests.runtime.cuda_plans import TEXT, diamond, from_diamond
from tests.runtime.gpu_plans import with_code, with_launches
from tests.runtime.mock_cuda import mocked

FULL, PROGRAMMATIC = (0, 0, 0), (1, 0, 1)
DIAMOND = [(0, 2), (1, 2), (2, 3), (3, 4)]


@pytest.fixture
def driver():
    with mocked() as mock:
        yield mock


@pytest.mark.parametrize(("capability", "arch"), [((8, 6), "sm_86"), ((9, 0), "sm_90a")])
def test_listing_devices_opens_no_context(capability, arch):
    with mocked(capability=capability, gpus=2) as driver:
        device = find_device("cuda", 1)
    assert str(device) == "Mock GPU (gpu, CUDA 13.0)"
    assert (device.limits.arch, device.limits.local_bytes) == (arch, 227 << 10)
    assert not driver.made("cuDevicePrimaryCtxRetain")


@pytest.mark.parametrize(
    ("machine", "failures", "message"),
    [
        ({"gpus": 0}, {}, "finds no GPU"),
        ({}, {"cuInit": "NO_DEVICE"}, "finds no GPU"),
        ({}, {"cuInit": "SYSTEM_DRIVER_MISMATCH"}, "does not start .*MISMATCH"),
        ({"version": 12040}, {}, r"for CUDA 12\.4, which is too old; .* 580"),
    ],
)
def test_a_driver_that_cannot_serve_is_explained(machine, failures, message):
    with mocked(**machine) as driver, pytest.raises(Unavailable, match=message):
        driver.failures = failures
        find_device("cuda")


def test_a_missing_package_is_named():
    script = """if True:
        import sys; sys.modules["cuda"] = None
        from fusec.runtime.gpu.discovery import find_device
        find_device("cuda")
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "install it: pip install 'fusec[cuda]'" in result.stderr.splitlines()[-1]


@pytest.mark.slow
def test_every_call_to_the_driver_is_checked(driver):
    def work():
        executable = Executable(diamond())
        for n in (3, 4):
            executable(np.arange(n))
        Executable(cuda_plans.describing(local_bytes=1 << 16))(np.empty((1, 0), np.uint8))
        Executable(cuda_plans.first_box())(np.zeros((1, 20), np.float32))
        Executable(cuda_plans.reporting())(0, 0)
        executable.synchronize()

    find_device("cuda").allocate(1)
    driver.calls.clear()
    work()
    releases = ("Destroy", "Free", "FreeHost", "Unload", "CtxSynchronize", "PopCurrent")
    for name in {name for name, _ in driver.calls if not name.endswith(releases)}:
        find_device("cuda")._encode.cache_clear()
        driver.failures = {name: "ILLEGAL_ADDRESS"}
        with pytest.raises(FusecError, match=f"ILLEGAL_ADDRESS in {name}; a kernel faulted"):
            work()
        assert driver.depth == 0


@pytest.mark.parametrize("name", ["cuMemAlloc", "cuGraphExecKernelNodeSetParams", "cuGraphLaunch"])
def test_a_call_after_a_failure_succeeds(driver, name):
    executable = Executable(diamond())
    executable(np.arange(3))
    driver.failures = {name: "OUT_OF_MEMORY"}
    with pytest.raises(OutOfMemory, match="Mock GPU is out of memory"):
        executable(np.arange(500))
    driver.failures = {}
    assert_array_equal(executable(np.arange(500)), from_diamond(np.arange(500)))


def test_a_call_waits_only_for_the_launches_that_can_fail(driver):
    executable = Executable(cuda_plans.reporting(copies=3))
    good, bad = (executable.to_device(np.int32(code)) for code in (0, 2))
    executable(good, good)
    driver.calls.clear()
    executable(good, good)
    with pytest.raises(FusecError, match="second"):
        executable(good, bad)
    assert len(driver.queue) == 3
    assert len(driver.made("cuGraphLaunch")) == 4 and not driver.made("cuGraphCreate")


def test_a_failure_that_was_never_read_is_not_the_next_calls(driver):
    executable = Executable(cuda_plans.reporting())
    good, bad = (executable.to_device(np.int32(code)) for code in (0, 2))
    driver.failures = {"cuEventSynchronize": "UNKNOWN"}
    with pytest.raises(FusecError, match="UNKNOWN"):
        executable(bad, bad)
    driver.failures = {}
    executable(good, good)


def test_everything_is_released(driver):
    Executable(diamond())(np.arange(3))
    Executable(cuda_plans.reporting())(0, 0)
    gc.collect()
    assert not driver.memory
    assert all(hasattr(each, "symbol") for each in driver.objects.values())


@pytest.mark.parametrize(("capability", "kind"), [((9, 0), PROGRAMMATIC), ((8, 0), FULL)])
def test_a_graph_has_the_true_edges(capability, kind):
    with mocked(capability=capability) as driver:
        Executable(diamond())(np.arange(3))
    assert driver.edges == dict.fromkeys(DIAMOND, kind)


def test_a_launch_that_does_not_say_what_it_writes_may_write_everything(driver):
    x = np.arange(5)
    assert_array_equal(Executable(with_launches(diamond(), writes=None))(x), from_diamond(x))


def test_one_launch_needs_no_graph_and_starts_early_only_if_it_waits(driver):
    Executable(cuda_plans.describing())(np.empty((1, 0), np.uint8))
    Executable(cuda_plans.identity("u8"))(1)
    waiting, other = (each[0] for each in driver.made("cuLaunchKernelEx"))
    assert (waiting.numAttrs, other.numAttrs) == (1, 0) and not driver.made("cuGraphCreate")
    assert waiting.attrs[0].value.programmaticStreamSerializationAllowed == 1


def test_only_the_nodes_that_changed_are_updated(driver):
    executable = Executable(diamond())
    x, other, shorter = (executable.to_device(np.arange(n)) for n in (9, 9, 2))
    out = {"y": executable(x)}
    for value, targets, updates in (
        (x, out, 0),
        (other, out, 2),
        (other, None, 1),
        (shorter, None, 5),
    ):
        driver.calls.clear()
        executable.run({"x": value}, targets)
        assert len(driver.made("cuGraphExecKernelNodeSetParams")) == updates
        assert len(driver.made("cuGraphLaunch")) == 1 and not driver.made("cuGraphCreate")


def test_sizes_that_make_tensors_overlap_get_another_graph(driver):
    b = cuda_plans.Builder("n")
    x, size = b.input("x", "i64", "n"), ("mul", "n", 8)
    for name, offset in (("p", 0), ("q", 256)):
        b.launch("mirror", "n", x, between := b.arena(offset), dims=["n"], size=size)
        b.launch("mirror", "n", between, b.output(name, "i64", "n"), dims=["n"], size=size)
    executable = Executable(b.plan())
    for n in (4, 100, 32, 33, 5):
        assert_array_equal(executable(np.arange(n)), [np.arange(n) + 2] * 2)
    assert len(driver.made("cuGraphInstantiate")) == 2


REGIONS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 9), st.integers(1, 4)), min_size=6)
SOME = st.lists(st.integers(0, 5), max_size=2).map(tuple)


@pytest.mark.slow
@seeded(200)
@given(REGIONS, st.lists(st.builds(Accesses, SOME, SOME), max_size=12))
def test_launches_are_ordered_by_the_fewest_edges_that_cover_their_conflicts(regions, accesses):
    def cells(numbers):
        spans = (regions[number] for number in numbers)
        return {(bank, start + n) for bank, start, size in spans for n in range(size)}

    overlaps = overlapping([each[:2] for each in regions], [each[2] for each in regions])
    needed = [set() for _ in accesses]
    for (i, a), (j, b) in combinations(enumerate(accesses), 2):
        if cells(a.writes) & cells(b.reads + b.writes) or cells(a.reads) & cells(b.writes):
            needed[j] |= {i} | needed[i]
    for launch, earlier in enumerate(predecessors(accesses, overlaps)):
        implied = {ancestor for each in needed[launch] for ancestor in needed[each]}
        assert sorted(earlier) == sorted(needed[launch] - implied)


def test_a_map_is_encoded_only_for_a_new_tensor_that_a_launch_needs(driver):
    executable = Executable(cuda_plans.first_box())
    x, empty, large = (executable.to_device(np.ones((n, 20), np.float32)) for n in (3, 0, 2000))
    for value in (empty, x, x, empty, x, large):
        executable(value)
    assert [each.sizes for each in driver.maps] == [[20, 3], [20, 2000]]
    assert (driver.maps[0].strides, driver.maps[0].box, driver.maps[0].steps) == (
        [80],
        [32, 8],
        [1, 1],
    )
    assert driver.maps[0].names == [
        "DATA_TYPE_FLOAT32",
        "INTERLEAVE_NONE",
        "SWIZZLE_128B",
        "L2_PROMOTION_L2_128B",
        "FLOAT_OOB_FILL_NONE",
    ]


def test_a_map_is_refused_where_its_coordinates_would_overflow(driver):
    executable = Executable(cuda_plans.first_box())
    with pytest.raises(FusecError, match=r"2147483648 elements along one axis.* allows 2147483647"):
        executable(np.broadcast_to(np.float32(0), (1 << 31, 20)))
    with pytest.raises(OutOfMemory):
        executable(np.broadcast_to(np.float32(0), ((1 << 31) - 1, 20)))


def test_maps_of_weights_and_of_the_arena_find_their_tensors(driver):
    b, data = cuda_plans.Builder("n"), np.arange(256, dtype=np.float32).reshape(8, 32)
    b.input("x", "u8", "n")
    form = cuda_plans.TensorMap(0, 4, (b.size(32), b.size(8)), (b.size(128),), (32, 8))
    chain = b.weight(data), b.arena(0), b.arena(("mul", "n", 1024)), b.output("y", "f32", 8, 32)
    driver.twins["first_box"] = (
        "pp88m",
        lambda launch, a, b, _, to, form: cuda_plans.TWINS["first_box"][1](launch, a, b + to, form),
    )
    for pair in pairwise(chain):
        b.launch("first_box", 1, *pair, size=1024, maps=(form,))
    executable = Executable(b.plan())
    for n in (1, 2, 100, 1):
        assert_array_equal(executable(np.zeros(n, np.uint8)), data)


@pytest.mark.parametrize(
    ("version", "rows", "is_cleared"), [(13010, 3, True), (13010, 2000, False), (13020, 3, False)]
)
def test_older_drivers_maps_of_small_tensors_are_corrected(version, rows, is_cleared):
    with mocked(version=version):
        device = find_device("cuda")
        layout = MapLayout(4, (20, rows), (80,), (32, 8), (), (), ())
        encoded = device.tensor_map(device.allocate(80 * rows), 0, layout)
    assert len(encoded) == 128
    assert int.from_bytes(encoded[8:16], "little", signed=True) == ~(is_cleared << 21)


def test_a_file_keeps_maps_writes_and_the_chip(driver, tmp_path):
    plan = cuda_plans.first_windows()
    artifact.write(plan, tmp_path / "model.fgx")
    loaded = plan_of(fusec.load(tmp_path / "model.fgx"))
    assert (loaded.launches, loaded.code) == (plan.launches, plan.code)


def test_nvrtc_still_builds_the_stored_file():
    code = artifact.read(Path(__file__).with_name("artifacts") / "version2_cuda.fgx").code
    assert all(each.waiting for each in nvrtc.compile_apart(code.text, code.needs))


@pytest.mark.parametrize(
    ("arch", "needs", "message"),
    [
        ("sm_90a", "sm_80", None),
        ("sm_120", "sm_80", None),
        ("sm_90a", "sm_90a", None),
        ("sm_75", "sm_80", "NVIDIA's sm_80 or later, and .* is sm_75; compile it again"),
        ("sm_90", "sm_90a", "NVIDIA's sm_90a, and .* is sm_90;"),
        ("sm_100", "sm_90a", "NVIDIA's sm_90a, and .* is sm_100"),
        (None, "sm_80", "is no such chip"),
    ],
)
def test_a_device_must_have_the_instructions(arch, needs, message):
    with pytest.raises(FusecError, match=message) if message else nullcontext():
        Executable(with_code(gpu_plans.add_bias(), needs=needs), device=gpu_plans.twin(arch=arch))


def test_nvidias_opencl_names_its_chip():
    answers = {0x4000: 9, 0x4001: 0}
    device = SimpleNamespace(extensions="cl_nv_device_attribute_query", get_info=answers.get)
    assert opencl._nvidia_arch(device) == "sm_90"


def test_arithmetic_stays_exact():
    text = 'extern "C" __global__ void k(float *a) {\n*a = sqrtf(a[0] * a[1] + a[2]) / a[3];\n}\n'
    ptx = nvrtc.ptx(text, "sm_80")
    assert all(f"{name}.rn.f32" in ptx for name in ("mul", "add", "sqrt", "div"))
    assert "0 bytes spill stores" in nvrtc.log(text, "sm_80")
    assert nvrtc.compile(text, "sm_80", wide=False).startswith(b"\x7fELF")


def test_kernels_are_built_apart_and_cached_one_by_one(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path))

    def builds(text, arch="sm_90a", wide=False):
        with patch.object(nvrtc, "_run", wraps=nvrtc._run) as run:
            binaries = nvrtc.compile_apart(text, arch, wide)
        assert [len(each.kernels) for each in binaries] == [1] * 7
        return run.call_count

    assert (builds(TEXT), builds(TEXT)) == (7, 0)
    assert builds(TEXT.replace("*copy = *code;", "*copy = *code\n+ 1;")) == 1
    assert (builds(TEXT, wide=True), builds(TEXT, "sm_80")) == (7, 7)


def test_an_error_names_its_line_in_the_whole_text(driver):
    text = TEXT.replace("facts[1] = n;", "facts[1] = unheard_of;")
    line = text[: text.index("unheard_of")].count("\n") + 1
    with pytest.raises(FusecError, match=rf"(?s)cannot build the kernels.*\({line}\).*unheard_of"):
        Executable(with_code(diamond(), text=text))(np.arange(3))


def test_users_sources_go_with_every_kernel():
    kernels = "".join(f'extern "C" __global__ void k{n}(int *a) {{\nrun(a);\n}}\n' for n in (0, 1))
    users = '#line 1 "mine"\n__device__ void run(int *a) {\n}\n'
    text = f"__device__ void run(int *a);\n{kernels}{users}"
    assert [each.kernels for each in nvrtc.compile_apart(text, "sm_80")] == [("k0",), ("k1",)]

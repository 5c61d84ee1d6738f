"""C and C++ programs, built against exported libraries and run in an empty environment."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fusec.exporting import export
from fusec.exporting.features import FEATURES
from fusec.lowering.llvm.chips import ARCHITECTURES, CHIP_NAMES, find_chip
from fusec.runtime.cpu import jit
from fusec.runtime.executable import Executable
from fusec.runtime.host import cpu_quotas
from tests.exporting.building import (
    CPU,
    HERE,
    REQUIREMENT,
    STRICT,
    build,
    needs,
    net_inputs,
    net_plan,
    output_of,
)

ROOT = Path(__file__).parents[2]
SIZES = [(1, 1), (3, 17), (40, 65), (0, 4), (3, 17), (2, 200)]
API = ["free", "get_shapes", "last_error", "load", "load_from_memory", "run", "threads"]

pytestmark = needs("cc", "gcc")


def piped(program, library, threads, sizes=SIZES, under=()):
    given = b"".join(array.tobytes() for each in sizes for array in net_inputs(*each))
    command = *(shutil.which(x) or x for x in under), program, library.weights, threads
    return output_of(*command, *np.ravel(sizes), input=given, env={})


def from_python(plan, sizes=SIZES):
    outputs = (array for each in sizes for array in Executable(plan)(*net_inputs(*each)))
    return b"".join(np.array(each.shape).tobytes() + each.tobytes() for each in outputs)


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("form", ["shared", "static", "all_static"])
def test_results_have_the_bits_of_pythons(plan, net, tmp_path, form):
    flags = ["-static"] if form == "all_static" else []
    program = build("pipe.c", tmp_path / "pipe", net, *flags, shared=form == "shared")
    expected = from_python(plan)
    for threads in (0, 1, 2, 7):
        assert piped(program, net, threads) == expected


def test_the_shared_library_needs_only_libc_and_exports_only_its_api(net):
    needed = re.findall(r"NEEDED.*\[(\w+)", output_of("readelf", "-d", net.shared).decode())
    assert "libc" in needed
    assert set(needed) <= {"libc", "libpthread", "ld"}
    defined = output_of("nm", "-D", "--defined-only", net.shared).decode().split()[2::3]
    assert defined == [f"net_{name}" for name in API]
    assert not re.search(rb"(?i)\b_?py|llvm", output_of("nm", "-D", net.shared))
    assert re.search(rb"GNU_STACK.* RW  ", output_of("readelf", "-lW", net.shared))
    assert b"TEXTREL" not in output_of("readelf", "-d", net.shared)


@pytest.mark.slow
@needs("g++")
def test_two_models_in_one_cpp_program(plan, net, tmp_path):
    other_plan = net_plan(seed=1)
    assert other_plan.launches == plan.launches
    other = export(other_plan, tmp_path, "Other")
    compiled = tmp_path / "two.o"
    includes = f"-I{net.header.parent}", f"-I{tmp_path}"
    output_of("g++", "-std=c++11", *STRICT, *includes, "-c", HERE / "two.cpp", "-o", compiled)
    inputs = np.arange(1, 7).reshape(2, 3), np.float32([1, 2]), np.array([True, False, True])
    first, second = (Executable(each)(*inputs)[0].tobytes() for each in (plan, other_plan))
    assert first != second
    path = f"-Wl,-rpath,{net.shared.parent}:{tmp_path}"
    for libraries in ((net.static, other.static), (net.shared, other.shared, path)):
        output_of("g++", compiled, *libraries, "-pthread", "-o", tmp_path / "two")
        assert output_of(tmp_path / "two", net.weights, other.weights, env={}) == first + second


@pytest.fixture(scope="module")
def service(net, tmp_path_factory):
    program = tmp_path_factory.mktemp("service") / "service"
    return build("service.c", program, net, "-Wl,--wrap=posix_memalign,--wrap=pthread_create")


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["threads", "fork", "repeats", "no_memory", "no_threads"])
def test_in_a_service(net, service, scenario):
    assert output_of(service, net.weights, scenario, env={}) == b"done\n"


@pytest.mark.slow
@needs("valgrind")
def test_valgrind_finds_no_stray_access_and_no_leak(tmp_path):
    # Valgrind has no AVX-512.
    plan = net_plan(arch="x86-64-v2" if platform.machine() == "x86_64" else None)
    library, sizes = export(plan, tmp_path), [(1, 1), (0, 4), (9, 21), (3, 5)]
    program = build("pipe.c", tmp_path / "pipe", library, shared=True)
    valgrind = "valgrind", "--error-exitcode=99", "--fair-sched=yes", "--leak-check=full"
    under = *valgrind, "--errors-for-leak-kinds=all"
    assert piped(program, library, 3, sizes, under) == from_python(plan, sizes)


@pytest.mark.slow
def test_dlclose_ends_the_workers(net, tmp_path):
    program = tmp_path / "unload"
    output_of("gcc", *STRICT, f"-I{net.header.parent}", HERE / "unload.c", "-ldl", "-o", program)
    plugin = tmp_path / "plugin.so"
    output_of("gcc", "-shared", "-Wl,-u,net_run", net.static, "-pthread", "-o", plugin)
    for library in (net.shared, plugin):
        assert output_of(program, library, net.weights, env={}) == b"done\n"


@pytest.mark.slow
def test_the_default_thread_count_follows_affinity_and_control_groups(net, tmp_path):
    program = build("cores.c", tmp_path / "cores", net, "-Wl,--wrap=fopen,--wrap=sched_getaffinity")
    shutil.copy(net.weights, tmp_path)

    def threads(cores):
        return int(output_of(program, net.weights.name, cores, cwd=tmp_path, env={}))

    assert [threads(cores) for cores in (1, 48, 2000)] == [1, 48, 1024]
    for path, text, expected in [
        ("proc/self/cgroup", "2:cpuset:/y\n1:cpu:/", 48),
        ("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000", 48),
        ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1", 48),
        ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "2000000", 20),
        ("sys/fs/cgroup/cpu/x/cpu.cfs_period_us", "1000", 20),
        ("sys/fs/cgroup/cpu/x/cpu.cfs_quota_us", "15000", 20),
        ("proc/self/cgroup", "12:cpu,cpuacct:/x/y", 15),
        ("proc/self/cgroup", "12:cpuacct,cpu:/x", 15),
        ("proc/self/cgroup", "1:cpu:/x\n0::/a/b\n2:pids:/", 15),
        ("sys/fs/cgroup/a/b/cpu.max", "max 100000", 15),
        ("sys/fs/cgroup/a/b/cpu.max", "950000 100000", 10),
        ("sys/fs/cgroup/a/cpu.max", "400000 100000", 4),
        ("sys/fs/cgroup/cpu.max", "1000 100000", 1),
    ]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text + "\n")
        assert threads(48) == expected == min([48, *cpu_quotas(tmp_path)])


@pytest.mark.slow
def test_every_instruction_set_can_be_detected():
    for chip in map(find_chip, CHIP_NAMES):
        assert set(chip.features) <= set(FEATURES[ARCHITECTURES[chip.name].family])


@pytest.mark.slow
@needs("qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs gcc for x86-64")
def test_a_cpu_without_the_instructions_is_refused(tmp_path):
    library = export(net_plan(arch="x86-64-v3"), tmp_path)
    program = build("pipe.c", tmp_path / "pipe", library, "-static")

    def load(cpu):
        command = "qemu-x86_64", "-cpu", cpu, program, library.weights, "1"
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return result.returncode, re.findall(r"this CPU lacks (\S+);", result.stderr)

    assert load("max") == (0, [])
    assert load("core2duo") == (CPU, ["sse4.1"])
    assert load("max,-xsave") == (CPU, ["avx"])
    in_qemu = {"sse3": "pni", "bmi": "bmi1", "lzcnt": "abm"}
    # The C library's own string functions assume ssse3 and bmi wherever their successors are.
    for name in set(ARCHITECTURES["x86-64-v3"].features) - {"ssse3", "bmi"}:
        assert load(f"max,-{in_qemu.get(name, name)}") == (CPU, [name])


def lacking(feature, folder, arch=None, under=(), compiler="gcc"):
    """What a program misses when it loads a library that says it needs `feature` too."""
    plan = net_plan(arch=arch)
    code = replace(plan.code, features=(*plan.code.features, feature))
    library = export(replace(plan, code=code), folder)
    program = build("pipe.c", folder / "pipe", library, "-static", compiler=compiler)
    command = *under, program, library.weights, "1"
    result = subprocess.run(command, input="", capture_output=True, text=True, timeout=120)
    missing = re.findall(r"this CPU lacks (\S+);", result.stderr)
    assert result.returncode == (CPU if missing else 0)
    return missing


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")
@pytest.mark.parametrize("feature", ["avxvnni", "avx512vnni"])
def test_a_library_finds_vnni_where_the_runtime_does(feature, tmp_path):
    absent = jit.obstacle(jit.host_triple(), [feature])
    assert lacking(feature, tmp_path) == ([feature] if absent else [])


@pytest.mark.slow
@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
@pytest.mark.parametrize(("cpu", "missing"), [("max", []), ("cortex-a53", ["dotprod"])])
def test_a_library_looks_for_dotprod(cpu, missing, tmp_path):
    emulator = "qemu-aarch64", "-cpu", cpu
    assert lacking("dotprod", tmp_path, "aarch64", emulator, "aarch64-linux-gnu-gcc") == missing


@pytest.mark.slow
@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_aarch64_under_qemu(plan, tmp_path):
    library, compiler = export(net_plan(arch="aarch64"), tmp_path), "aarch64-linux-gnu-gcc"
    libc = Path(output_of(compiler, "-print-file-name=libc.so.6").decode().strip()).resolve()
    emulator = "qemu-aarch64", "-L", str(libc.parents[1])
    shared = build("pipe.c", tmp_path / "shared", library, shared=True, compiler=compiler)
    static = build("pipe.c", tmp_path / "static", library, "-static", compiler=compiler)
    result = piped(static, library, 1, [(9, 17)], emulator)
    assert piped(shared, library, 3, [(9, 17)], emulator) == result

    # Another vector width adds in another order.
    expected, _ = Executable(plan)(*net_inputs(9, 17))
    actual = np.ndarray(expected.shape, np.float32, result, offset=8 * expected.ndim)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())

    command = *emulator, shared, library.weights, "1", "5", "0"
    refusal = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert refusal.returncode == REQUIREMENT
    assert refusal.stderr.endswith("(in 'net' with batch=5, seq=0)")


@pytest.mark.slow
def test_the_example_builds_as_documented(tmp_path):
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = f'fusec() {{ "{sys.executable}" -m fusec "$@" >&2; }}\n{commands}'
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    printed = output_of("sh", "-ec", script, cwd=tmp_path, env=environment)
    assert printed == b"query 0 is 5 from point 0\nquery 1 is 2 from point 1\n" * 2

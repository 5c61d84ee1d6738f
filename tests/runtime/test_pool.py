import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

import llvmlite.binding as llvm
import numpy as np
import pytest

from fusec import FusecError
from fusec.runtime import host
from fusec.runtime.cpu import jit, pool
from fusec.runtime.executable import Executable
from tests.runtime import plans

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def visit(executable, delays):
    counts = np.zeros(len(delays), np.int64)
    outputs = executable.run({"delays": np.asarray(delays, np.int64)}, {"counts": counts})
    return counts, outputs["scratch"]


def in_new_process(script):
    prelude = """
        import os, time
        import numpy as np
        from fusec.runtime.executable import Executable
        from tests.runtime import plans
    """
    command = [sys.executable, "-W", "ignore", "-c", dedent(prelude) + dedent(script)]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("threads", [1, 2, 3, 17])
def test_each_task_runs_once(threads):
    executable = Executable(plans.visits(), threads)
    for tasks in (0, 1, 2, 3, 16, 17, 18, 4095, 4096, 4097, 8193, 200_003):
        counts, _ = visit(executable, np.zeros(tasks))
        assert counts.tolist() == [1] * tasks


def test_each_thread_has_its_own_aligned_scratch_of_the_largest_size():
    visit(Executable(plans.visits(), 9), np.zeros(100))  # more workers than the next call may use
    executable = Executable(plans.visits(), 3)
    seen = set()
    for _ in range(200):
        seen.update(visit(executable, [200] * 12)[1].tolist())
        if len(seen) == 3:
            break
    assert [address - min(seen) for address in sorted(seen)] == [0, 128, 256]
    assert min(seen) % 64 == 0


def test_a_thread_that_finishes_steals_from_the_back_of_a_slow_range():
    executable = Executable(plans.visits(), 2)

    def stolen():
        _, scratch = visit(executable, [20_000, 0, 0, 0, 0, 0, 0, 0])
        return scratch[0] != scratch[3] == scratch[4]

    assert any(stolen() for _ in range(200))


@pytest.mark.parametrize("threads", [2, 16])
def test_a_launch_sees_all_that_the_one_before_wrote(threads):
    executable = Executable(plans.mirrors(50), threads)
    for size in [2, 3, 40, 1000] * 25:
        x = np.arange(size)
        np.testing.assert_array_equal(executable(x), x + 50)


def test_python_threads_share_executables():
    executables = [Executable(plans.mirrors(10), threads) for threads in (2, 5)]

    def hammer(seed):
        random = np.random.default_rng(seed)
        for i in range(150):
            x = random.integers(1000, size=random.integers(1, 3000))
            np.testing.assert_array_equal(executables[i % 2](x), x + 10)

    with ThreadPoolExecutor(6) as callers:
        list(callers.map(hammer, range(6)))


def test_a_call_releases_the_gil():
    executable = Executable(plans.visits(), 1)
    counts = np.zeros(2, np.int64)
    call = {"delays": np.array([0, 300_000])}, {"counts": counts}
    caller = threading.Thread(target=executable.run, args=call)
    seen = set()
    caller.start()
    while caller.is_alive():
        seen.add(tuple(counts.tolist()))
    assert (1, 0) in seen


@linux_only
def test_workers_start_when_needed_are_shared_and_go_to_sleep():
    in_new_process("""
        before = set(os.listdir("/proc/self/task"))
        workers = lambda: set(os.listdir("/proc/self/task")) - before
        executable = Executable(plans.add_bias(), 4)
        executable(plans.rows(1))
        assert not workers()
        executable(plans.rows(100))
        Executable(plans.add_bias(), 3)(plans.rows(100))
        assert len(workers()) == 3
        state = lambda worker: open(f"/proc/self/task/{worker}/stat").read().split(") ")[1][0]
        while any(state(worker) != "S" for worker in workers()):
            time.sleep(0.01)
    """)


def test_a_child_forked_in_the_middle_of_a_launch_gets_a_pool_of_its_own():
    in_new_process("""
        import threading
        executable = Executable(plans.visits(), 2)
        counts = np.zeros(3, np.int64)
        call = {"delays": np.array([0, 300_000, 300_000])}, {"counts": counts}
        threading.Thread(target=executable.run, args=call).start()
        while not counts[0]:
            pass
        if (child := os.fork()) == 0:
            shared = any(len(set(executable(np.full(8, 1000))[1])) == 2 for _ in range(500))
            fresh = (Executable(plans.mirrors(4), 3)(np.arange(99)) == np.arange(99) + 4).all()
            os._exit(0 if shared and fresh else 1)
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.parametrize(
    ("triple", "magic"),
    [
        ("aarch64-unknown-linux-gnu", b"\x7fELF"),
        ("x86_64-unknown-linux-gnu", b"\x7fELF"),
        ("arm64-apple-darwin", b"\xcf\xfa\xed\xfe"),
        ("x86_64-apple-darwin", b"\xcf\xfa\xed\xfe"),
    ],
)
def test_the_pool_compiles_for_each_system_with_inline_atomics(triple, magic):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    code = jit.assemble(pool.source(triple), triple).object
    assert code.startswith(magic)
    assert b"__aarch64_" not in code
    assert b"__atomic" not in code


def test_code_for_another_system_can_be_saved_but_not_run(tmp_path):
    plan = plans.add_bias()
    foreign = replace(plan, code=replace(plan.code, triple="riscv64-unknown-linux-gnu"))
    Executable(foreign).save(tmp_path / "foreign.fgx")
    with pytest.raises(FusecError, match=r"it is for riscv64.*compile it again"):
        Executable(foreign)(plans.rows(1))


def test_code_for_instructions_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setattr(jit.processor, "_listed", lambda: {"avx2"})
    monkeypatch.setattr(jit, "_host_features", lambda: {"avx2": True, "avx512f": False})
    plan = plans.add_bias()
    wide = replace(plan, code=replace(plan.code, features=("avx2", "avx512f")))
    with pytest.raises(FusecError, match="it needs avx512f, which this CPU"):
        Executable(wide)(plans.rows(1))


def test_an_object_that_does_not_link_is_refused():
    plan = plans.add_bias()
    with pytest.raises(FusecError, match="cannot load the compiled code"):
        Executable(replace(plan, code=replace(plan.code, object=b"junk")))(plans.rows(1))


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": str(quota), f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/a/b", {}, []),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
        ("0::/", {"cpu.max": "50000 100000"}, [1]),
        ("0::/my app:1", {"my app:1/cpu.max": "200000 100000"}, [2]),
        ("1:cpu:/\n0::/", version_1("cpu", -1), []),
        # A container sees its own group as the root. A service on the host sees the whole tree.
        ("2:cpu,cpuacct:/docker/id", version_1("cpu", 200000), [2]),
        ("2:cpu,cpuacct:/a/b", version_1("cpu,cpuacct/a", 300000), [3]),
        ("3:cpuset:/a\n1:cpu:/b\n0::/", version_1("cpu/a", 1000) | version_1("cpu/b", 400000), [4]),
    ],
)
def test_control_groups_limit_the_threads(tmp_path, groups, files, quotas):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**contents, "proc/self/cgroup": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert host.cpu_quotas(tmp_path) == quotas


def test_the_tightest_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(host, "cpu_quotas", lambda _: [5, 3])
    assert host.default_threads() == 3


def test_the_affinity_mask_limits_the_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {5}, raising=False)
    assert host.default_threads() == 1

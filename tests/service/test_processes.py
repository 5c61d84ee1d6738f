"""Threads, forks, signals and exits around real models, each in a process of its own."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fusec.collector import collector_paused
from tests.service.models import compiled, in_new_process, shared, works

pytestmark = pytest.mark.slow

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("service") / "model.fgx"
    shared(target="cpu").save(path)
    return path


def test_threads_compile_at_once_and_share_what_they_compiled():
    with ThreadPoolExecutor(4) as threads:
        executables = list(threads.map(lambda _: compiled(threads=2), range(4)))
        assert all(threads.map(works, executables * 50))
    assert len({executable.kernels for executable in executables}) == 1
    assert gc.isenabled()


def test_the_collector_runs_again_if_one_compilation_ends_just_as_another_begins(monkeypatch):
    first, is_enabled = collector_paused(), gc.isenabled
    first.__enter__()

    def look_and_then_let_the_first_end():
        answer = is_enabled()
        first.__exit__(None, None, None)
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", look_and_then_let_the_first_end)
        with collector_paused():
            pass
    assert gc.isenabled()


def test_a_child_compiles_whatever_another_thread_was_doing_at_the_fork():
    """The other thread is stopped inside each kind of place that could hold a lock."""
    in_new_process("""
        import gc, threading
        os.environ["FUSEC_CACHE_SIZE"] = "0"
        models.compiled()

        def fork_inside(name):
            inside, forked = threading.Event(), threading.Event()

            def stop(frame, event, _):
                if frame.f_code.co_qualname == name and not inside.is_set():
                    inside.set()
                    forked.wait()

            threading.setprofile(stop)
            compiler = threading.Thread(target=models.compiled, daemon=True)
            compiler.start()
            assert inside.wait(100), name
            models.in_child(lambda: gc.isenabled() and models.works(models.compiled()))
            forked.set()
            compiler.join()

        for name in ("Term.__init__", "Expr.interval", "Tensor.bytes", "Nest.nodes"):
            fork_inside(name)
    """)


def test_a_child_compiles_a_variant_that_another_thread_was_compiling_at_the_fork():
    in_new_process("""
        import threading
        from onnx import parser
        from fusec import caching
        model = '''<ir_version: 10, opset_import: ["": 21]>
            g (float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }'''
        executable = fusec.compile(parser.parse_model(model))
        call = lambda: executable(np.ones(6, np.float32), np.array([2, 3])).shape == (2, 3)
        inside, real = threading.Event(), caching.compiled

        def stop(*_):
            caching.compiled = real
            inside.set()
            threading.Event().wait()

        caching.compiled = stop
        threading.Thread(target=call, daemon=True).start()
        assert inside.wait(100)
        models.in_child(call)
    """)


def test_a_fork_waits_for_a_thread_that_is_inside_llvm():
    in_new_process("""
        import threading
        from fusec.lowering.llvm import binding
        inside, forking = threading.Event(), threading.Event()
        os.register_at_fork(before=forking.set)

        def use_llvm():
            with binding.llvm.ffi.lib._lock:
                inside.set()
                forking.wait()

        threading.Thread(target=use_llvm).start()
        inside.wait()
        models.in_child(binding.host)
    """)


@linux_only
def test_forked_workers_share_the_weights_of_their_parent(path):
    script = """
        from fusec.runtime.memory import address

        def is_shared(array):
            with open("/proc/self/pagemap", "rb", buffering=0) as pages:
                pages.seek(address(array[len(array) // 2 :]) // os.sysconf("SC_PAGE_SIZE") * 8)
                entry = int.from_bytes(pages.read(8), sys.byteorder)
            is_present, is_exclusive = entry >> 63, entry >> 56 & 1
            return is_present and not is_exclusive

        executable = fusec.load(sys.argv[1], threads=2)
        (table,) = executable._runner.plan.weights
        for _ in ("before the parent has called it", "after"):
            assert not is_shared(table)
            models.in_child(lambda: models.works(executable) and is_shared(table))
            assert models.works(executable)
    """
    in_new_process(script, path)


@linux_only
@pytest.mark.parametrize("parent_calls", [False, True])
def test_the_default_thread_count_follows_the_affinity_of_a_child(path, parent_calls):
    script = f"""
        os.sched_getaffinity, affinity = lambda _: range(4), os.sched_getaffinity
        executable, chosen = fusec.load(sys.argv[1]), fusec.load(sys.argv[1], threads=2)
        if {parent_calls}:
            assert models.works(executable) and models.works(chosen)

        def pinned():
            os.sched_getaffinity = affinity
            os.sched_setaffinity(0, [min(affinity(0))])
            threads = lambda each: models.works(each) and len(os.listdir("/proc/self/task"))
            return (threads(executable), threads(chosen)) == (1, 2)

        models.in_child(pinned)
    """
    in_new_process(script, path)


def test_ctrl_c_lets_a_call_finish_and_the_executable_still_works():
    in_new_process("""
        import signal, threading
        from fusec.runtime.executable import Executable
        from tests.runtime import plans
        signal.signal(signal.SIGINT, signal.default_int_handler)
        executable, counts = Executable(plans.visits(), 2), np.zeros(3, np.int64)

        def interrupt():
            while not counts[0]:
                pass
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        try:
            (interrupter := threading.Thread(target=interrupt)).start()
            executable.run({"delays": np.array([0, 300_000, 300_000])}, {"counts": counts})
            interrupter.join()
            sys.exit("not interrupted")
        except KeyboardInterrupt:
            assert counts.tolist() == [1, 1, 1]
        executable.run({"delays": np.zeros(3, np.int64)}, {"counts": counts})
        assert counts.tolist() == [2, 2, 2]
    """)


def test_a_process_exits_cleanly_while_daemon_threads_load_and_call(path):
    script = """
        import threading
        executable, started = fusec.load(sys.argv[1], threads=3), threading.Barrier(4)

        def serve(get):
            get()(models.IDS)
            started.wait()
            while True:
                get()(models.IDS)

        for get in (lambda: executable, lambda: executable, lambda: fusec.load(sys.argv[1])):
            threading.Thread(target=serve, args=[get], daemon=True).start()
        started.wait()
        sys.exit(7)
    """
    in_new_process(script, path, status=7)


@linux_only
def test_an_idle_pool_is_never_scheduled(path):
    script = """
        import time
        from pathlib import Path
        others = set(Path("/proc/self/task").iterdir())
        assert models.works(fusec.load(sys.argv[1], threads=3))
        workers = set(Path("/proc/self/task").iterdir()) - others
        assert len(workers) == 2

        def activity():
            lines = (line for each in workers for line in open(each / "status"))
            return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

        # A worker that spun, or woke to look for work, would never stay as it is for so long.
        earlier = None
        while (now := activity()) != earlier or "".join(now).count("sleeping") < len(workers):
            earlier = now
            time.sleep(0.3)
    """
    in_new_process(script, path)

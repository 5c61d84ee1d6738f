"""Counts what a new process gains. `python -m benchmarks.leaks` has each workload at full size."""

import ctypes
import json

import pytest

from tests.service.models import in_new_process

pytestmark = [
    pytest.mark.skipif(
        not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="reads /proc and glibc's counters"
    ),
    pytest.mark.slow,
]


def gained(names, target, warm_up, count):
    """The workloads take turns, each for `count` steps."""
    script = f"""
        import json
        from benchmarks import leaks
        os.environ["FUSEC_CACHE_SIZE"] = "0"
        steps = [leaks.WORKLOADS[name].prepare({target!r}) for name in {names}]
        usage = leaks.growth(lambda number: [step(number) for step in steps], {warm_up}, {count})
        print(json.dumps(usage._asdict()))
    """
    return json.loads(in_new_process(script))


def check(usage, malloc_bytes):
    """Tables and pools grow in steps, so memory has bounds, which are less than a leak takes."""
    assert usage["threads"] == usage["descriptors"] == 0, usage
    assert usage["python_blocks"] < 100, usage
    assert usage["malloc_bytes"] < malloc_bytes, usage
    assert usage["mappings"] < 20, usage
    assert usage["mapped_bytes"] <= 4 << 20, usage


def test_100_000_calls_leak_nothing():
    workloads = ["steady", "changing", "failing", "out", "threaded"]
    check(gained(workloads, "cpu", 1000, 20_000), malloc_bytes=100_000)


def test_200_compilations_leak_nothing():
    """The scalar target has the same passes, and takes half the time."""
    check(gained(["compile-fg", "compile-onnx"], "scalar", 10, 100), malloc_bytes=200_000)


def test_200_loads_leak_nothing():
    check(gained(["load", "unpickle"], "cpu", 10, 100), malloc_bytes=20_000)

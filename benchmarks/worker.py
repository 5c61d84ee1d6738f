"""The far side of a pipe: what runs in a contender's own process."""

import os
import re
import statistics
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from benchmarks.contenders import CONTENDERS, Call, Job, compile_with_fusec

MIN_CALLS = 3
WARM_UP_SHARE = 0.2
IDLE_SECONDS = 0.02


def compile_cold(pipe: Connection, job: Job) -> None:
    """Compile with an empty cache, send the number of kernels, and leave the artifact."""
    os.environ["FUSEC_CACHE_DIR"] = str(job.scratch / "cache")
    executable = compile_with_fusec(job)
    pipe.send(len(executable.kernels))
    executable.save(job.artifact)


def serve(pipe: Connection, job: Job, contender: str) -> None:
    """Load, leave the outputs for checking, then time a round for each duration received."""
    call = CONTENDERS[contender](job, dict(np.load(job.files.inputs)))
    pipe.send("loaded")
    save_outputs(call, job.outputs)
    wait_until_idle()
    pipe.send("ran")
    while seconds := pipe.recv():
        time_calls(call, seconds * WARM_UP_SHARE, min_calls=1)
        median = statistics.median(time_calls(call, seconds, MIN_CALLS))
        wait_until_idle()
        pipe.send(median)
    pipe.send(peak_memory())


def save_outputs(call: Call, path: Path) -> None:
    outputs = call()
    np.savez(path, *([outputs] if isinstance(outputs, np.ndarray) else outputs))


def time_calls(call: Call, seconds: float, min_calls: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < min_calls:
        call()
        times.append(time.perf_counter() - start)
    return times


def wait_until_idle() -> None:
    """Thread pools spin after a call, and would take cores from the next contender."""
    while True:
        used = time.process_time()
        time.sleep(IDLE_SECONDS)
        if time.process_time() - used < IDLE_SECONDS / 20:
            return


def peak_memory() -> int:
    """In bytes. `getrusage` would also count the parent's peak from before the `exec`."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024

"""The far side of a pipe: what runs in a contender's own process."""

import re
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from benchmarks.contenders import CONTENDERS, Job, compile_with_fusec
from benchmarks.timing import Call, time_round, wait_until_idle


def compile_cold(pipe: Connection, job: Job) -> None:
    """Compile, send the number of kernels, and leave the artifact."""
    executable = compile_with_fusec(job)
    pipe.send(len(executable.kernels))
    executable.save(job.artifact)


def serve(pipe: Connection) -> None:
    while job := pipe.recv():
        serve_job(pipe, job)


def serve_job(pipe: Connection, job: Job) -> None:
    """Load, leave the outputs for checking, then time a round for each duration received."""
    call = CONTENDERS[job.contender].load(job, dict(np.load(job.files.inputs)))
    pipe.send("loaded")
    save_outputs(call, job.outputs)
    wait_until_idle()
    pipe.send("ran")
    while seconds := pipe.recv():
        pipe.send(time_round(call, seconds))
    pipe.send(peak_memory())


def save_outputs(call: Call, path: Path) -> None:
    outputs = call()
    if isinstance(outputs, Mapping):
        outputs = outputs.values()
    np.savez(path, *([outputs] if isinstance(outputs, np.ndarray) else outputs))


def peak_memory() -> int:
    """In bytes. `getrusage` would also count the parent's peak from before the `exec`."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024

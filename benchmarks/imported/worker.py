"""Compiles one file in a fresh process with an empty cache, and prints what that took as JSON."""

import json
import os
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import fusec
from benchmarks.imported.models import inputs_for
from benchmarks.worker import peak_memory

NEW_SIZES = 20


def _calls(executable: fusec.Executable) -> tuple[float, float] | None:
    """The median times of a first and a second call at a length, or at a length of the past."""
    names = {extent for each in executable.inputs for extent in each.shape}
    if not names & {"past", "seq", "sequence_length", "length"}:
        return None
    times: tuple[list[float], list[float]] = [], []
    for step in range(NEW_SIZES):
        sizes = (1, 256 + step) if "past" in names else (64 + step, 0)
        for each in times:
            inputs = inputs_for(executable, 1, *sizes)  # Made anew, so that both find equal caches.
            start = time.perf_counter()
            executable.run(inputs)
            each.append(time.perf_counter() - start)
    return median(times[0]), median(times[1])


def main(path: Path, run: bool) -> None:
    with TemporaryDirectory() as empty:
        os.environ["FUSEC_CACHE_DIR"] = empty
        _measure(path, run)


def _measure(path: Path, run: bool) -> None:
    start = time.perf_counter()
    executable = fusec.compile(path)
    result = {
        "seconds": time.perf_counter() - start,
        "peak_bytes": peak_memory(),
        "kernels": len(executable.kernels),
    }
    if run:
        from benchmarks.imported.checking import largest_error

        result |= {"calls": _calls(executable), "error": largest_error(executable, path)}
    print(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]), run="--run" in sys.argv)

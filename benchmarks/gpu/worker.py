"""The process in which both sides run. It is replaced after a crash, a hang or a GPU fault."""

import faulthandler
import os
import traceback
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection

import click

from benchmarks.gpu.records import Machine, Result, Settings, is_complete
from benchmarks.gpu.rows import ROWS
from benchmarks.race import spawn

STEP_LIMIT_SECONDS = 120
EXIT_LIMIT_SECONDS = 15


def run_rows(
    names: Sequence[str], settings: Settings
) -> Iterator[tuple[Machine, str, Result | None]]:
    """Each row's result as it finishes, with the first worker's measurement of the machine."""
    pending = list(names)
    machines: list[Machine] = []
    while pending:
        with spawn(serve, pending, settings) as pipe:
            machines.append(pipe.recv())
            usable = True
            while pending and usable:
                name = pending.pop(0)
                try:
                    result, usable = pipe.recv()
                except EOFError:
                    click.echo(f"{name}: the worker died", err=True)
                    result, usable = None, False
                yield machines[0], name, result


def serve(pipe: Connection, names: Sequence[str], settings: Settings) -> None:
    """Send the machine, then for each row its result and whether this process can go on."""
    faulthandler.enable()
    exit_after(STEP_LIMIT_SECONDS)
    # The driver keeps built code too, which would make a second run's compilations warm.
    os.environ["CUDA_CACHE_PATH"] = str(settings.scratch / "driver")
    os.environ["FUSEC_CACHE_DIR"] = str(settings.scratch / "probe")

    import torch

    from benchmarks.gpu import cuda
    from benchmarks.gpu.machine import measure_machine, try_both_sides
    from benchmarks.gpu.race import race

    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs an NVIDIA GPU and a CUDA build of PyTorch")
    cuda.configure()
    pipe.send(measure_machine(settings.target, sorted({ROWS[name].dtype for name in names})))
    for name in names:
        exit_after(STEP_LIMIT_SECONDS)
        result, usable = None, True
        try:
            cuda.release_memory()
            result = race(ROWS[name], settings)
        except Exception:
            click.echo(f"{name}: failed\n{traceback.format_exc()}", err=True)
        if not is_complete(result):
            # After a stray access, the driver fails every later call of the process.
            try:
                try_both_sides(settings.target)
            except Exception as error:
                click.echo(f"{name}: the GPU needs a new process: {error}", err=True)
                usable = False
        pipe.send((result, usable))
        if not usable:
            break
    exit_after(EXIT_LIMIT_SECONDS)


def exit_after(seconds: float) -> None:
    """Print the stacks and exit, even from inside a driver call. It replaces the last limit."""
    faulthandler.dump_traceback_later(seconds, exit=True)

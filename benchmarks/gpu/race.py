"""Measures one row: compile, check every contender, then time them in alternating rounds."""

import os
import time
import traceback
from functools import partial
from tempfile import mkdtemp

import click
import torch

import fusec
from benchmarks.gpu import cuda
from benchmarks.gpu.peers import TorchRow, as_tuple, peers_of, upload
from benchmarks.gpu.records import Result, Settings
from benchmarks.gpu.row import Row
from benchmarks.gpu.timing import Contender, time_in_turns


def race(row: Row, settings: Settings) -> Result:
    inputs, weights = row.inputs(), row.weights()
    os.environ["FUSEC_CACHE_DIR"] = mkdtemp(dir=settings.scratch)
    started = time.perf_counter()
    executable = fusec.compile(fusec.parse(row.source()), target=settings.target, weights=weights)
    compile_seconds = time.perf_counter() - started

    # The driver may build the code on the first call, so that counts; uploading inputs does not.
    call = partial(executable, *[executable.to_device(array) for array in inputs.values()])
    executable.synchronize()
    started = time.perf_counter()
    first_outputs = call()
    executable.synchronize()
    compile_seconds += time.perf_counter() - started

    in_torch = TorchRow(row, inputs, weights)

    def check(outputs: object) -> float:
        return in_torch.check("fusec", [upload(row, each.numpy()) for each in as_tuple(outputs)])

    error = check(first_outputs)
    peers, failed_peers = capture_peers(row, in_torch, settings.compile_peers)
    cuda.release_memory()
    ours = Contender(call, executable.synchronize)
    timings = time_in_turns({"fusec": ours, **peers}, settings.effort)
    # Later calls reuse buffers, which can show a fault that the first call hides.
    error = max(error, check(call()))
    return Result(
        ours=timings.pop("fusec"),
        peers=timings,
        failed_peers=failed_peers,
        error=error,
        kernels=len(executable.kernels),
        compile_seconds=compile_seconds,
    )


def capture_peers(
    row: Row, in_torch: TorchRow, compile_peers: bool
) -> tuple[dict[str, Contender], list[str]]:
    """The peers that work, and the names of those that do not."""
    peers: dict[str, Contender] = {}
    failed: list[str] = []
    for peer in peers_of(row, compile_peers):
        try:
            peers[peer.name] = Contender(in_torch.capture(peer), torch.cuda.synchronize)
        except Exception:
            click.echo(f"{row.name}: '{peer.name}' failed\n{traceback.format_exc()}", err=True)
            failed.append(peer.name)
    if not peers:
        raise RuntimeError("every peer failed")
    return peers, failed

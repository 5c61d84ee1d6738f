"""Run a model on many rows, spread over the workers of a Dask cluster.

pip install ".[examples]"
python examples/batch_inference.py resnet50.onnx images.npy scores.npy
python examples/batch_inference.py resnet50.onnx images.npy scores.npy \\
    --scheduler tcp://scheduler:8786 --arch x86-64-v3
"""

import os
import socket
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import numpy as np
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import fusec

LOCAL_WORKERS = 2
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def infer(model: fusec.Executable, batch: NDArray[Any]) -> tuple[NDArray[Any], str]:
    """Runs on a worker, which needs fusec but not the model's files."""
    return model(batch), f"process {os.getpid()} on {socket.gethostname()}"


def local_cluster() -> LocalCluster:
    """A call has threads of its own, so each worker runs one task at a time."""
    return LocalCluster(
        n_workers=LOCAL_WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@click.command()
@click.argument("source", metavar="MODEL", type=FILE)
@click.argument("inputs", type=FILE)
@click.argument("outputs", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--batch", "size", default=32, type=click.IntRange(min=1), help="Rows in each task.")
@click.option("--scheduler", metavar="ADDRESS", help="By default, two processes on this machine.")
@click.option("--arch", help="The oldest chip among the workers. By default, this machine's.")
@click.option("--threads", type=int, help="For each worker. By default, its share of the cores.")
def main(
    source: Path,
    inputs: Path,
    outputs: Path,
    size: int,
    scheduler: str | None,
    arch: str | None,
    threads: int | None,
) -> None:
    """Write MODEL's result for each row of INPUTS to OUTPUTS. Both are .npy files.

    MODEL is an .fg or .onnx file with one input and one output, whose first axis is the batch.
    """
    if threads is None and scheduler is None:
        threads = max(1, CPU_COUNT // LOCAL_WORKERS)
    # Without `threads`, each machine that unpickles it counts its own cores.
    model = fusec.compile(source, arch=arch, threads=threads)
    rows = np.load(inputs)
    batches = np.split(rows, range(size, len(rows), size))

    with ExitStack() as stack:
        client = stack.enter_context(Client(scheduler or stack.enter_context(local_cluster())))
        client.wait_for_workers(1 if scheduler else LOCAL_WORKERS)
        # Each worker gets the weights once. As a plain argument they would go with every task.
        sent = client.scatter(model, broadcast=True, hash=False)
        tasks = [client.submit(infer, sent, batch) for batch in client.scatter(batches, hash=False)]
        results, workers = zip(*client.gather(tasks), strict=True)

    np.save(outputs, np.concatenate(results))
    for worker, count in Counter(workers).items():
        print(f"{worker}: {count} of {len(batches)} batches")


if __name__ == "__main__":
    main()

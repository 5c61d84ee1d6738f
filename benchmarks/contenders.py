"""fusec and its peers. Each imports its library late, in its own process and on its own clock."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.files import RowFiles


@dataclass(frozen=True)
class Job:
    """What one worker process is given."""

    files: RowFiles
    scratch: Path
    threads: int

    @property
    def artifact(self) -> Path:
        return self.scratch / "model.fgx"

    @property
    def outputs(self) -> Path:
        return self.scratch / "outputs.npz"


Call = Callable[[], Any]
"""The public call on fixed inputs. It gives one array or a sequence of them."""

Loader = Callable[[Job, Mapping[str, Any]], Call]


def compile_with_fusec(job: Job) -> Any:
    import fusec

    return fusec.compile(job.files.fg, weights=job.files.weights, threads=job.threads)


def load_fusec(job: Job, inputs: Mapping[str, Any]) -> Call:
    import fusec

    return partial(fusec.load(job.artifact, threads=job.threads), *inputs.values())


def load_onnxruntime(job: Job, inputs: Mapping[str, Any]) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(job.files.onnx, options, ["CPUExecutionProvider"])
    return partial(session.run, None, inputs)


# Each is named after its distribution, whose version the report prints.
PEERS: dict[str, Loader] = {"onnxruntime": load_onnxruntime}
CONTENDERS: dict[str, Loader] = {"fusec": load_fusec, **PEERS}

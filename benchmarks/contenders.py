"""fusec and its peers. Each imports its library late, in its own process and on its own clock."""

import os
import statistics
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.files import RowFiles
from benchmarks.timing import Call, time_calls

TRIAL_SECONDS = 0.5
UNTIL_EXIT = ExitStack()


@dataclass(frozen=True)
class Job:
    """One contender on one row."""

    contender: str
    files: RowFiles
    scratch: Path
    threads: int
    dims: Mapping[str, int] = field(default_factory=dict)
    """The sizes that an `.fg` file leaves open. An ONNX file has its own."""

    @property
    def artifact(self) -> Path:
        return self.scratch / "model.fgx"

    @property
    def outputs(self) -> Path:
        return self.scratch / "outputs.npz"


Inputs = Mapping[str, Any]


def compile_with_fusec(job: Job) -> Any:
    import fusec

    os.environ["FUSEC_CACHE_DIR"] = str(job.scratch / "cache")  # Empty, so the compilation is cold.
    if not job.files.fg.exists():
        return fusec.compile(job.files.onnx, threads=job.threads)
    return fusec.compile(
        job.files.fg, dims=job.dims, weights=job.files.weights, threads=job.threads
    )


def load_fusec(job: Job, inputs: Inputs) -> Call:
    import fusec

    if not job.artifact.exists():
        return partial(compile_with_fusec(job), *inputs.values())
    return partial(fusec.load(job.artifact, threads=job.threads), *inputs.values())


def load_onnxruntime(job: Job, inputs: Inputs) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(job.files.onnx, options, ["CPUExecutionProvider"])
    return partial(session.run, None, inputs)


def load_openvino(job: Job, inputs: Inputs) -> Call:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # It would choose bf16 on a chip that has it.
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
    }
    request = openvino.Core().compile_model(job.files.onnx, "CPU", settings).create_infer_request()
    return partial(request.infer, inputs, share_inputs=True, share_outputs=True)


def load_torch(job: Job, inputs: Inputs) -> Call:
    forwards, tensors = _in_torch(job, inputs)
    calls = [partial(forward, *tensors) for forward in forwards]
    if len(calls) == 1:
        return calls[0]
    return min(calls, key=lambda call: statistics.median(time_calls(call, TRIAL_SECONDS)))


def load_torch_compile(job: Job, inputs: Inputs) -> Call:
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(job.files.inductor_cache)
    import onnx
    import torch

    # Inductor chooses layouts itself, so one form of the model is enough.
    (forward, *_), tensors = _in_torch(job, inputs)
    for tensor, declared in zip(tensors, onnx.load(job.files.onnx).graph.input, strict=True):
        for axis, extent in enumerate(declared.type.tensor_type.shape.dim):
            if extent.dim_param:
                torch._dynamo.mark_dynamic(tensor, axis)
    call = partial(torch.compile(forward, fullgraph=True), *tensors)
    call()
    return call


def _in_torch(job: Job, inputs: Inputs) -> tuple[list[Callable[..., Any]], list[Any]]:
    import torch

    from benchmarks.rows import ALL_ROWS

    torch.set_num_threads(job.threads)
    forwards = ALL_ROWS[job.files.row].in_torch()
    UNTIL_EXIT.enter_context(torch.inference_mode())  # Once, so that no call pays for it.
    return forwards, [torch.from_numpy(array).clone() for array in inputs.values()]


@dataclass(frozen=True)
class Contender:
    distribution: str
    load: Callable[[Job, Inputs], Call]


PEERS = {
    "onnxruntime": Contender("onnxruntime", load_onnxruntime),
    "openvino": Contender("openvino", load_openvino),
    "torch": Contender("torch", load_torch),
    "torch.compile": Contender("torch", load_torch_compile),
}
CONTENDERS = {"fusec": Contender("fusec", load_fusec), **PEERS}

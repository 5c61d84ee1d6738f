"""PyTorch's use of the GPU: its settings, and calls replayed as CUDA graphs."""

import gc
import warnings
from collections.abc import Callable
from typing import Any

import torch

DEVICE = "cuda"
CALLS_BEFORE_CAPTURE = 3


def configure() -> None:
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    warnings.filterwarnings("ignore", message="TensorFloat32 tensor cores")


def release_memory() -> None:
    """fusec cannot allocate what PyTorch's allocator keeps for later."""
    gc.collect()
    torch.cuda.empty_cache()


class CapturedCall:
    """Calling it queues `function`'s kernels again, and they overwrite `outputs`."""

    def __init__(self, function: Callable[[], Any]) -> None:
        # The graph holds bare addresses, so the function's tensors and code must outlive it.
        self._function = function
        # Compiling, cuDNN's search and the libraries' set-up cannot happen during a capture.
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(CALLS_BEFORE_CAPTURE):
                function()
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        # By default, a call from any other thread, such as a driver's, could spoil the capture.
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            self.outputs = function()

    def __call__(self) -> None:
        self._graph.replay()

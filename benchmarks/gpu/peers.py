"""A row in PyTorch: the right answer, and each way of running it fast."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmarks.gpu import cuda
from benchmarks.gpu.row import Row
from benchmarks.row import Arrays


@dataclass(frozen=True)
class Peer:
    compiled: bool
    layout: str | None
    """NHWC or NCHW, where the row has convolutions."""

    @property
    def name(self) -> str:
        mode = "compile" if self.compiled else "eager"
        return f"{mode} {self.layout}" if self.layout else mode


def peers_of(row: Row, compile_peers: bool) -> list[Peer]:
    modes = (False, True) if compile_peers else (False,)
    layouts = ("NHWC", "NCHW") if row.channels_last else (None,)
    return [Peer(compiled, layout) for compiled in modes for layout in layouts]


def as_tuple(outputs: Any) -> tuple[Any, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def upload(row: Row, array: NDArray[Any]) -> Tensor:
    """One of fusec's inputs or outputs, with its axes in PyTorch's order."""
    tensor = torch.tensor(array, device=cuda.DEVICE)
    return tensor.permute(0, 3, 1, 2) if row.channels_last and tensor.ndim == 4 else tensor


class TorchRow:
    """A row's data on the GPU, and its outputs as computed in f64."""

    def __init__(self, row: Row, inputs: Arrays, weights: Arrays) -> None:
        self._row = row
        self._inputs = [upload(row, array) for array in inputs.values()]
        self._weights = {
            name: torch.tensor(array, device=cuda.DEVICE) for name, array in weights.items()
        }
        self._expected = self._reference()

    def capture(self, peer: Peer) -> cuda.CapturedCall:
        """The peer's call, run once and checked."""
        function = self._row.torch
        if peer.compiled:
            # Left alone, Inductor would turn the NCHW peer into a second NHWC one.
            options = {"layout_optimization": False} if peer.layout == "NCHW" else None
            function = torch.compile(function, fullgraph=True, dynamic=False, options=options)
        call = cuda.CapturedCall(partial(function, *self._arguments(peer.layout)))
        call()
        self.check(peer.name, as_tuple(call.outputs))
        return call

    def check(self, who: str, outputs: Sequence[Tensor]) -> float:
        """The worst difference in any output, as a share of that output's largest value."""
        errors: list[float] = []
        for position, (got, want) in enumerate(zip(outputs, self._expected, strict=True)):
            what = f"{who}'s output {position}"
            if got.shape != want.shape:
                raise ValueError(f"{what} has shape {list(got.shape)}, not {list(want.shape)}")
            error = float((got.double() - want).abs().max() / want.abs().max())
            if not error <= self._row.tolerance:
                raise ValueError(f"{what} differs from PyTorch's f64 result by {error:.1e}")
            errors.append(error)
        return max(errors)

    def _reference(self) -> tuple[Tensor, ...]:
        # A search for the fastest f64 convolutions would take longer than they do.
        searches, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
        try:
            return as_tuple(self._row.torch(*self._arguments("NCHW", torch.float64)))
        finally:
            torch.backends.cudnn.benchmark = searches

    def _arguments(self, layout: str | None, dtype: torch.dtype | None = None) -> tuple[Any, ...]:
        memory_format = torch.channels_last if layout == "NHWC" else torch.contiguous_format

        def convert(tensor: Tensor) -> Tensor:
            if dtype is not None and tensor.is_floating_point():
                tensor = tensor.to(dtype)
            return tensor.clone(memory_format=memory_format) if tensor.ndim == 4 else tensor

        weights = {name: convert(tensor) for name, tensor in self._weights.items()}
        return torch.nn.functional, *map(convert, self._inputs), weights

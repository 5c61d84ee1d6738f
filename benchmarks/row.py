"""What a row of the table must say: its data, its cost, and its program in each language."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from numpy.typing import NDArray
from safetensors.numpy import load_file

from benchmarks.onnx_graph import OnnxGraph

Arrays = dict[str, NDArray[Any]]

Forward = Callable[..., list[Any]]
"""A function from PyTorch's input tensors to its output tensors."""


@dataclass(frozen=True)
class Flops:
    """The cost of a row that arithmetic limits, by the direct algorithm."""

    count: int
    unit: ClassVar[str] = "FLOP"


@dataclass(frozen=True)
class Bytes:
    """The cost of a row that memory limits: its inputs and outputs, moved once."""

    count: int
    unit: ClassVar[str] = "B"


class Row(Protocol):
    """Rows import PyTorch and ONNX only when asked, which keeps a quick run quick."""

    @property
    def name(self) -> str: ...

    @property
    def shape(self) -> str: ...

    @property
    def cost(self) -> Flops | Bytes: ...

    def inputs(self) -> Arrays:
        """Seeded random inputs, in the order that the program takes them."""
        ...

    def in_torch(self) -> list[Forward]:
        """Each form that may be the fastest. The first defines the right answer."""
        ...


class WrittenRow(Row, Protocol):
    """A row that is written out here for each contender, and not imported."""

    @property
    def dims(self) -> dict[str, int]:
        """The sizes that its `.fg` source leaves open."""
        ...

    def weights(self) -> Arrays: ...

    def in_fg(self) -> str: ...

    def in_onnx(self, graph: OnnxGraph) -> list[str]:
        """Add the nodes to `graph`, with ONNX Runtime's fused operators, and name the outputs."""
        ...


def as_parameters(weights: Arrays, channels_last: bool = False) -> dict[str, Any]:
    """`torch.compile` takes parameters as constants, and any other tensor as an input."""
    import torch

    def parameter(tensor: Any) -> Any:
        if channels_last and tensor.ndim == 4:
            tensor = tensor.to(memory_format=torch.channels_last)
        return torch.nn.Parameter(tensor, requires_grad=False)

    return {name: parameter(torch.tensor(array)) for name, array in weights.items()}


def example(name: str) -> str:
    return (Path(__file__).parents[1] / "examples" / name).read_text()


def format_shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def download_weights(model: str) -> Arrays:
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download(model, "model.safetensors"))

"""One product or convolution, as an ONNX file that both contenders read."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from benchmarks.files import RowFiles
from benchmarks.kernels import Shapes, random_arrays
from benchmarks.onnx_graph import OnnxGraph
from benchmarks.row import Flops, format_shape

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    name: str
    shape: str
    operator: str
    inputs: Shapes
    weights: Shapes
    output: Shape
    terms: int
    """In the sum for each element of the output."""
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def group(self) -> str:
        return "convolutions" if self.operator == "Conv" else "matmuls"

    @property
    def cost(self) -> Flops:
        return Flops(2 * prod(self.output) * self.terms)

    def write(self, files: RowFiles) -> None:
        files.folder.mkdir(parents=True, exist_ok=True)
        inputs = random_arrays(self.inputs, seed=0)
        np.savez(files.inputs, **inputs)
        graph = OnnxGraph(inputs, random_arrays(self.weights, seed=1))
        result = graph.add("", self.operator, *self.inputs, *self.weights, **self.attributes)
        graph.save(files.onnx, {result: np.empty(self.output, np.float32)})


def matmul(name: str, left: Shape, right: Shape, constant: bool = True) -> Case:
    """`constant` says whether the right operand is a weight, which can be packed ahead."""
    batch = np.broadcast_shapes(left[:-2], right[:-2])
    columns = right[-1:] if len(right) > 1 else ()
    return Case(
        name=f"matmul_{name}",
        shape=f"{format_shape(left)} @ {format_shape(right)}{' const' * constant}",
        operator="MatMul",
        inputs={"a": left} if constant else {"a": left, "b": right},
        weights={"b": right} if constant else {},
        output=(*batch, left[-2], *columns),
        terms=left[-1],
    )


def matmul_transposed(name: str, left: Shape, right: Shape) -> Case:
    """Two inputs, of which the right one is transposed."""
    return Case(
        name=f"matmul_{name}",
        shape=f"{format_shape(left)} @ {format_shape(right)}.T",
        operator="Gemm",
        inputs={"a": left, "b": right},
        weights={},
        output=(left[0], right[0]),
        terms=left[1],
        attributes={"transB": 1},
    )


def conv(
    name: str,
    image: Shape,
    channels: int,
    window: Shape,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
    padded: bool = True,
) -> Case:
    """Channels first on both sides, with constant filters and a bias."""
    batch, depth, *extents = image
    pads = [dilation * (size // 2) if padded else 0 for size in window]
    positions = [
        (extent + 2 * pad - dilation * (size - 1) - 1) // stride + 1
        for extent, pad, size in zip(extents, pads, window, strict=True)
    ]
    filters = (channels, depth // groups, *window)
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    described = [f"{option} {value}" for option, value in options.items() if value > 1]
    return Case(
        name=f"conv_{name}",
        shape=", ".join([f"{format_shape(image)} * {format_shape(filters)}", *described]),
        operator="Conv",
        inputs={"x": image},
        weights={"w": filters, "bias": (channels,)},
        output=(batch, channels, *positions),
        terms=prod(filters[1:]),
        attributes={
            "strides": [stride] * len(window),
            "dilations": [dilation] * len(window),
            "pads": pads * 2,
            "group": groups,
        },
    )

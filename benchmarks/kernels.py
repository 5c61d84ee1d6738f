"""The single-kernel rows, each spelled in `.fg`, ONNX and PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from benchmarks.onnx_graph import OnnxGraph
from benchmarks.row import Arrays, Bytes, Flops, Forward, WrittenRow, as_parameters, format_shape

Shapes = dict[str, tuple[int, ...]]


def random_arrays(shapes: Shapes, seed: int) -> Arrays:
    random = np.random.default_rng(seed)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def passes_over(shape: tuple[int, ...], count: int) -> Bytes:
    return Bytes(count * prod(shape) * np.float32().nbytes)


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A row on random f32 data. Each spelling sees the inputs and the weights by name."""

    name: str
    cost: Flops | Bytes
    input_shapes: Shapes
    weight_shapes: Shapes = field(default_factory=dict)
    dims: dict[str, int] = field(default_factory=dict)
    fg: str
    onnx: Callable[[OnnxGraph], str]
    torch: Callable[..., Any]
    """Takes `torch.nn.functional`, then the inputs, then the weights."""

    @property
    def shape(self) -> str:
        return format_shape(next(iter(self.input_shapes.values())))

    def inputs(self) -> Arrays:
        return random_arrays(self.input_shapes, seed=0)

    def weights(self) -> Arrays:
        return random_arrays(self.weight_shapes, seed=1)

    def in_fg(self) -> str:
        inputs = ", ".join(f"{name}: f32{list(shape)}" for name, shape in self.input_shapes.items())
        weights = "".join(f'  {name} = weight("{name}")\n' for name in self.weight_shapes)
        return f"graph kernel({inputs}) {{\n{weights}  return {self.fg}\n}}\n"

    def in_onnx(self, graph: OnnxGraph) -> list[str]:
        return [self.onnx(graph)]

    def in_torch(self) -> list[Forward]:
        import torch

        weights = list(as_parameters(self.weights()).values())
        return [lambda *inputs: [self.torch(torch.nn.functional, *inputs, *weights)]]


def chain(links: int, length: int) -> Kernel:
    """Five operations a link, on so little data that the row times the call itself."""

    def repeat(link: Callable[[Any], Any], x: Any) -> Any:
        for _ in range(links):
            x = link(x)
        return x

    return Kernel(
        name="chain",
        cost=passes_over((length,), 2),
        input_shapes={"x": (length,)},
        weight_shapes={"a": (length,), "b": (length,), "c": (length,)},
        fg=repeat(lambda x: f"tanh(relu({x} * a + b) - c)", "x"),
        onnx=lambda g: repeat(lambda x: g.Tanh(g.Sub(g.Relu(g.Add(g.Mul(x, "a"), "b")), "c")), "x"),
        torch=lambda _, x, a, b, c: repeat(lambda x: ((x * a + b).relu() - c).tanh(), x),
    )


MATRIX = (4096, 1024)

KERNELS: list[WrittenRow] = [
    Kernel(
        name="gelu",
        cost=passes_over(MATRIX, 3),
        input_shapes={"x": MATRIX, "residual": MATRIX},
        weight_shapes={"bias": MATRIX[1:]},
        fg="gelu(x + bias) + residual",
        onnx=lambda g: g.Add(g.fused("BiasGelu", "x", "bias"), "residual"),
        torch=lambda f, x, residual, bias: f.gelu(x + bias) + residual,
    ),
    Kernel(
        name="layer_norm",
        cost=passes_over(MATRIX, 2),
        input_shapes={"x": MATRIX},
        weight_shapes={"scale": MATRIX[1:], "bias": MATRIX[1:]},
        fg="layer_norm(x, scale, bias, eps=1e-5)",
        onnx=lambda g: g.LayerNormalization("x", "scale", "bias", epsilon=1e-5),
        torch=lambda f, x, scale, bias: f.layer_norm(x, scale.shape, scale, bias, eps=1e-5),
    ),
    Kernel(
        name="softmax",
        cost=passes_over(MATRIX, 2),
        input_shapes={"x": MATRIX},
        fg="softmax(x)",
        onnx=lambda g: g.Softmax("x"),
        torch=lambda f, x: f.softmax(x, dim=-1),
    ),
    Kernel(
        name="matmul",
        cost=Flops(2 * 1024**3),
        input_shapes={"x": (1024, 1024)},
        weight_shapes={"w": (1024, 1024), "bias": (1024,)},
        fg="relu(x @ w + bias)",
        onnx=lambda g: g.Relu(g.Gemm("x", "w", "bias")),
        torch=lambda _, x, w, bias: bias.addmm(x, w).relu(),
    ),
    Kernel(
        name="conv",
        cost=Flops(2 * 56 * 56 * 64 * 64 * 3 * 3),
        input_shapes={"x": (1, 64, 56, 56)},
        weight_shapes={"w": (64, 64, 3, 3), "bias": (64,)},
        fg="relu(conv(x, w, bias, padding=1))",
        onnx=lambda g: g.Relu(g.Conv("x", "w", "bias", pads=[1] * 4)),
        torch=lambda f, x, w, bias: f.conv2d(x, w, bias, padding=1).relu(),
    ),
    Kernel(
        name="depthwise",
        cost=passes_over((144, 56, 56), 2),
        input_shapes={"x": (1, 144, 56, 56)},
        weight_shapes={"w": (144, 1, 3, 3)},
        fg="conv(x, w, padding=1, groups=144)",
        onnx=lambda g: g.Conv("x", "w", pads=[1] * 4, group=144),
        torch=lambda f, x, w: f.conv2d(x, w, padding=1, groups=144),
    ),
    Kernel(
        name="attention",
        cost=Flops(2 * 2 * 12 * 512 * 512 * 64),
        input_shapes=dict.fromkeys("qkv", (1, 12, 512, 64)),
        fg="attention(q, k, v)",
        onnx=lambda g: g.Attention("q", "k", "v"),
        torch=lambda f, q, k, v: f.scaled_dot_product_attention(q, k, v),
    ),
    chain(links=4, length=256),
]

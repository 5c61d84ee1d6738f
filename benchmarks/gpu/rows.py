"""Every row of the GPU table, by the name that the command line takes."""

from dataclasses import replace
from typing import Any

from benchmarks.gpu.encoders import bert_row, minilm_row
from benchmarks.gpu.parts import filters
from benchmarks.gpu.resnets import resnet18_row, resnet50_row
from benchmarks.gpu.row import Normal, Row
from benchmarks.kernels import passes_over
from benchmarks.row import Flops

# The rows that memory limits are several times larger than a GPU's last cache.
MATRIX = (16384, 4096)
BINDABLE = (8192, 4096)
"""128 MiB, which is all that WebGPU binds."""
FEATURE_MAPS = (64, 56, 56, 144)
MEMORY_GOALS = {"opencl": 0.9, "cuda": 0.97}
TENSOR_CORE_GOALS = {"opencl": 0.45, "cuda": 0.95}

CONV = Row(
    name="conv",
    cost=Flops(2 * 64 * 28 * 28 * 256 * 256 * 3 * 3),
    input_data={"x": Normal((64, 28, 28, 256))},
    weight_data={"w": filters(256, 256, 3, 3), "bias": Normal((256,))},
    channels_last=True,
    fg='channels_last(relu(conv(channels_first(x), weight("w"), weight("bias"), padding=1)))',
    torch=lambda f, x, w: f.conv2d(x, w["w"], w["bias"], padding=1).relu(),
)
ATTENTION = Row(
    name="attention",
    cost=Flops(2 * 2 * 8 * 16 * 2048 * 2048 * 64),
    input_data=dict.fromkeys("qkv", Normal((8, 16, 2048, 64))),
    fg="attention(q, k, v)",
    torch=lambda f, q, k, v, _: f.scaled_dot_product_attention(q, k, v),
)


def conv_gradient(dy: Any, x: Any, filters: Any, position: int) -> Any:
    """Of `CONV`, by its input (0) or its filters (1), of which only the shape and layout count."""
    import torch

    ones, wanted = [1, 1], [position == 0, position == 1, False]
    return torch.ops.aten.convolution_backward(
        dy, x, filters, None, ones, ones, ones, False, [0, 0], 1, wanted
    )[position]


def memory_rows(matrix: tuple[int, int], suffix: str, goals: dict[str, float]) -> list[Row]:
    return [
        Row(
            name=f"gelu{suffix}",
            cost=passes_over(matrix, 3),
            input_data={"x": Normal(matrix), "residual": Normal(matrix)},
            weight_data={"bias": Normal(matrix[1:])},
            fg='gelu(x + weight("bias")) + residual',
            torch=lambda f, x, residual, w: f.gelu(x + w["bias"]) + residual,
            goals=goals,
        ),
        Row(
            name=f"layer_norm{suffix}",
            cost=passes_over(matrix, 2),
            input_data={"x": Normal(matrix, mean=0.5, deviation=2)},
            weight_data={"scale": Normal(matrix[1:]), "bias": Normal(matrix[1:])},
            fg='layer_norm(x, weight("scale"), weight("bias"), eps=1e-5)',
            torch=lambda f, x, w: f.layer_norm(x, x.shape[1:], w["scale"], w["bias"], eps=1e-5),
            goals=goals,
        ),
        Row(
            name=f"softmax{suffix}",
            cost=passes_over(matrix, 2),
            input_data={"x": Normal(matrix)},
            fg="softmax(x)",
            torch=lambda f, x, _: f.softmax(x, dim=-1),
            goals=goals,
        ),
        Row(
            name=f"transpose{suffix}",
            cost=passes_over(matrix, 3),
            input_data={"x": Normal(matrix), "y": Normal(matrix[::-1])},
            fg="y + x.T",
            # PyTorch lays the sum out like its first operand, so in this order both sides agree.
            torch=lambda f, x, y, _: y + x.T,
            goals=goals,
        ),
        Row(
            name=f"column_sums{suffix}",
            cost=passes_over(matrix, 1),
            input_data={"x": Normal(matrix)},
            fg="sum(x, axis=0)",
            torch=lambda f, x, _: x.sum(0),
            goals=goals,
        ),
    ]


KERNELS = [
    *memory_rows(MATRIX, "", MEMORY_GOALS),
    *memory_rows(BINDABLE, "_128m", {"vulkan": 0.8, "webgpu": 0.8}),
    Row(
        name="matmul",
        cost=Flops(2 * 4096**3),
        input_data={"a": Normal((4096, 4096)), "b": filters(4096, 4096)},
        weight_data={"bias": Normal((4096,))},
        fg='relu(a @ b + weight("bias"))',
        torch=lambda _, a, b, w: w["bias"].addmm(a, b).relu(),
        goals={"opencl": 0.75, "vulkan": 0.6, "webgpu": 0.6},
    ),
    CONV,
    Row(
        name="depthwise",
        cost=passes_over(FEATURE_MAPS, 2),
        input_data={"x": Normal(FEATURE_MAPS)},
        weight_data={"w": filters(144, 1, 3, 3)},
        channels_last=True,
        fg='channels_last(conv(channels_first(x), weight("w"), padding=1, groups=144))',
        torch=lambda f, x, w: f.conv2d(x, w["w"], padding=1, groups=144),
    ),
    ATTENTION,
]

HALF_KERNELS = [
    Row(
        name="matmul_f16",
        cost=Flops(2 * 4096**3),
        dtype="f16",
        input_data={"a": Normal((4096, 4096)), "b": filters(4096, 4096)},
        weight_data={"bias": Normal((4096,))},
        fg='gelu(a @ b + weight("bias"))',
        torch=lambda f, a, b, w: f.gelu(w["bias"].addmm(a, b)),
        goals=TENSOR_CORE_GOALS,
    ),
    replace(CONV, name="conv_f16", dtype="f16", goals=TENSOR_CORE_GOALS),
    replace(
        CONV,
        name="conv_dgrad_f16",
        dtype="f16",
        input_data={"dy": CONV.input_data["x"]},
        fg='channels_last(conv_grad_input(channels_first(dy), weight("w"), '
        "channels_first(dy).shape, padding=1))",
        torch=lambda _, dy, w: conv_gradient(dy, dy, w["w"], 0),
        goals={"cuda": 0.7},
    ),
    replace(
        CONV,
        name="conv_wgrad_f16",
        dtype="f16",
        input_data=dict.fromkeys(("x", "dy"), CONV.input_data["x"]),
        # The gradient is channels-last too, as cuDNN writes it for such inputs.
        fg="channels_last(conv_grad_weight(channels_first(x), channels_first(dy), "
        'weight("w").shape, padding=1))',
        torch=lambda _, x, dy, w: conv_gradient(dy, x, w["w"], 1),
        goals={"cuda": 0.7},
    ),
    replace(ATTENTION, name="attention_f16", dtype="f16", goals={"cuda": 0.7}),
]

MODELS = [
    resnet18_row("resnet18", batch=32, goals={"opencl": 0.6}),
    minilm_row("minilm", batch=32, seq=128),
    resnet50_row("resnet50", batch=1, goals={"cuda": 1.1}),
    resnet50_row("resnet50_batch", batch=64, goals={"cuda": 0.8}),
    bert_row("bert", batch=1, seq=128, goals={"cuda": 1.1}),
    bert_row("bert_batch", batch=32, seq=128, goals={"cuda": 0.8}),
]

ROWS = {row.name: row for row in KERNELS + HALF_KERNELS + MODELS}

"""The networks of examples/ as rows. Their weights are random, so nothing is downloaded."""

import re
from collections.abc import Mapping
from math import prod
from typing import Any

from benchmarks import minilm, resnet18
from benchmarks.gpu.row import Normal, Row
from benchmarks.minilm import EPSILON, HEADS, LAYERS, VOCABULARY, WIDTH
from benchmarks.row import example

Weights = dict[str, Normal]


def graph_as_function(text: str) -> str:
    """`import` ignores a file's graph, and a row must call it with its own input types."""

    def header(graph: re.Match[str]) -> str:
        parameters = re.findall(r"(\w+):", graph["inputs"])
        return f"fn {graph['name']}({', '.join(parameters)})"

    return re.sub(r"^graph (?P<name>\w+)\((?P<inputs>[^)]*)\)", header, text, flags=re.MULTILINE)


def filters(*shape: int) -> Normal:
    """Scaled so that the layer's outputs are about as large as its inputs."""
    return Normal(shape, deviation=prod(shape[1:]) ** -0.5)


def dense_weights(name: str, outputs: int, inputs: int) -> Weights:
    return {
        f"{name}.weight": filters(outputs, inputs),
        f"{name}.bias": Normal((outputs,), deviation=0.1),
    }


def norm_weights(name: str, width: int) -> Weights:
    return {
        f"{name}.weight": Normal((width,), mean=1, deviation=0.15),
        f"{name}.bias": Normal((width,), deviation=0.2),
    }


def resnet18_weights() -> Weights:
    def conv_norm(conv: str, norm: str, outputs: int, inputs: int, size: int) -> Weights:
        return {
            f"{conv}.weight": filters(outputs, inputs, size, size),
            **norm_weights(norm, outputs),
            f"{norm}.running_mean": Normal((outputs,), deviation=0.2),
            f"{norm}.running_var": Normal((outputs,), mean=1, deviation=0.15),
        }

    width = 64
    weights = conv_norm("conv1", "bn1", width, 3, 7)
    for block, stride in resnet18.BLOCK_STRIDES.items():
        narrow, width = width, width * stride
        weights |= conv_norm(f"{block}.conv1", f"{block}.bn1", width, narrow, 3)
        weights |= conv_norm(f"{block}.conv2", f"{block}.bn2", width, width, 3)
        if stride > 1:
            weights |= conv_norm(f"{block}.downsample.0", f"{block}.downsample.1", width, narrow, 1)
    return weights | dense_weights("fc", 1000, width)


def resnet18_row(name: str, batch: int, goals: Mapping[str, float]) -> Row:
    channels, height, width = resnet18.IMAGE
    return Row(
        name=name,
        cost=resnet18.ResNet18(name, batch).cost,
        input_data={"image": Normal((batch, height, width, channels))},
        weight_data=resnet18_weights(),
        channels_last=True,
        library=graph_as_function(example("resnet18.fg")),
        fg="resnet18(channels_first(image))",
        torch=resnet18.forward,
        goals=goals,
    )


def minilm_weights() -> Weights:
    tables = {"word": VOCABULARY, "position": 512, "token_type": 2}
    weights = {
        f"embeddings.{table}_embeddings.weight": Normal((length, WIDTH))
        for table, length in tables.items()
    }
    weights |= norm_weights("embeddings.LayerNorm", WIDTH)
    for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            weights |= dense_weights(f"{layer}.attention.{part}", WIDTH, WIDTH)
        weights |= norm_weights(f"{layer}.attention.output.LayerNorm", WIDTH)
        weights |= dense_weights(f"{layer}.intermediate.dense", 4 * WIDTH, WIDTH)
        weights |= dense_weights(f"{layer}.output.dense", WIDTH, 4 * WIDTH)
        weights |= norm_weights(f"{layer}.output.LayerNorm", WIDTH)
    return weights


def minilm_forward(f: Any, ids: Any, mask: Any, weights: Mapping[str, Any]) -> tuple[Any, Any]:
    """Plain tensor code, so that nothing reads the mask on the host during a graph's capture."""

    def dense(x: Any, name: str) -> Any:
        return f.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(x: Any, name: str) -> Any:
        scale, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return f.layer_norm(x, (WIDTH,), scale, bias, EPSILON)

    def heads(x: Any, name: str) -> Any:
        return dense(x, name).view(*ids.shape, HEADS, WIDTH // HEADS).transpose(1, 2)

    x = f.embedding(ids, weights["embeddings.word_embeddings.weight"])
    x = x + weights["embeddings.token_type_embeddings.weight"][0]
    x = norm(x + weights["embeddings.position_embeddings.weight"][: ids.shape[1]], "embeddings")
    for i in range(LAYERS):
        layer = f"encoder.layer.{i}"
        q, k, v = [heads(x, f"{layer}.attention.self.{to}") for to in ("query", "key", "value")]
        mixed = f.scaled_dot_product_attention(q, k, v, attn_mask=mask[:, None, None, :])
        mixed = mixed.transpose(1, 2).reshape(x.shape)
        x = norm(x + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = f.gelu(dense(x, f"{layer}.intermediate.dense"))
        x = norm(x + dense(wide, f"{layer}.output.dense"), f"{layer}.output")
    keep = mask[:, :, None]
    return x, f.normalize((x * keep).sum(1) / keep.sum(1))


def minilm_row(name: str, batch: int, seq: int) -> Row:
    model = minilm.MiniLM(name, batch, seq)
    return Row(
        name=name,
        cost=model.cost,
        input_data=model.inputs(),
        weight_data=minilm_weights(),
        library=graph_as_function(example("minilm.fg")),
        fg="minilm(ids, mask)",
        torch=minilm_forward,
    )

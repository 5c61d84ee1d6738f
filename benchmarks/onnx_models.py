"""Rows that fusec, ONNX Runtime and OpenVINO read from one ONNX file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks import minilm
from benchmarks.row import Arrays, Bytes, Flops, Forward, format_shape

IMAGE = (3, 224, 224)


@dataclass(frozen=True, kw_only=True)
class OnnxModel:
    name: str
    shape: str
    cost: Flops | Bytes
    file: str
    """Its name in `benchmarks.imported.models`."""
    fixed: dict[str, int]
    """The named sizes that every contender is told."""
    inputs: Callable[[], Arrays]
    in_torch: Callable[[], list[Forward]]
    unquantised: "OnnxModel | None" = None
    """For a quantised model, the row that it was made from."""


def transformer_multiplies(layers: int, width: int, tokens: int) -> int:
    return layers * tokens * (12 * width**2 + 2 * tokens * width)


def logits_of(name: str, channels_last: bool = False) -> Forward:
    import torch

    from benchmarks.imported.models import pytorch_model

    model = pytorch_model(name)
    if channels_last:
        model.to(memory_format=torch.channels_last)
    return lambda images: [model(images).logits]


def classifier(name: str, file: str, multiplies: int, batch: int = 1) -> OnnxModel:
    shape, model = (batch, *IMAGE), file.removesuffix("_dynamo")
    return OnnxModel(
        name=name,
        shape=format_shape(shape),
        cost=Flops(2 * batch * multiplies),
        file=file,
        fixed={"batch": batch},
        inputs=lambda: {"pixel_values": np.random.default_rng(0).standard_normal(shape, "f4")},
        in_torch=lambda: [logits_of(model, channels_last=True), logits_of(model)],
    )


def distilgpt2(tokens: int) -> OnnxModel:
    width, vocabulary = 768, 50257

    def inputs() -> Arrays:
        ids = np.random.default_rng(0).integers(vocabulary, size=(1, tokens))
        return {"input_ids": ids, "attention_mask": np.ones_like(ids)}

    def in_torch() -> list[Forward]:
        from benchmarks.imported.models import pytorch_model

        model = pytorch_model("distilgpt2")
        return [lambda ids, mask: [model(ids, attention_mask=mask).logits]]

    return OnnxModel(
        name="distilgpt2",
        shape=format_shape((1, tokens)),
        cost=Flops(2 * (transformer_multiplies(6, width, tokens) + tokens * width * vocabulary)),
        file="distilgpt2_dynamo",
        fixed={"batch": 1, "seq": tokens},
        inputs=inputs,
        in_torch=in_torch,
    )


def smollm2(past: int) -> OnnxModel:
    """One step of decoding. The length of the past stays open, as it grows with each step."""
    parameters, cached_per_token = 134_515_008, 30 * 2 * 3 * 64

    def load() -> Any:
        import torch
        from transformers import AutoModelForCausalLM

        from examples.generate import MODEL

        return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def inputs() -> Arrays:
        """The cache is the model's own, after a random prompt."""
        import torch

        model = load()
        ids = np.random.default_rng(0).integers(model.config.vocab_size, size=(1, past + 1))
        with torch.inference_mode():
            cache = model(torch.from_numpy(ids[:, :past]), logits_to_keep=1).past_key_values
        return {
            "input_ids": ids[:, past:],
            "attention_mask": np.ones_like(ids),
            "position_ids": np.array([[past]]),
            **{
                f"past.{number}.{part}": tensor.contiguous().numpy()
                for number, layer in enumerate(cache.layers)
                for part, tensor in (("key", layer.keys), ("value", layer.values))
            },
        }

    def in_torch() -> list[Forward]:
        from transformers import DynamicCache

        model = load()

        def step(ids: Any, mask: Any, positions: Any, *cached: Any) -> list[Any]:
            cache = DynamicCache(config=model.config)
            for layer, keys, values in zip(cache.layers, cached[::2], cached[1::2], strict=True):
                layer.lazy_initialization(keys, values)
                layer.keys, layer.values = keys, values  # `update` would copy them.
            logits = model(ids, mask, positions, past_key_values=cache, use_cache=True).logits
            return [logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]

        return [step]

    return OnnxModel(
        name="smollm2",
        shape=f"1 after {past}",
        cost=Bytes(4 * (parameters + (2 * past + 1) * cached_per_token)),
        file="smollm2",
        fixed={"batch": 1, "seq": 1},
        inputs=inputs,
        in_torch=in_torch,
    )


def published_minilm(tokens: int) -> OnnxModel:
    def inputs() -> Arrays:
        ids = np.random.default_rng(0).integers(minilm.VOCABULARY, size=(1, tokens))
        return {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }

    def in_torch() -> list[Forward]:
        from transformers import AutoModel

        bert = AutoModel.from_pretrained(minilm.MODEL)
        return [lambda ids, mask, types: [bert(ids, mask, types).last_hidden_state]]

    return OnnxModel(
        name="minilm_onnx",
        shape=format_shape((1, tokens)),
        cost=Flops(2 * transformer_multiplies(minilm.LAYERS, minilm.WIDTH, tokens)),
        file="minilm",
        fixed={"batch_size": 1, "sequence_length": tokens},
        inputs=inputs,
        in_torch=in_torch,
    )


resnet50 = partial(classifier, file="resnet50", multiplies=4_089_184_256)

RESNET50 = resnet50("resnet50")
RESNET50_BATCH = resnet50("resnet50_batch", batch=8)
MOBILENETV2 = classifier("mobilenetv2", "mobilenetv2_dynamo", 300_774_272)
VIT = classifier(
    "vit", "vit_dynamo", transformer_multiplies(12, 768, 197) + 768 * (196 * 768 + 1000)
)
DISTILGPT2 = distilgpt2(tokens=128)
SMOLLM2 = smollm2(past=256)
MINILM = published_minilm(tokens=128)
MINILM_QUANTISED = replace(
    MINILM, name="minilm_quantised", file="minilm_quantised", unquantised=MINILM
)

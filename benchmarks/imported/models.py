"""The models: where each file comes from, and inputs for it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fusec

MINILM = "Xenova/all-MiniLM-L6-v2"
_IMAGES = {"pixel_values": ((2, 3, 224, 224), {0: "batch"})}
_TOKENS = dict.fromkeys(("input_ids", "attention_mask"), ((2, 7), {0: "batch", 1: "seq"}))
_SOUND = {"samples": ((2, 16000), {0: "batch", 1: "length"})}


@dataclass(frozen=True)
class Model:
    make: Callable[[Path], Path]
    """Gives the file, and writes it to the path if it is not a published one."""
    tolerance: float = 1e-4
    """Of the largest difference from ONNX Runtime, as a share of the largest output."""


def _published(repository: str, name: str, _: Path) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


def pytorch_model(name: str) -> Any:
    """The model of `transformers` that the file of this name is exported from."""
    kind, repository, _ = _FROM_PYTORCH[name]
    return _from_transformers(kind, repository)


def _from_transformers(kind: str, repository: str | None) -> Any:
    """An image model with no repository gets random weights."""
    import torch
    import transformers

    architecture = getattr(transformers, kind)
    if repository:
        model = architecture.from_pretrained(repository)
    else:
        torch.manual_seed(0)
        model = architecture(architecture.config_class(num_labels=1000))
        _calibrate(model, torch.randn(4, 3, 224, 224))
    model.config.use_cache = False
    return model.eval()


def _calibrate(model: Any, images: Any) -> None:
    """Without true statistics in its batch norms, a random model's values vanish or saturate."""
    import torch

    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            # As after training, most values pass the activation.
            torch.nn.init.uniform_(module.bias, 0.5, 1.5)
    with torch.no_grad():
        model.train()(images)


def _exported(kind: str, repository: str | None, inputs: dict, dynamo: bool, path: Path) -> Path:
    if path.exists():
        return path

    import torch

    model = _from_transformers(kind, repository)

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *values):
            first, *others = values
            return self.model(first, **dict(zip(list(inputs)[1:], others, strict=True))).logits

    examples = tuple(
        torch.ones(shape, dtype=torch.long) if name in _TOKENS else torch.randn(shape)
        for name, (shape, _) in inputs.items()
    )
    axes = {name: named for name, (_, named) in inputs.items()}
    options = {"dynamic_shapes": (tuple(axes.values()),)} if dynamo else {"dynamic_axes": axes}
    path.parent.mkdir(parents=True, exist_ok=True)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Logits().eval(),
            examples,
            path,
            input_names=list(inputs),
            dynamo=dynamo,
            verbose=False,
            **options,
        )
    return path


def _smollm2(path: Path) -> Path:
    if not path.exists():
        import torch
        from transformers import AutoModelForCausalLM

        from examples.generate import MODEL, export

        export(AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32), path)
    return path


_FROM_PYTORCH = {
    "resnet50": ("ResNetForImageClassification", "microsoft/resnet-50", _IMAGES),
    "vit": ("ViTForImageClassification", "google/vit-base-patch16-224", _IMAGES),
    "mobilenetv2": ("MobileNetV2ForImageClassification", None, _IMAGES),
    "distilgpt2": ("GPT2LMHeadModel", "distilbert/distilgpt2", _TOKENS),
    "wav2vec2": ("Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h", _SOUND),
}

MODELS = {
    "minilm": Model(partial(_published, MINILM, "onnx/model.onnx")),
    # A last bit of difference before a rounding to 8 bits is a whole step after it.
    "minilm_quantised": Model(partial(_published, MINILM, "onnx/model_quantized.onnx"), 5e-2),
    **{
        name + "_dynamo" * dynamo: Model(partial(_exported, *source, dynamo))
        for name, source in _FROM_PYTORCH.items()
        for dynamo in (False, True)
    },
    "smollm2": Model(_smollm2),
}


def inputs_for(
    executable: fusec.Executable, batch: int, length: int, past: int = 0
) -> dict[str, np.ndarray]:
    """Random inputs. The last row of a mask ends in padding."""
    sizes = {
        **dict.fromkeys(("batch", "batch_size"), batch),
        **dict.fromkeys(("seq", "sequence_length"), length),
        "length": 320 * length + 123,
        "past": past,
        "total": past + length,
    }
    random, inputs = np.random.default_rng([batch, length, past]), {}
    for name, dtype, declared in executable.inputs:
        shape = [sizes[each] if isinstance(each, str) else each for each in declared]
        if name == "attention_mask":
            values = np.ones(shape)
            values[-1, shape[1] - length // 3 :] = 0
        elif name == "position_ids":
            values = np.broadcast_to(np.arange(past, past + length), shape)
        elif dtype.kind == "i":
            values = random.integers(2 if name == "token_type_ids" else 1000, size=shape)
        else:
            values = random.standard_normal(shape)
        inputs[name] = np.ascontiguousarray(values, dtype)
    return inputs

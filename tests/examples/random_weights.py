"""Weights with the names and shapes of the published models, so that tests download nothing."""

import numpy as np


def resnet18_shapes():
    shapes = {"fc.weight": (1000, 512), "fc.bias": (1000,)}

    def conv_norm(conv, norm, outputs, inputs, size):
        shapes[f"{conv}.weight"] = (outputs, inputs, size, size)
        for part in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{norm}.{part}"] = (outputs,)

    conv_norm("conv1", "bn1", 64, 3, 7)
    inputs = 64
    for stage, width in enumerate((64, 128, 256, 512), start=1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            conv_norm(f"{block}.conv1", f"{block}.bn1", width, inputs, 3)
            conv_norm(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            if inputs != width:
                conv_norm(f"{block}.downsample.0", f"{block}.downsample.1", width, inputs, 1)
            inputs = width
    return shapes


def minilm_shapes():
    layer = {
        "attention.self.query": (384, 384),
        "attention.self.key": (384, 384),
        "attention.self.value": (384, 384),
        "attention.output.dense": (384, 384),
        "attention.output.LayerNorm": (384,),
        "intermediate.dense": (1536, 384),
        "output.dense": (384, 1536),
        "output.LayerNorm": (384,),
    }
    modules = {f"encoder.layer.{i}.{name}": layer[name] for i in range(6) for name in layer}
    modules["embeddings.LayerNorm"] = (384,)
    return {
        "embeddings.word_embeddings.weight": (30522, 384),
        "embeddings.position_embeddings.weight": (512, 384),
        "embeddings.token_type_embeddings.weight": (2, 384),
        **{f"{name}.weight": shape for name, shape in modules.items()},
        **{f"{name}.bias": shape[:1] for name, shape in modules.items()},
    }


def random_weights(shapes):
    """Scaled so that activations stay near one through every layer."""
    random = np.random.default_rng(0)

    def draw(name, shape):
        if len(shape) > 1:
            return random.standard_normal(shape, np.float32) / np.prod(shape[1:]) ** 0.5
        if name.endswith(("weight", "running_var")):
            return random.uniform(0.5, 1.5, shape)
        return random.uniform(-0.1, 0.1, shape)

    return {name: draw(name, shape).astype(np.float32) for name, shape in shapes.items()}

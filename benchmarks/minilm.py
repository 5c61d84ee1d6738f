"""all-MiniLM-L6-v2 with its real weights: token states and sentence embeddings."""

from dataclasses import dataclass

import numpy as np

from benchmarks.onnx_graph import OnnxGraph
from benchmarks.row import Arrays, Flops, Forward, download_weights, example, format_shape

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, WIDTH, VOCABULARY = 6, 12, 384, 30522
EPSILON = 1e-12


@dataclass(frozen=True)
class MiniLM:
    name: str
    batch: int
    seq: int

    @property
    def shape(self) -> str:
        return format_shape((self.batch, self.seq))

    @property
    def cost(self) -> Flops:
        multiplies_per_token = 12 * WIDTH**2 + 2 * self.seq * WIDTH
        return Flops(2 * LAYERS * self.batch * self.seq * multiplies_per_token)

    @property
    def dims(self) -> dict[str, int]:
        return {"batch": self.batch, "seq": self.seq}

    def inputs(self) -> Arrays:
        """The first sentence fills its row, and the others end early, as in a padded batch."""
        ids = np.random.default_rng(0).integers(VOCABULARY, size=(self.batch, self.seq))
        lengths = np.linspace(self.seq, self.seq // 2, self.batch)
        return {"ids": ids, "mask": np.arange(self.seq) < lengths[:, None]}

    def weights(self) -> Arrays:
        return download_weights(MODEL)

    def in_fg(self) -> str:
        return example("minilm.fg")

    def in_onnx(self, graph: OnnxGraph) -> list[str]:
        """The fused form that ONNX Runtime's own transformer optimiser gives a BERT."""
        from onnx import TensorProto

        weights = graph.weights

        def matmul(x: str, name: str) -> str:
            return graph.MatMul(x, weights[f"{name}.weight"].T)

        def add_and_norm(x: str, update: str, name: str) -> str:
            constants = (f"{name}.LayerNorm.weight", f"{name}.LayerNorm.bias", f"{name}.dense.bias")
            update = matmul(update, f"{name}.dense")
            return graph.fused("SkipLayerNormalization", update, x, *constants, epsilon=EPSILON)

        def self_attention(x: str, mask: str, name: str) -> str:
            w, bias = (
                np.concatenate([weights[f"{name}.{to}.{part}"] for to in ("query", "key", "value")])
                for part in ("weight", "bias")
            )
            return graph.fused("Attention", x, w.T, bias, mask, num_heads=HEADS)

        offsets = (
            weights["embeddings.position_embeddings.weight"][: self.seq]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        x = graph.Add(graph.Gather("embeddings.word_embeddings.weight", "ids"), offsets)
        x = graph.LayerNormalization(
            x, "embeddings.LayerNorm.weight", "embeddings.LayerNorm.bias", epsilon=EPSILON
        )
        mask = graph.Cast("mask", to=TensorProto.INT32)
        for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
            mixed = self_attention(x, mask, f"{layer}.attention.self")
            x = add_and_norm(x, mixed, f"{layer}.attention.output")
            wide = matmul(x, f"{layer}.intermediate.dense")
            wide = graph.fused("BiasGelu", wide, f"{layer}.intermediate.dense.bias")
            x = add_and_norm(x, wide, f"{layer}.output")
        # Normalising makes the mean's division needless.
        keep = graph.Unsqueeze(graph.Cast("mask", to=TensorProto.FLOAT), np.array([1]))
        return [x, graph.LpNormalization(graph.Flatten(graph.MatMul(keep, x)))]

    def in_torch(self) -> list[Forward]:
        from torch import Tensor
        from torch.nn.functional import normalize
        from transformers import AutoModel

        bert = AutoModel.from_pretrained(MODEL)

        def forward(ids: Tensor, mask: Tensor) -> list[Tensor]:
            states = bert(input_ids=ids, attention_mask=mask).last_hidden_state
            keep = mask[:, :, None]
            return [states, normalize((states * keep).sum(1) / keep.sum(1))]

        return [forward]

"""Every row of the table, by the name that the command line takes."""

from benchmarks import onnx_models
from benchmarks.kernels import KERNELS
from benchmarks.minilm import MiniLM
from benchmarks.onnx_models import OnnxModel
from benchmarks.resnet18 import ResNet18
from benchmarks.row import Row

MODELS: list[Row] = [
    onnx_models.RESNET50,
    onnx_models.RESNET50_BATCH,
    ResNet18("resnet18", batch=1),
    onnx_models.MOBILENETV2,
    MiniLM("minilm", batch=1, seq=128),
    MiniLM("minilm_batch", batch=16, seq=32),
    onnx_models.VIT,
    onnx_models.DISTILGPT2,
    onnx_models.SMOLLM2,
]
OUTSIDE_THE_MEANS: list[Row] = [onnx_models.MINILM, onnx_models.MINILM_QUANTISED]

GROUP_OF = {row.name: "kernels" for row in KERNELS} | {row.name: "models" for row in MODELS}
ROWS = {row.name: row for row in [*KERNELS, *MODELS]}
ALL_ROWS = ROWS | {row.name: row for row in OUTSIDE_THE_MEANS}
WRITTEN_ROWS = {name: row for name, row in ROWS.items() if not isinstance(row, OnnxModel)}

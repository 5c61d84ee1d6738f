"""Every row of the table, by the name that the command line takes."""

from benchmarks.kernels import KERNELS
from benchmarks.minilm import MiniLM
from benchmarks.resnet18 import ResNet18
from benchmarks.row import Row

MODELS: list[Row] = [
    ResNet18("resnet18", batch=1),
    MiniLM("minilm", batch=1, seq=128),
    MiniLM("minilm_batch", batch=16, seq=32),
]

ROWS = {row.name: row for row in KERNELS + MODELS}

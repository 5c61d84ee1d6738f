"""Compares one compilation with ONNX Runtime at several sizes."""

from pathlib import Path

import numpy as np
import onnxruntime

import fusec
from benchmarks.imported.models import inputs_for

SIZES = [(1, 9, 0), (3, 22, 5), (2, 1, 30)]
"""Of the batch, the length and the past."""


def largest_error(executable: fusec.Executable, path: Path) -> float:
    """As a share of the largest element of an output."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    errors = []
    for sizes in SIZES:
        inputs = inputs_for(executable, *sizes)
        outputs = executable.run(inputs).values()
        for actual, expected in zip(outputs, session.run(None, inputs), strict=True):
            assert actual.shape == expected.shape
            errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
    return float(np.max(errors))

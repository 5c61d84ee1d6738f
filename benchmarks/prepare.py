"""Writes a row's files, and keeps them until the code that defines the row changes."""

import inspect
from hashlib import sha256
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from benchmarks.files import RowFiles
from benchmarks.onnx_graph import OnnxGraph
from benchmarks.row import Row


def prepare(row: Row, cache: Path) -> RowFiles:
    files = RowFiles(cache / row.name)
    files.folder.mkdir(parents=True, exist_ok=True)
    files.fg.write_text(row.in_fg())
    stamp = files.folder / "fingerprint"
    if not stamp.exists() or stamp.read_text() != fingerprint(row):
        write_data(row, files)
        stamp.write_text(fingerprint(row))
    return files


def fingerprint(row: Row) -> str:
    sources = [Path(inspect.getfile(code)).read_text() for code in (type(row), OnnxGraph, prepare)]
    return sha256(repr((row.shape, sources)).encode()).hexdigest()


def write_data(row: Row, files: RowFiles) -> None:
    import torch

    inputs, weights = row.inputs(), row.weights()
    forward = row.in_torch()
    with torch.inference_mode():
        expected = [output.numpy() for output in forward(*map(torch.from_numpy, inputs.values()))]
    np.savez(files.inputs, **inputs)
    np.savez(files.expected, *expected)
    save_file(weights, files.weights)
    graph = OnnxGraph(inputs, weights)
    graph.save(files.onnx, dict(zip(row.in_onnx(graph), expected, strict=True)))

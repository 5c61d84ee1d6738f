"""Writes a row's files, and keeps them until the code that defines the row changes."""

import inspect
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from benchmarks.files import RowFiles
from benchmarks.onnx_graph import OnnxGraph
from benchmarks.onnx_models import OnnxModel
from benchmarks.row import Arrays, Row, WrittenRow


def prepare(row: WrittenRow | OnnxModel, cache: Path) -> RowFiles:
    files = RowFiles(cache, row.name)
    files.folder.mkdir(parents=True, exist_ok=True)
    if not isinstance(row, OnnxModel):
        files.fg.write_text(row.in_fg())
    stamp = files.folder / "fingerprint"
    if not stamp.exists() or stamp.read_text() != fingerprint(row):
        stamp.unlink(missing_ok=True)
        inputs = row.inputs()
        write = write_imported if isinstance(row, OnnxModel) else write_written
        np.savez(files.expected, *write(row, inputs, files))
        np.savez(files.inputs, **inputs)
        stamp.write_text(fingerprint(row))
    return files


def fingerprint(row: Row) -> str:
    sources = [Path(inspect.getfile(code)).read_text() for code in (type(row), OnnxGraph, prepare)]
    return sha256(repr((row.shape, sources)).encode()).hexdigest()


def write_written(row: WrittenRow, inputs: Arrays, files: RowFiles) -> list[Any]:
    """Write the weights and the ONNX model, and give the right outputs."""
    weights, expected = row.weights(), run_in_torch(row, inputs)
    save_file(weights, files.weights)
    graph = OnnxGraph(inputs, weights)
    graph.save(files.onnx, dict(zip(row.in_onnx(graph), expected, strict=True)))
    return expected


def write_imported(row: OnnxModel, inputs: Arrays, files: RowFiles) -> list[Any]:
    """Write the ONNX model with the row's sizes in it, and give the right outputs."""
    import onnx

    from benchmarks.imported.models import MODELS

    model = onnx.load(MODELS[row.file].make(files.cache / "imported" / f"{row.file}.onnx"))
    for value in [*model.graph.input, *model.graph.output]:
        for extent in value.type.tensor_type.shape.dim:
            if extent.dim_param in row.fixed:
                extent.dim_value = row.fixed[extent.dim_param]
    del model.graph.value_info[:]  # These still have the names.
    onnx.save(model, files.onnx)
    return run_by_definition(files.onnx, inputs) if row.unquantised else run_in_torch(row, inputs)


def run_in_torch(row: Row, inputs: Arrays) -> list[Any]:
    import torch

    forward = row.in_torch()[0]
    with torch.inference_mode():
        return [output.numpy() for output in forward(*map(torch.from_numpy, inputs.values()))]


def run_by_definition(path: Path, inputs: Arrays) -> list[Any]:
    """PyTorch does not have the quantised model, so ONNX's own evaluator gives the right answer."""
    import onnx
    from onnx.reference import ReferenceEvaluator

    # It has no `DequantizeLinear` of an older opset.
    model = onnx.version_converter.convert_version(onnx.load(path), 21)
    return list(ReferenceEvaluator(model).run(None, inputs))

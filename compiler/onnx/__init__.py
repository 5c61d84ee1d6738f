"""The ONNX front end: a model's nodes to the graph dialect. `onnx` only reads the file."""

from fusec.compiler.onnx.errors import Undecided
from fusec.compiler.onnx.model import Model, from_proto, read
from fusec.compiler.onnx.whole import build

__all__ = ["Model", "Undecided", "build", "from_proto", "read"]

"""Prints the `kernel` dialect in the C-like languages of GPUs, each of which is one `Syntax`."""

from importlib import import_module

from fusec.lowering.source.cuda import Cuda
from fusec.lowering.source.module import Printed, Signature, emit
from fusec.lowering.source.opencl import OpenCL
from fusec.lowering.source.syntax import Syntax

__all__ = ["Cuda", "OpenCL", "Printed", "Signature", "Syntax", "emit", "syntax_for"]

_SYNTAXES = {
    "opencl": "opencl.OpenCL",
    "cuda": "cuda.Cuda",
    "hip": "hip.Hip",
    "metal": "metal.Metal",
    "vulkan": "glsl.Glsl",
    "webgpu": "wgsl.Wgsl",
}


def syntax_for(platform: str) -> Syntax:
    module, name = _SYNTAXES[platform].split(".")
    return getattr(import_module(f"{__name__}.{module}"), name)()

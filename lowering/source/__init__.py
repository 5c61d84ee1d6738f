"""Prints the `kernel` dialect in the C-like languages of GPUs, each of which is one `Syntax`."""

from fusec.lowering.source.cuda import Cuda
from fusec.lowering.source.glsl import Glsl
from fusec.lowering.source.hip import Hip
from fusec.lowering.source.metal import Metal
from fusec.lowering.source.module import Printed, Signature, emit
from fusec.lowering.source.opencl import OpenCL
from fusec.lowering.source.syntax import Syntax
from fusec.lowering.source.wgsl import Wgsl

__all__ = ["Cuda", "OpenCL", "Printed", "Signature", "Syntax", "emit", "syntax_for"]

_SYNTAXES: dict[str, type[Syntax]] = {
    "opencl": OpenCL,
    "cuda": Cuda,
    "hip": Hip,
    "metal": Metal,
    "vulkan": Glsl,
    "webgpu": Wgsl,
}


def syntax_for(platform: str) -> Syntax:
    return _SYNTAXES[platform]()

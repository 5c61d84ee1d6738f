"""The names of the targets. The command line's help reads this file, so it imports nothing heavy."""

TARGETS = {
    "cpu": "SIMD code on all cores",
    "scalar": "the same lowering at a vector width of one",
}
ABSENT_TARGETS = ("opencl", "cuda", "hip", "vulkan", "metal", "webgpu", "stablehlo")
"""Names that are reserved, and that this version has no back end for."""

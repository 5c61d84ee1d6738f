"""What a compilation may ask for. The command line's help reads it, so it imports nothing."""

TARGETS = {
    "cpu": "SIMD code on all cores",
    "scalar": "the same lowering at a vector width of one",
}

# Names that are reserved: this version recognises them, and says that it does not have them.
ABSENT_TARGETS = ("opencl", "cuda", "hip", "vulkan", "metal", "webgpu", "stablehlo")
PRECISIONS = ("f16", "bf16", "tf32")

"""What a compilation may ask for. The command line's help reads it, so it imports no library."""

from fusec.runtime.gpu.platforms import PLATFORMS

STABLEHLO = "stablehlo"
TARGETS = {
    "cpu": "SIMD code on all cores",
    "scalar": "the same lowering at a vector width of one",
    **PLATFORMS,
    STABLEHLO: "the optimised graph, for TPUs and whatever else XLA compiles for",
}
CHECKS = {
    "cpu": "executed on x86-64, and as AArch64 under qemu",
    "scalar": "executed on x86-64",
    "opencl": "executed on PoCL, in Oclgrind and on an NVIDIA H100",
    "cuda": "executed on an NVIDIA H100, and emulated on a CPU",
    "hip": "compiled by hiprtc, emulated on a CPU, and executed as CUDA; never on an AMD GPU",
    "metal": "emulated on a CPU, and parsed by clang; never compiled or run on a Mac",
    "vulkan": "executed on lavapipe and on an NVIDIA H100",
    "webgpu": "executed by wgpu on lavapipe and on an NVIDIA H100, and validated by Dawn",
    STABLEHLO: "executed by XLA on a CPU and on an NVIDIA H100; never on a TPU",
}
"""What each target's code has met. docs/platforms.md has the details."""
PRECISIONS = ("f16", "bf16", "tf32")
ALGORITHMS = ("tma", "specialised", "simple", "local_tiles")
"""In the order in which a GPU's products try them. All but the last use tensor cores."""

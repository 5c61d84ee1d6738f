"""What a compilation may ask for. The command line's help reads it, so it imports no library."""

from fusec.runtime.gpu.platforms import PLATFORMS

STABLEHLO = "stablehlo"
TARGETS = {
    "cpu": "SIMD code on all cores",
    "scalar": "the same lowering at a vector width of one",
    **PLATFORMS,
    STABLEHLO: "the optimised graph, for TPUs and whatever else XLA compiles for",
}
PRECISIONS = ("f16", "bf16", "tf32")
ALGORITHMS = ("tma", "specialised", "simple", "local_tiles")
"""In the order in which a GPU's products try them. All but the last use tensor cores."""

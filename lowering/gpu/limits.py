"""The capabilities of GPUs: of the one at hand, or of one that `--arch` names."""

from dataclasses import replace

from fusec.dialects.target import Target

CORE_REGISTERS = 65536
"""That the threads on one core share."""


def gpu_target(cores: int, group_threads: int, local_bytes: int) -> Target:
    """Drivers report these three. The rest is much the same on all GPUs."""
    return Target(
        vector_bytes=16,
        registers=128,
        l1_bytes=64 << 10,
        l2_bytes=4 << 20,
        threads=cores,
        group_threads=group_threads,
        local_bytes=local_bytes,
    )


GPUS = {
    "portable": gpu_target(cores=32, group_threads=256, local_bytes=16 << 10),
    "sm_80": gpu_target(cores=108, group_threads=1024, local_bytes=48 << 10),
    "sm_90": gpu_target(cores=132, group_threads=1024, local_bytes=48 << 10),
    "sm_90a": gpu_target(cores=132, group_threads=1024, local_bytes=48 << 10),
    "gfx90a": gpu_target(cores=104, group_threads=256, local_bytes=64 << 10),
}
"""`portable` stays within WebGPU's default limits, which nearly every GPU has."""


def with_ptx(target: Target, arch: str, whole: bool) -> Target:
    """With the instructions of the NVIDIA chip `arch`: CUDA has the `whole` set, OpenCL a part."""
    if int(arch.removeprefix("sm_").removesuffix("a")) < 80:
        return replace(target, shuffles=whole)
    if not whole:
        return replace(target, matrix_algorithms=("simple",))
    is_hopper = arch == "sm_90a"
    return replace(
        target,
        shuffles=True,
        matrix_algorithms=("tma",) * is_hopper + ("specialised", "simple"),
        group_products=is_hopper,
    )


CUDA_GPUS = {
    arch: with_ptx(gpu_target(cores, 1024, local_kib << 10), arch, whole=True)
    for arch, cores, local_kib in (
        ("sm_75", 40, 64),
        ("sm_80", 108, 163),
        ("sm_86", 82, 99),
        ("sm_89", 128, 99),
        ("sm_90", 132, 227),
        ("sm_90a", 132, 227),
    )
}
"""CUDA gives a work-group more local memory than OpenCL does."""


def power_above(number: int) -> int:
    """The least power of two that is at least `number`."""
    return 1 << max(0, number - 1).bit_length()


def power_below(number: int) -> int:
    return 1 << max(0, number.bit_length() - 1)


def group_size(target: Target, wanted: int = 256) -> int:
    return min(wanted, power_below(target.group_threads))

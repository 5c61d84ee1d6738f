"""What a compilation is asked for, once it is checked. It imports no part of the compiler."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fusec.dialects.target import Target
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.lowering.gpu.families import FAMILIES, GPU_NAMES
from fusec.lowering.gpu.limits import CUDA_GPUS, gpu_target, with_ptx
from fusec.runtime.gpu.device import Device
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.host import default_threads
from fusec.targets import ALGORITHMS, STABLEHLO

if TYPE_CHECKING:
    from fusec.lowering.llvm import Chip
    from fusec.planning import Backend
    from fusec.runtime.executable import AnyDevice


@dataclass(frozen=True)
class Tuning:
    """How `fusec.compile` is to measure schedules."""

    seconds: float = 60.0
    """The budget. With 0, only what earlier runs have measured is used."""
    sizes: Mapping[str, int | tuple[int, int]] = field(default_factory=dict[str, int])
    """For named dimensions, the size that calls will have, or the lowest and the highest."""
    verbose: bool = field(default=False, compare=False)
    """Whether to end with a summary on standard error."""


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    arch: str | None = None
    device: "AnyDevice | None" = None
    dims: Mapping[str, int] | None = None
    weights: Path | Mapping[str, Array] | None = None
    opt_level: int = 2
    threads: int | None = None
    tune: Tuning | None = None
    flush_denormals: bool = False
    precision: str | None = None
    algorithm: str | None = None

    @property
    def is_gpu(self) -> bool:
        return self.target in PLATFORMS

    @property
    def is_stablehlo(self) -> bool:
        return self.target == STABLEHLO

    @property
    def has_devices(self) -> bool:
        return self.is_gpu or self.is_stablehlo

    @property
    def capabilities(self) -> Target:
        """What passes know of the chip. StableHLO is for any."""
        if self.is_stablehlo:
            return Target(0, 0, 0, 0, threads=1, precision=self.precision)
        return self.gpu if self.is_gpu else self.chip.target

    @property
    def gpu_device(self) -> Device | None:
        """The device that is chosen, if a GPU target drives it."""
        return self.device if isinstance(self.device, Device) else None

    @property
    def chip(self) -> "Chip":
        """The CPU to compile for. Tests put their own here."""
        from fusec.lowering.llvm import find_chip

        if self.arch in GPU_NAMES:
            raise FusecError(f"{self.arch} is a GPU; its targets are: {', '.join(PLATFORMS)}")
        threads = self.threads or default_threads()
        chip = find_chip(self.arch, scalar=self.target == "scalar", threads=threads)
        target = replace(chip.target, precision=self.precision)
        return replace(chip, target=target, flushes_denormals=self.flush_denormals)

    @property
    def gpu(self) -> Target:
        """The GPU to compile for. Tests put their own here."""
        gpu = self._gpu_at_hand() if self.arch is None else self._gpu_named(self.arch)
        gpu = FAMILIES[self.target].restricted(gpu)
        return replace(gpu, algorithm=self.algorithm, precision=self.precision)

    def _gpu_at_hand(self) -> Target:
        limits = (self.gpu_device or find_device(self.target)).limits
        gpu = gpu_target(limits.cores, limits.group_threads, limits.local_bytes)
        gpu = replace(gpu, has_f64=limits.has_f64)
        if limits.bindings:
            most = min(gpu.most_buffers, limits.bindings - 1)  # The status takes one.
            gpu = replace(gpu, most_buffers=most, buffer_bytes=limits.buffer_bytes)
        has_ptx = self.target in ("cuda", "opencl")
        return with_ptx(gpu, limits.arch, self.target == "cuda") if limits.arch and has_ptx else gpu

    @property
    def _asks_for_tensor_cores(self) -> bool:
        """Otherwise OpenCL C for a named chip has no inline PTX, and runs on any device."""
        is_asked = self.algorithm in ALGORITHMS[:-1] or self.precision == "tf32"
        return is_asked and self.target == "opencl"

    def _gpu_named(self, arch: str) -> Target:
        known = FAMILIES[self.target].chips
        if arch not in known:
            raise FusecError(
                f"unknown architecture '{arch}' for {self.target}; choose from {', '.join(known)}"
            )
        if arch in CUDA_GPUS and self._asks_for_tensor_cores:
            return with_ptx(known[arch], arch, whole=False)
        return known[arch]

    def on_device(self) -> "Options":
        """With the target's default device, if it has devices and none is chosen."""
        if self.has_devices and self.device is None:
            return replace(self, device=find_device(self.target))
        return self

    def backend(self) -> "Backend":
        """Each is imported when needed: the CPU's loads LLVM."""
        if self.is_gpu:
            from fusec.backends.gpu import GpuBackend

            return GpuBackend(self.target, self.gpu, self.gpu_device, self.arch)

        from fusec.backends.cpu import CpuBackend

        return CpuBackend(self.target, self.chip)

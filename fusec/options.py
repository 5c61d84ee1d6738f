"""What a compilation is asked for, once it is checked. It imports no part of the compiler."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fusec.dialects.target import Target
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.lowering.gpu.limits import GPUS, gpu_target
from fusec.runtime.gpu.device import Device
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.host import default_threads

if TYPE_CHECKING:
    from fusec.lowering.llvm import Chip
    from fusec.planning import Backend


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
    device: Device | None = None
    dims: Mapping[str, int] | None = None
    weights: Path | Mapping[str, Array] | None = None
    opt_level: int = 2
    threads: int | None = None
    tune: Tuning | None = None
    flush_denormals: bool = False

    @property
    def is_gpu(self) -> bool:
        return self.target in PLATFORMS

    @property
    def chip(self) -> "Chip":
        """The CPU to compile for. Tests put their own here."""
        from fusec.lowering.llvm import find_chip

        if self.arch in GPUS:
            raise FusecError(f"{self.arch} is a GPU; its targets are: {', '.join(PLATFORMS)}")
        threads = self.threads or default_threads()
        chip = find_chip(self.arch, scalar=self.target == "scalar", threads=threads)
        return replace(chip, flushes_denormals=self.flush_denormals)

    @property
    def gpu(self) -> Target:
        """The GPU to compile for. Tests put their own here."""
        if self.arch is None:
            limits = (self.device or find_device(self.target)).limits
            return gpu_target(limits.cores, limits.group_threads, limits.local_bytes)
        if self.arch not in GPUS:
            raise FusecError(
                f"unknown architecture '{self.arch}' for {self.target}; "
                f"choose from {', '.join(GPUS)}"
            )
        return GPUS[self.arch]

    def on_device(self) -> "Options":
        """With the target's default device, if it has devices and none is chosen."""
        if self.is_gpu and self.device is None:
            return replace(self, device=find_device(self.target))
        return self

    def backend(self) -> "Backend":
        """Each is imported when needed: the CPU's loads LLVM."""
        if self.is_gpu:
            from fusec.backends.gpu import GpuBackend

            return GpuBackend(self.target, self.gpu, self.device)

        from fusec.backends.cpu import CpuBackend

        return CpuBackend(self.target, self.chip)

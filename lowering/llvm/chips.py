"""The processors that the LLVM emitter compiles for."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fusec.dialects.target import Target
from fusec.dtypes import DType
from fusec.errors import FusecError
from fusec.lowering.llvm import binding

KIB = 1024


@dataclass(frozen=True)
class Architecture:
    """An instruction set, with the caches of a modest chip that has it."""

    family: str
    cpu: str
    features: tuple[str, ...]
    """What it needs beyond the family's baseline, by LLVM's names."""
    vector_bytes: int
    registers: int
    l1_bytes: int
    l2_bytes: int

    @property
    def converts_f16(self) -> bool:
        return self.family != "x86_64" or "f16c" in self.features


_V2 = ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

ARCHITECTURES = {
    "x86-64-v2": Architecture("x86_64", "x86-64-v2", _V2, 16, 16, 32 * KIB, 256 * KIB),
    "x86-64-v3": Architecture("x86_64", "x86-64-v3", _V3, 32, 16, 32 * KIB, 512 * KIB),
    "x86-64-v4": Architecture("x86_64", "x86-64-v4", _V4, 64, 32, 32 * KIB, 1024 * KIB),
    "aarch64": Architecture("aarch64", "generic", (), 16, 32, 64 * KIB, 1024 * KIB),
}
"""Within a family, each includes those before it."""


@dataclass(frozen=True)
class Extension:
    """Dot products of bytes, on top of an architecture. Only code that uses them needs them."""

    base: str
    feature: str
    factors: tuple[DType, DType]


EXTENSIONS = {
    "x86-64-v3+vnni": Extension("x86-64-v3", "avxvnni", (DType.U8, DType.I8)),
    "x86-64-v4+vnni": Extension("x86-64-v4", "avx512vnni", (DType.U8, DType.I8)),
    "aarch64+dotprod": Extension("aarch64", "dotprod", (DType.I8, DType.I8)),
}
CHIP_NAMES = (*ARCHITECTURES, *EXTENSIONS)
_BASELINE_FACTORS = {"x86_64": (DType.I16, DType.I16)}
"""`pmaddwd`. The instruction for bytes, `pmaddubsw`, saturates."""


@dataclass(frozen=True)
class Chip:
    name: str
    triple: str
    tune: str
    """The processor that instructions are chosen and scheduled for. It adds no feature."""
    target: Target
    extension: Extension | None = None
    flushes_denormals: bool = False
    """Whether kernels run in the mode that takes them as zero."""

    @property
    def cpu(self) -> str:
        return ARCHITECTURES[self.name].cpu

    @property
    def features(self) -> tuple[str, ...]:
        extra = (self.extension.feature,) if self.extension else ()
        return (*ARCHITECTURES[self.name].features, *extra)

    @property
    def is_x86(self) -> bool:
        return ARCHITECTURES[self.name].family == "x86_64"

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or "fma" in self.features

    @property
    def converts_f16(self) -> bool:
        return ARCHITECTURES[self.name].converts_f16


def find_chip(arch: str | None, *, scalar: bool = False, threads: int | None = None) -> Chip:
    """The chip with this name in `CHIP_NAMES`, or this machine's for None."""
    if arch is not None and arch not in CHIP_NAMES:
        raise FusecError(f"unknown architecture '{arch}'; choose from {', '.join(CHIP_NAMES)}")
    host = binding.host()
    name = arch or _best_extended(_best_architecture(host), host)
    extension = EXTENSIONS.get(name)
    name = extension.base if extension else name
    row = ARCHITECTURES[name]
    factors = extension.factors if extension else _BASELINE_FACTORS.get(row.family)
    caches = {} if arch else _host_caches()
    target = Target(
        vector_bytes=0 if scalar else row.vector_bytes,
        registers=row.registers,
        l1_bytes=caches.get(1, row.l1_bytes),
        l2_bytes=caches.get(2, row.l2_bytes),
        threads=threads or _usable_cpus(),
        widens_f16=row.converts_f16,
        dot_factors=None if scalar else factors,
    )
    triple = host.triple if _family(host) == row.family else f"{row.family}-unknown-linux-gnu"
    return Chip(name, triple, row.cpu if arch else host.cpu, target, extension)


def _family(host: binding.Host) -> str:
    return host.triple.split("-")[0].replace("arm64", "aarch64")


def _best_architecture(host: binding.Host) -> str:
    for name, row in reversed(ARCHITECTURES.items()):
        if row.family == _family(host) and host.features.issuperset(row.features):
            return name
    raise FusecError(
        f"this processor ({host.cpu}, {host.triple}) is none of {', '.join(ARCHITECTURES)}"
    )


def _best_extended(base: str, host: binding.Host) -> str:
    features = host.features | ({"dotprod"} if _has_dotprod(host) else set[str]())
    present = (name for name, x in EXTENSIONS.items() if x.base == base and x.feature in features)
    return next(present, base)


def _has_dotprod(host: binding.Host) -> bool:
    """LLVM does not look for it. All of Apple's Macs with AArch64 have it."""
    if _family(host) != "aarch64":
        return False
    with suppress(OSError):
        return b"asimddp" in Path("/proc/cpuinfo").read_bytes().split()
    return "apple" in host.triple


def _host_caches() -> dict[int, int]:
    """The bytes of data cache at each level that Linux tells of."""
    sizes: dict[int, int] = {}
    for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        if size.with_name("type").read_text().strip() != "Instruction":
            level = int(size.with_name("level").read_text())
            sizes[level] = int(size.read_text().strip().removesuffix("K")) * KIB
    return sizes


def _usable_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

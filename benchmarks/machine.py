"""This machine's name and its ceilings."""

import platform
from dataclasses import dataclass

from fusec.profiling.peaks import measure_peaks, vector_lanes
from fusec.runtime.cpu.jit import host_chip


@dataclass(frozen=True)
class Machine:
    name: str
    threads: int
    flops_per_second: float
    bytes_per_second: float


def measure_machine(threads: int) -> Machine:
    name = f"{platform.machine()} {host_chip()} with {32 * vector_lanes()}-bit vectors"
    return Machine(name, threads, *measure_peaks(threads))

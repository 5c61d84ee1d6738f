"""`fusec targets`: what this installation compiles for, and what this machine runs."""

from itertools import starmap

import click

from fusec.cli import console
from fusec.dialects.target import Target
from fusec.lowering.gpu.limits import CUDA_GPUS, GPUS
from fusec.lowering.llvm.chips import CHIP_NAMES, find_chip
from fusec.runtime.cpu import jit
from fusec.runtime.gpu import discovery
from fusec.runtime.gpu.device import Device, Unavailable
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.host import default_threads
from fusec.runtime.memory import describe_bytes
from fusec.targets import TARGETS


def show_targets() -> None:
    devices: dict[str, list[Device]] = {}
    missing: dict[str, Unavailable] = {}
    for platform in PLATFORMS:
        try:
            devices[platform] = discovery.devices(platform)
        except Unavailable as error:
            missing[platform] = error
    present = [(n, "yes", "no" if n in missing else "yes", text) for n, text in TARGETS.items()]
    console.table(("target", "compiles", "runs here", ""), present)
    click.echo()
    console.table(("arch", "vectors", "runs here"), map(_architecture, CHIP_NAMES))
    click.echo()
    figures = ("compute units", "work-group", "local memory")
    for heading, gpus in (("opencl arch", GPUS), ("cuda arch", CUDA_GPUS)):
        console.table((heading, *figures), starmap(_gpu, gpus.items()), numbers=figures)
        click.echo()
    threads = console.count(default_threads(), "thread")
    click.echo(f"device 0: cpu ({jit.host_chip()}, {find_chip(None).name}, {threads})")
    for platform, found in devices.items():
        for number, device in enumerate(found):
            click.echo(f"{platform} device {number}: {device}, {_capacity(device)}")
    for platform, error in missing.items():
        click.echo(f"{platform}: {error}")


def _gpu(name: str, gpu: Target) -> tuple[object, ...]:
    return name, gpu.threads, gpu.group_threads, describe_bytes(gpu.local_bytes)


def _capacity(device: Device) -> str:
    limits = device.limits
    units = console.count(limits.cores, "compute unit")
    chip = f"{limits.arch}, " if limits.arch else ""
    lacks = "" if limits.has_f64 else ", no f64"
    return f"{chip}{units}, {describe_bytes(limits.memory_bytes)}{lacks}"


def _architecture(name: str) -> tuple[str, str, str]:
    chip = find_chip(name)
    obstacle = jit.obstacle(chip.triple, chip.features)
    return name, f"{chip.target.vector_bytes * 8} bits", f"no: {obstacle}" if obstacle else "yes"

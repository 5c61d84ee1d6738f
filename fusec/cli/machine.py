"""`fusec targets`: what this installation compiles for, and what this machine runs."""

import click

from fusec.cli import console
from fusec.lowering.gpu.limits import GPUS
from fusec.lowering.llvm.chips import CHIP_NAMES, find_chip
from fusec.runtime.cpu import jit
from fusec.runtime.gpu import discovery
from fusec.runtime.gpu.device import Device, Unavailable
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.host import default_threads
from fusec.runtime.memory import describe_bytes
from fusec.targets import ABSENT_TARGETS, TARGETS


def show_targets() -> None:
    devices: dict[str, list[Device]] = {}
    missing: dict[str, Unavailable] = {}
    for platform in PLATFORMS:
        try:
            devices[platform] = discovery.devices(platform)
        except Unavailable as error:
            missing[platform] = error
    present = [(n, "yes", "no" if n in missing else "yes", text) for n, text in TARGETS.items()]
    absent = [(name, "no", "no", "not in this version of fusec") for name in ABSENT_TARGETS]
    console.table(("target", "compiles", "runs here", ""), present + absent)
    click.echo()
    console.table(("arch", "vectors", "runs here"), map(_architecture, CHIP_NAMES))
    click.echo()
    headings = ("GPU arch", "compute units", "work-group", "local memory")
    console.table(headings, map(_gpu, GPUS), numbers=headings[1:])
    threads = console.count(default_threads(), "thread")
    click.echo(f"\ndevice 0: cpu ({jit.host_chip()}, {find_chip(None).name}, {threads})")
    for platform, found in devices.items():
        for number, device in enumerate(found):
            click.echo(f"{platform} device {number}: {device}, {_capacity(device)}")
    for platform, error in missing.items():
        click.echo(f"{platform}: {error}")


def _gpu(name: str) -> tuple[object, ...]:
    gpu = GPUS[name]
    return name, gpu.threads, gpu.group_threads, describe_bytes(gpu.local_bytes)


def _capacity(device: Device) -> str:
    limits = device.limits
    units = console.count(limits.cores, "compute unit")
    return f"{units}, {describe_bytes(limits.memory_bytes)}{'' if limits.has_f64 else ', no f64'}"


def _architecture(name: str) -> tuple[str, str, str]:
    chip = find_chip(name)
    obstacle = jit.obstacle(chip.triple, chip.features)
    return name, f"{chip.target.vector_bytes * 8} bits", f"no: {obstacle}" if obstacle else "yes"

"""`fusec targets`: what this installation compiles for, and what this machine runs."""

from collections import defaultdict

import click

from fusec.cli import console
from fusec.lowering.gpu.families import FAMILIES
from fusec.lowering.llvm.chips import CHIP_NAMES, find_chip
from fusec.runtime.cpu import jit
from fusec.runtime.gpu import discovery
from fusec.runtime.gpu.device import UNKNOWN_BYTES, Device, Limits, Unavailable
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.host import default_threads
from fusec.runtime.memory import describe_bytes
from fusec.targets import CHECKS, STABLEHLO, TARGETS


def show_targets() -> None:
    devices: dict[str, list[Device]] = {}
    missing: dict[str, Unavailable] = {}
    for platform in (*PLATFORMS, STABLEHLO):
        try:
            devices[platform] = discovery.devices(platform)
        except Unavailable as error:
            missing[platform] = error
    present = [(n, "yes", "no" if n in missing else "yes", text) for n, text in TARGETS.items()]
    console.table(("target", "compiles", "runs here", ""), present)
    click.echo()
    console.table(("target", "how its code was tested"), CHECKS.items())
    click.echo()
    console.table(("arch", "vectors", "runs here"), map(_architecture, CHIP_NAMES))
    click.echo()
    figures = ("compute units", "work-group", "local memory")
    console.table(("arch", *figures, "targets"), _gpus(), numbers=figures)
    click.echo()
    threads = console.count(default_threads(), "thread")
    click.echo(f"device 0: cpu ({jit.host_chip()}, {find_chip(None).name}, {threads})")
    for platform, found in devices.items():
        for number, device in enumerate(found):
            capacity = "" if platform == STABLEHLO else _capacity(device.limits)
            click.echo(f"{platform} device {number}: {device}{capacity}")
    for platform, error in missing.items():
        click.echo(f"{platform}: {error}")


def _gpus() -> list[tuple[object, ...]]:
    """Targets that know a chip alike share its row."""
    targets: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for platform, family in FAMILIES.items():
        for name, gpu in family.chips.items():
            row = name, gpu.threads, gpu.group_threads, describe_bytes(gpu.local_bytes)
            targets[row].append(platform)
    return [(*row, ", ".join(platforms)) for row, platforms in targets.items()]


def _capacity(limits: Limits) -> str:
    facts = (
        limits.arch,
        not limits.bindings and console.count(limits.cores, "compute unit"),  # else a guess
        limits.memory_bytes != UNKNOWN_BYTES and describe_bytes(limits.memory_bytes),
        not limits.has_f64 and "no f64",
    )
    return "".join(f", {fact}" for fact in facts if fact)


def _architecture(name: str) -> tuple[str, str, str]:
    chip = find_chip(name)
    obstacle = jit.obstacle(chip.triple, chip.features)
    return name, f"{chip.target.vector_bytes * 8} bits", f"no: {obstacle}" if obstacle else "yes"

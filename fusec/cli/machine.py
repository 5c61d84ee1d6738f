"""`fusec targets`: what this installation compiles for, and what this machine runs."""

import click

from fusec.cli import console
from fusec.lowering.llvm.chips import ARCHITECTURES, find_chip
from fusec.runtime.cpu import jit
from fusec.runtime.host import default_threads
from fusec.targets import ABSENT_TARGETS, TARGETS


def show_targets() -> None:
    present = [(name, "yes", "yes", summary) for name, summary in TARGETS.items()]
    absent = [(name, "no", "no", "not in this version of fusec") for name in ABSENT_TARGETS]
    console.table(("target", "compiles", "runs here", ""), present + absent)
    click.echo()
    console.table(("arch", "vectors", "runs here"), map(_architecture, ARCHITECTURES))
    threads = console.count(default_threads(), "thread")
    click.echo(f"\ndevice 0: cpu ({jit.host_chip()}, {find_chip(None).name}, {threads})")


def _architecture(name: str) -> tuple[str, str, str]:
    chip = find_chip(name)
    obstacle = jit.obstacle(chip.triple, chip.features)
    return name, f"{chip.target.vector_bytes * 8} bits", f"no: {obstacle}" if obstacle else "yes"

"""The results as Markdown."""

from importlib.metadata import version

from benchmarks.contenders import CONTENDERS
from benchmarks.machine import Machine
from benchmarks.race import Effort, Entry, Result
from benchmarks.row import Flops

SPEED_NOTE = """\
Times are medians of {effort.rounds} alternating rounds, with half their interquartile range.
The ratio is the fastest peer's time over fusec's: above 1, fusec is faster. A row that fits in
the cache, or an algorithm that saves multiplies, can pass 100% of the peak. The error is fusec's
largest difference from PyTorch, as a share of the largest output."""

START_NOTE = """\
Each time runs from the launch of a fresh interpreter, imports included. fusec compiles with an
empty cache and starts from the `.fgx`; a peer starts from its model file. Memory is the peak
resident size of the process that loaded the model and ran it."""


def report(results: list[Result], machine: Machine, effort: Effort) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in CONTENDERS)
    hardware = (
        f"{machine.name}, {machine.threads} threads. Measured peaks: "
        f"{machine.flops_per_second / 1e9:.0f} GFLOP/s in FMAs, "
        f"{machine.bytes_per_second / 1e9:.0f} GB/s to and from memory.\n{versions}; f32."
    )
    speed = table([speed_cells(result, machine) for result in results])
    start = table([start_cells(result) for result in results])
    return "\n\n".join([hardware, speed, SPEED_NOTE.format(effort=effort), start, START_NOTE])


def speed_cells(result: Result, machine: Machine) -> dict[str, str]:
    cost, ours = result.row.cost, result.entries["fusec"]
    rate = cost.count / ours.seconds
    if isinstance(cost, Flops):
        unit, peak = "GFLOP/s", machine.flops_per_second
    else:
        unit, peak = "GB/s", machine.bytes_per_second
    return {
        "Row": result.row.name,
        "Input": result.row.shape,
        **{name: format_time(entry) for name, entry in result.entries.items()},
        "Ratio": f"{result.ratio:.2f}",
        "fusec's rate": f"{rate / 1e9:.1f} {unit}",
        "Of peak": f"{rate / peak:.0%}",
        "Kernels": str(result.kernels),
        "Error": f"{ours.error:.1e}",
    }


def start_cells(result: Result) -> dict[str, str]:
    entries = result.entries.items()
    return {
        "Row": result.row.name,
        "Cold compile": f"{result.compile_seconds:.2f} s",
        **{f"Start, {name}": f"{entry.start_seconds:.2f} s" for name, entry in entries},
        **{f"Memory, {name}": f"{entry.peak_bytes >> 20} MiB" for name, entry in entries},
    }


def format_time(entry: Entry) -> str:
    scale, unit = (1e3, "ms") if entry.seconds >= 1e-3 else (1e6, "µs")
    return f"{entry.seconds * scale:.2f} {unit} ±{entry.spread:.0%}"


def table(rows: list[dict[str, str]]) -> str:
    """A Markdown table that also lines up in a terminal."""
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    header = {title: title for title in widths}
    rule = {title: "-" * width for title, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(line[title].ljust(width) for title, width in widths.items()) + " |"
        for line in [header, rule, *rows]
    )

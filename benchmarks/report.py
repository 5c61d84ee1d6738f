"""The results as Markdown."""

from statistics import geometric_mean

from benchmarks.contenders import PEERS
from benchmarks.race import Effort
from benchmarks.results import ONE_THREAD, OURS, UNQUANTISED, Entry, Result, Run
from benchmarks.row import Bytes, Flops

SPEED_NOTE = """\
Times are medians of {effort.rounds} alternating rounds, with half their interquartile range.
The ratio is the fastest peer's time over fusec's: above 1, fusec is faster. A row that fits in
the cache, or an algorithm that saves multiplies, can pass 100% of the peak. The error is fusec's
largest difference from {reference}, as a share of the largest output."""

START_NOTE = """\
Each time runs from the launch of a fresh interpreter, imports included. fusec compiles with an
empty cache and starts from the `.fgx`; a peer starts from its model file. Memory is the peak
resident size of the process that loaded the model and ran it."""


def report(run: Run, effort: Effort) -> str:
    sections = [
        *speed_sections(run, effort, reference="PyTorch"),
        *(quantised_note(result) for result in run.results if UNQUANTISED in result.entries),
        table([scaling_cells(each, run) for each in run.results if ONE_THREAD in each.entries]),
        table([start_cells(result) for result in run.results]),
        START_NOTE,
    ]
    return "\n\n".join(filter(None, sections))


def speed_sections(run: Run, effort: Effort, reference: str) -> list[str]:
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    hardware = (
        f"{run.machine}, {run.threads} threads. Measured peaks: "
        f"{run.peaks[Flops.unit] / 1e9:.0f} GFLOP/s in FMAs, "
        f"{run.peaks[Bytes.unit] / 1e9:.0f} GB/s to and from memory.\n{versions}; f32."
    )
    return [
        hardware,
        table([speed_cells(result, run) for result in run.results]),
        SPEED_NOTE.format(effort=effort, reference=reference),
        table([summary_cells(*group) for group in run.groups().items()]),
    ]


def speed_cells(result: Result, run: Run) -> dict[str, str]:
    ours = result.entries[OURS]
    rate = result.cost / ours.seconds
    peers = [peer for peer in PEERS if any(peer in each.entries for each in run.results)]
    return {
        "Row": result.name,
        "Input": result.shape,
        **{label: format_time(result.entries.get(label)) for label in (OURS, *peers)},
        "Ratio": f"{result.ratio:.2f}" if result.ratio else "",
        "fusec's rate": f"{rate / 1e9:.1f} G{result.unit}/s",
        "Of peak": f"{rate / run.peaks[result.unit]:.0%}",
        **({"Kernels": str(ours.kernels)} if ours.kernels is not None else {}),
        "Error": f"{ours.error:.1e}",
    }


def summary_cells(group: str, results: list[Result]) -> dict[str, str]:
    ratios = {result.name: result.ratio for result in results if result.ratio}
    worst = min(ratios, key=ratios.__getitem__)
    return {
        "Group": group,
        "Rows": str(len(ratios)),
        "Geometric mean": f"{geometric_mean(ratios.values()):.2f}",
        "Minimum": f"{ratios[worst]:.2f} ({worst})",
    }


def quantised_note(result: Result) -> str:
    return (
        f"{result.name} is {result.lead_over(UNQUANTISED):.2f} times as fast as fusec on the f32 "
        f"file, which took {format_time(result.entries[UNQUANTISED])}\nin the same rounds. Its "
        "error is against ONNX's reference evaluator, and it is in no mean."
    )


def scaling_cells(result: Result, run: Run) -> dict[str, str]:
    return {
        "Row": result.name,
        "One thread": format_time(result.entries[ONE_THREAD]),
        f"{run.threads} threads": format_time(result.entries[OURS]),
        "Speedup": f"{result.lead_over(ONE_THREAD):.2f}",
    }


def start_cells(result: Result) -> dict[str, str]:
    entries = [each for each in result.entries.items() if each[0] in (OURS, "onnxruntime")]
    return {
        "Row": result.name,
        "Cold compile": f"{result.entries[OURS].compile_seconds:.2f} s",
        **{f"Start, {name}": f"{entry.start_seconds:.2f} s" for name, entry in entries},
        **{f"Memory, {name}": f"{entry.peak_bytes >> 20} MiB" for name, entry in entries},
    }


def format_time(entry: Entry | None) -> str:
    if entry is None:
        return ""
    scale, unit = (1e3, "ms") if entry.seconds >= 1e-3 else (1e6, "µs")
    return f"{entry.seconds * scale:.2f} {unit} ±{entry.spread:.0%}"


def table(rows: list[dict[str, str]]) -> str:
    """A Markdown table that also lines up in a terminal."""
    if not rows:
        return ""
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    header = {title: title for title in widths}
    rule = {title: "-" * width for title, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(line[title].ljust(width) for title, width in widths.items()) + " |"
        for line in [header, rule, *rows]
    )

"""The results as Markdown, a line at a time, and as JSON."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from benchmarks.gpu.records import Entrant, Machine, Result, Score, Settings
from benchmarks.gpu.row import Row
from benchmarks.gpu.rows import ROWS
from benchmarks.gpu.timing import Timing
from benchmarks.row import Flops

# Fixed, because a line is printed before the next one is measured.
WIDTHS = {
    "Row": max(map(len, ROWS)),
    "Input": max(len(row.shape) for row in ROWS.values()),
    "Target": 17,
    "fusec": 16,
    "PyTorch": 16,
    "Peer": 12,
    "Ratio": 5,
    "Goal": 27,
    "fusec's rate": 13,
    "Of peak": 7,
    "Error": 7,
    "Kernels": 7,
    "Compile": 7,
}

BESIDE_OPENCL = "vulkan", "webgpu"
"""Their goals are shares of our own OpenCL's speed, in the same run."""

NOTE = """\
Times are medians of {effort.rounds} alternating rounds, with half their interquartile range. The
ratio is the fastest peer's time over fusec's: above 1, fusec is faster. Every peer replays a CUDA
graph, with TF32 off. The error is fusec's largest difference from PyTorch in f64, as a share of
the largest output. Compile runs from the source and an empty cache to the first call's end,
while other rows compile; where it says tuned, it includes the tuning."""


def heading(machine: Machine, settings: Settings) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in machine.versions.items())
    matmuls = ", ".join(
        f"{rate / 1e12:.1f} TFLOP/s in an {dtype} matmul"
        for dtype, rate in machine.flops_per_second.items()
    )
    peers = "eager and torch.compile" if settings.compile_peers else "eager only"
    tunes = any(entrant.tuned for entrant in settings.entrants)
    budget = f" Tuning has {settings.tune_seconds:g} s for each line."
    lines = [
        f"{machine.gpu}; {versions}.",
        f"Measured peaks: {machine.bytes_per_second / 1e9:.0f} GB/s in a copy, {matmuls}.",
        f"fusec beside PyTorch, {peers}.{budget if tunes else ''}",
        "",
        table_line(WIDTHS),
        table_line("-" * width for width in WIDTHS.values()),
    ]
    return "\n".join(lines)


def row_line(row: Row, result: Result | None, machine: Machine, entrant: Entrant) -> str:
    if result is None or (score := result.ours.get(entrant)) is None:
        return table_line([row.name, row.shape, entrant.name, "failed", *[""] * (len(WIDTHS) - 4)])
    rate, peak = rate_and_peak(row, score, machine)
    is_arithmetic = isinstance(row.cost, Flops)
    return table_line(
        [
            row.name,
            row.shape,
            entrant.name,
            format_time(score.timing),
            format_time(result.peers[result.fastest_peer]),
            result.fastest_peer + "".join(f"; {name} failed" for name in result.failed),
            f"{result.ratio(score):.2f}",
            verdict(row, result, entrant),
            f"{rate / 1e12:.1f} TFLOP/s" if is_arithmetic else f"{rate / 1e9:.0f} GB/s",
            f"{rate / peak:.0%}",
            f"{score.error:.1e}",
            str(score.kernels),
            f"{score.compile_seconds:.1f} s",
        ]
    )


def verdict(row: Row, result: Result, entrant: Entrant) -> str:
    if (goal := row.goals.get(entrant.target)) is None:
        return ""
    ratio, beside = result.ratio(result.ours[entrant]), ""
    if entrant.target in BESIDE_OPENCL:
        if (opencl := result.ours.get(replace(entrant, target="opencl"))) is None:
            return ""
        ratio /= result.ratio(opencl)
        beside = f": {ratio:.2f} of opencl"
    return f"{goal:.2f} {'met' if ratio >= goal else 'missed'}{beside}"


def as_json(results: Mapping[str, Result | None], machine: Machine, settings: Settings) -> str:
    """A row that failed is null."""

    def record(row: Row, result: Result) -> dict[str, Any]:
        return {
            "input": row.shape,
            "ours": {each.name: figures(row, result, each) for each in result.ours},
            "peers": {name: asdict(timing) for name, timing in result.peers.items()},
            "fastest_peer": result.fastest_peer,
            "failed": result.failed,
        }

    def figures(row: Row, result: Result, entrant: Entrant) -> dict[str, Any]:
        score = result.ours[entrant]
        rate, peak = rate_and_peak(row, score, machine)
        return {
            **asdict(score),
            "ratio": result.ratio(score),
            "goal": row.goals.get(entrant.target),
            "flops_per_second" if isinstance(row.cost, Flops) else "bytes_per_second": rate,
            "share_of_peak": rate / peak,
        }

    document = {
        "tune_seconds": settings.tune_seconds,
        "effort": asdict(settings.effort),
        "machine": asdict(machine),
        "rows": {name: result and record(ROWS[name], result) for name, result in results.items()},
    }
    return json.dumps(document, indent=2) + "\n"


def rate_and_peak(row: Row, score: Score, machine: Machine) -> tuple[float, float]:
    rate = row.cost.count / score.timing.seconds
    if isinstance(row.cost, Flops):
        return rate, machine.flops_per_second[row.dtype]
    return rate, machine.bytes_per_second


def format_time(timing: Timing) -> str:
    return f"{timing.seconds * 1e6:.1f} µs ±{timing.spread:.1%}"


def table_line(cells: Iterable[str]) -> str:
    padded = (cell.ljust(width) for cell, width in zip(cells, WIDTHS.values(), strict=True))
    return f"| {' | '.join(padded)} |"

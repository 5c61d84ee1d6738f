"""The results as Markdown, a line at a time, and as JSON."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from benchmarks.gpu.records import Machine, Result, Settings
from benchmarks.gpu.row import Row
from benchmarks.gpu.rows import ROWS
from benchmarks.gpu.timing import Timing
from benchmarks.row import Flops

# Fixed, because a line is printed before the next one is measured.
WIDTHS = {
    "Row": max(map(len, ROWS)),
    "Input": max(len(row.shape) for row in ROWS.values()),
    "fusec": 16,
    "PyTorch": 16,
    "Peer": 12,
    "Ratio": 5,
    "Goal": 11,
    "fusec's rate": 13,
    "Of peak": 7,
    "Error": 7,
    "Kernels": 7,
    "Compile": 7,
}

NOTE = """\
Times are medians of {effort.rounds} alternating rounds, with half their interquartile range. The
ratio is the fastest peer's time over fusec's: above 1, fusec is faster. Every peer replays a CUDA
graph, with TF32 off. The error is fusec's largest difference from PyTorch in f64, as a share of
the largest output. Compile runs from the source and an empty cache to the first call's end."""


def heading(machine: Machine, settings: Settings) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in machine.versions.items())
    matmuls = ", ".join(
        f"{rate / 1e12:.1f} TFLOP/s in an {dtype} matmul"
        for dtype, rate in machine.flops_per_second.items()
    )
    peers = "eager and torch.compile" if settings.compile_peers else "eager only"
    lines = [
        f"{machine.gpu}; {versions}.",
        f"Measured peaks: {machine.bytes_per_second / 1e9:.0f} GB/s in a copy, {matmuls}.",
        f"fusec -t {settings.target} ({machine.fusec_platform}) beside PyTorch, {peers}.",
        "",
        table_line(WIDTHS),
        table_line("-" * width for width in WIDTHS.values()),
    ]
    return "\n".join(lines)


def row_line(row: Row, result: Result | None, machine: Machine, target: str) -> str:
    if result is None:
        return table_line([row.name, row.shape, "failed", *[""] * (len(WIDTHS) - 3)])
    rate, peak = rate_and_peak(row, result, machine)
    goal = row.goals.get(target)
    is_arithmetic = isinstance(row.cost, Flops)
    return table_line(
        [
            row.name,
            row.shape,
            format_time(result.ours),
            format_time(result.peers[result.fastest_peer]),
            result.fastest_peer + "".join(f"; {name} failed" for name in result.failed_peers),
            f"{result.ratio:.2f}",
            "" if goal is None else f"{goal:.2f} {'met' if result.ratio >= goal else 'missed'}",
            f"{rate / 1e12:.1f} TFLOP/s" if is_arithmetic else f"{rate / 1e9:.0f} GB/s",
            f"{rate / peak:.0%}",
            f"{result.error:.1e}",
            str(result.kernels),
            f"{result.compile_seconds:.1f} s",
        ]
    )


def as_json(results: Mapping[str, Result | None], machine: Machine, settings: Settings) -> str:
    """A row that failed is null."""

    def record(row: Row, result: Result) -> dict[str, Any]:
        rate, peak = rate_and_peak(row, result, machine)
        return {
            "input": row.shape,
            **asdict(result),
            "fastest_peer": result.fastest_peer,
            "ratio": result.ratio,
            "goal": row.goals.get(settings.target),
            "flops_per_second" if isinstance(row.cost, Flops) else "bytes_per_second": rate,
            "share_of_peak": rate / peak,
        }

    document = {
        "target": settings.target,
        "effort": asdict(settings.effort),
        "machine": asdict(machine),
        "rows": {name: result and record(ROWS[name], result) for name, result in results.items()},
    }
    return json.dumps(document, indent=2) + "\n"


def rate_and_peak(row: Row, result: Result, machine: Machine) -> tuple[float, float]:
    rate = row.cost.count / result.ours.seconds
    if isinstance(row.cost, Flops):
        return rate, machine.flops_per_second[row.dtype]
    return rate, machine.bytes_per_second


def format_time(timing: Timing) -> str:
    return f"{timing.seconds * 1e6:.1f} µs ±{timing.spread:.1%}"


def table_line(cells: Iterable[str]) -> str:
    padded = (cell.ljust(width) for cell, width in zip(cells, WIDTHS.values(), strict=True))
    return f"| {' | '.join(padded)} |"

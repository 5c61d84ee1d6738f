"""A profile as a table, and as JSON."""

from typing import Any

import click

from fusec.cli import console
from fusec.profiling.figures import Figures, Profile, Row

_UNKNOWN = "-"
_FIGURES = ("time", "share", "GFLOP/s", "GB/s", "of peak", "bound")
_NUMBERS = ("id", "launches", "tasks", *_FIGURES[:-1])


def show(profile: Profile, group: bool) -> None:
    total = profile.total

    def cells(row: Row) -> tuple[object, ...]:
        first = row.kernels[0]
        return (
            first.id,
            *([len(row.kernels)] if group else []),
            *_figure_cells(row.figures, total),
            _UNKNOWN if row.tasks is None else row.tasks,
            row.output or _UNKNOWN,
            row.function,
            first.name,
        )

    counted = ["launches"] if group else []
    headings = ("id", *counted, *_FIGURES, "tasks", "output", "function", "kernel")
    rows = map(cells, profile.by_function() if group else profile.launches)
    last = ("total", *(len(profile.launches) for _ in counted), *_figure_cells(total, total))
    console.table(headings, (*rows, last), numbers=_NUMBERS)

    call, summed = map(console.duration, (profile.call_seconds, total.seconds))
    click.echo(f"\nan ordinary call takes {call}, and its kernels sum to {summed}")
    calls, threads = console.count(profile.runs, "call"), console.count(profile.threads, "thread")
    sizes = "".join(f", {name}={size}" for name, size in profile.dims.items())
    click.echo(f"medians of {calls} on {threads}{sizes}")
    flops, traffic = map(_billions, profile.peaks)
    click.echo(f"measured peaks: {flops} GFLOP/s of f32 FMA, {traffic} GB/s of memory")


def _figure_cells(figures: Figures, total: Figures) -> tuple[str, ...]:
    return (
        console.duration(figures.seconds),
        _percent(_share(figures, total), digits=1),
        _billions(figures.flops_per_second),
        _billions(figures.bytes_per_second),
        _percent(figures.share_of_peak, digits=0),
        figures.roof.bound if figures.roof else _UNKNOWN,
    )


def _share(figures: Figures, total: Figures) -> float | None:
    return figures.seconds / total.seconds if total.seconds else None


def _percent(share: float | None, digits: int) -> str:
    return _UNKNOWN if share is None else f"{share:.{digits}%}"


def _billions(rate: float | None) -> str:
    return _UNKNOWN if rate is None else f"{rate / 1e9:.1f}"


def added_to(document: dict[str, Any], profile: Profile) -> dict[str, Any]:
    """Each of the document's kernels gets a `profile`, and so does the whole."""
    total = profile.total

    def described(row: Row) -> dict[str, Any]:
        what = {"function": row.function, "output": row.output, "tasks": row.tasks}
        return what | _described(row.figures, total)

    kernels = zip(document["kernels"], profile.launches, strict=True)
    return document | {
        "kernels": [kernel | {"profile": described(row)} for kernel, row in kernels],
        "profile": {
            "dims": dict(profile.dims),
            "threads": profile.threads,
            "runs": profile.runs,
            "peaks": profile.peaks._asdict(),
            "call_seconds": profile.call_seconds,
            "total": _described(total, total),
            "functions": [
                {"kernels": [kernel.id for kernel in row.kernels]} | described(row)
                for row in profile.by_function()
            ],
        },
    }


def _described(figures: Figures, total: Figures) -> dict[str, Any]:
    return {
        "seconds": figures.seconds,
        "share": _share(figures, total),
        "flops": figures.flops,
        "bytes": figures.bytes,
        "flops_per_second": figures.flops_per_second,
        "bytes_per_second": figures.bytes_per_second,
        "share_of_peak": figures.share_of_peak,
        "bound": figures.roof and figures.roof.bound,
    }

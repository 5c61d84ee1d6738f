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

    click.echo()
    _show_estimates(profile, group)

    call, summed = map(console.duration, (profile.call_seconds, total.seconds))
    click.echo(f"\nan ordinary call takes {call}, and its kernels sum to {summed}")
    if unfused := profile.unfused_call_seconds:
        gain = _times(unfused / profile.call_seconds)
        click.echo(f"at -O0 a call takes {console.duration(unfused)}, which is {gain} as long")
    calls = console.count(profile.runs, "call")
    where = profile.device or console.count(profile.threads, "thread")
    sizes = "".join(f", {name}={size}" for name, size in profile.dims.items())
    click.echo(console.printable(f"medians of {calls} on {where}{sizes}"))
    if profile.peaks:
        flops, traffic = map(_billions, profile.peaks)
        kind = "modelled" if profile.device else "measured"
        click.echo(f"{kind} peaks: {flops} GFLOP/s of f32 FMA, {traffic} GB/s of memory")


def _show_estimates(profile: Profile, group: bool) -> None:
    def cells(row: Row) -> tuple[str, ...]:
        times = row.estimated_seconds, row.figures.seconds, row.unfused_seconds
        return (
            *(_UNKNOWN if each is None else console.duration(each) for each in times),
            *map(_times, (row.estimated_speedup, row.speedup)),
        )

    rows = profile.by_function() if group else profile.launches
    headings = ("id", "estimated time", "measured", "at -O0", "estimated speed-up", "measured gain")
    listed = ((row.kernels[0].id, *cells(row), row.kernels[0].name) for row in rows)
    console.table(
        (*headings, "kernel"), (*listed, ("total", *cells(profile.whole))), numbers=headings
    )


def _times(ratio: float | None) -> str:
    return _UNKNOWN if ratio is None else f"{ratio:.2f}x"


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
        return what | _described(row, total)

    kernels = zip(document["kernels"], profile.launches, strict=True)
    return document | {
        "kernels": [kernel | {"profile": described(row)} for kernel, row in kernels],
        "profile": {
            "dims": dict(profile.dims),
            "threads": profile.threads,
            "runs": profile.runs,
            "peaks": profile.peaks and profile.peaks._asdict(),
            "device": profile.device,
            "call_seconds": profile.call_seconds,
            "unfused_call_seconds": profile.unfused_call_seconds,
            "total": _described(profile.whole, total),
            "functions": [
                {"kernels": [kernel.id for kernel in row.kernels]} | described(row)
                for row in profile.by_function()
            ],
        },
    }


def _described(row: Row, total: Figures) -> dict[str, Any]:
    figures = row.figures
    return {
        "seconds": figures.seconds,
        "share": _share(figures, total),
        "flops": figures.flops,
        "bytes": figures.bytes,
        "flops_per_second": figures.flops_per_second,
        "bytes_per_second": figures.bytes_per_second,
        "share_of_peak": figures.share_of_peak,
        "bound": figures.roof and figures.roof.bound,
        "estimated_seconds": row.estimated_seconds,
        "estimated_speedup": row.estimated_speedup,
        "unfused_seconds": row.unfused_seconds,
        "speedup": row.speedup,
    }

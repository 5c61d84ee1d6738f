"""Prints results to standard output, and notes to standard error."""

from collections.abc import Collection, Iterable, Sequence

import click
from rich.console import Console
from rich.table import Column, Table

_UNWRAPPED = 100_000


def note(text: str) -> None:
    click.echo(f"note: {text}", err=True)


def printable(text: str) -> str:
    """A name from a model cannot move the cursor, or start a line of its own."""
    return "".join(x if x.isprintable() else x.encode("unicode_escape").decode() for x in text)


def width(*, err: bool = False) -> int:
    console = Console(stderr=err)
    return console.width if console.is_terminal else _UNWRAPPED


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    numbers: Collection[str] = (),
    err: bool = False,
) -> None:
    """The columns named in `numbers` align to the right. In a pipe, a row is always one line."""
    columns = (
        Column(heading, justify="right" if heading in numbers else "left", overflow="fold")
        for heading in headings
    )
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(printable(str(cell)) for cell in row))
    console = Console(stderr=err, markup=False, emoji=False, highlight=False, width=width(err=err))
    with console.capture() as capture:
        console.print(grid)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()), err=err)

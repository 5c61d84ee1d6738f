"""The options that commands share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import click

from fusec.errors import FusecError
from fusec.runtime.host import MAX_THREADS
from fusec.targets import ALGORITHMS, PRECISIONS, TARGETS

Level: TypeAlias = Literal["graph", "fused", "kernel", "source", "asm"]
_Command: TypeAlias = Callable[..., Any]

# An unreadable file is bad input, not wrong usage, so click leaves the checking to us.
PATH = click.Path(path_type=Path, readable=False)


@dataclass(frozen=True)
class Job:
    """A model and the values of `model_options`. None stands for an option that is not given."""

    model: Path
    dims: dict[str, int]
    weights: Path | None
    target: str | None
    arch: str | None
    device: str | None
    opt_level: int | None
    threads: int | None
    precision: str | None
    algorithm: str | None
    flush_denormals: bool
    tune_flag: bool
    tune_seconds: float | None
    tune_dims: dict[str, tuple[int, int]]
    stats: bool
    dump: Path | None

    @property
    def is_compiled(self) -> bool:
        return self.model.suffix == ".fgx"

    @property
    def tune(self) -> bool:
        return self.tune_flag or self.tune_seconds is not None or bool(self.tune_dims)

    @property
    def tuning(self) -> object:
        """As `fusec.compile` takes it."""
        from fusec.options import Tuning

        seconds = Tuning.seconds if self.tune_seconds is None else self.tune_seconds
        return self.tune and Tuning(seconds, self.tune_dims, verbose=True)

    def check_output(self, output: Path | None, named_files: Iterable[Path] = ()) -> None:
        for source in filter(None, (self.model, self.weights, *named_files)):
            if output and output.exists() and source.exists() and output.samefile(source):
                raise FusecError(f"{output} would overwrite a file that this command reads")


def _parse_dims(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, int]:
    dims: dict[str, int] = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=([0-9]{1,100})", text)):
            raise click.BadParameter(f"expected NAME=SIZE, such as batch=8, not '{text}'")
        name, size = match[1], int(match[2])
        if dims.setdefault(name, size) != size:
            raise click.BadParameter(f"'{name}' is given two sizes")
    return dims


def _parse_ranges(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[int, int]]:
    ranges: dict[str, tuple[int, int]] = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=([0-9]{1,100})(?:\.\.([0-9]{1,100}))?", text)):
            raise click.BadParameter(
                f"expected NAME=SIZE or NAME=LOW..HIGH, such as seq=16..256, not '{text}'"
            )
        name, ends = match[1], (int(match[2]), int(match[3] or match[2]))
        if ranges.setdefault(name, ends) != ends:
            raise click.BadParameter(f"'{name}' is given two sizes")
    return ranges


def _all_of(*decorators: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


model_options = _all_of(
    click.argument("model", type=PATH),
    click.option(
        "--dim",
        "dims",
        multiple=True,
        callback=_parse_dims,
        metavar="NAME=SIZE",
        help="The size of a named dimension. Repeatable.",
    ),
    click.option("--weights", type=PATH, help="Use this .safetensors or .npz file."),
    click.option(
        "-t",
        "--target",
        type=click.Choice(list(TARGETS)),
        metavar="NAME",
        help=f"One of {', '.join(TARGETS)}. [default: cpu]",
    ),
    click.option("--arch", metavar="NAME", help="Compile for another chip; see `fusec targets`."),
    click.option(
        "--device",
        metavar="NAME",
        help="A number, a part of a name, gpu or cpu; see `fusec targets`. [default: a GPU]",
    ),
    click.option(
        "-O",
        "opt_level",
        type=click.IntRange(0, 2),
        metavar="LEVEL",
        help="0: no fusion, 1: fusion, 2: also layouts and algorithms. [default: 2]",
    ),
    click.option(
        "--threads",
        type=click.IntRange(1, MAX_THREADS),
        metavar="N",
        help="How many threads run a call on the CPU. [default: one for each usable core]",
    ),
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        metavar="TYPE",
        help="f16, bf16 or tf32: lower f32 to it inside. Inputs and outputs keep their types.",
    ),
    click.option(
        "--algorithm",
        type=click.Choice(ALGORITHMS),
        metavar="NAME",
        help=f"The first that a GPU's products try, of {', '.join(ALGORITHMS)}.",
    ),
    click.option(
        "--flush-denormals",
        is_flag=True,
        help="Let kernels take denormal numbers as zero. Some chips are slow on them.",
    ),
    click.option(
        "--tune", "tune_flag", is_flag=True, help="Time several schedules, and keep the fastest."
    ),
    click.option(
        "--tune-seconds",
        type=click.FloatRange(min=0),
        metavar="S",
        help="Tune for at most this long. [default: 60]",
    ),
    click.option(
        "--tune-dim",
        "tune_dims",
        multiple=True,
        callback=_parse_ranges,
        metavar="NAME=LOW..HIGH",
        help="Tune for this range, or one size, of a named dimension. Repeatable.",
    ),
    click.option("--stats", is_flag=True, help="Print what each pass did."),
    click.option("--dump", type=PATH, metavar="DIR", help="Write the IR after each pass there."),
)

input_options = _all_of(
    click.option(
        "-i",
        "--input",
        "inputs",
        multiple=True,
        metavar="NAME=FILE",
        help="An input from an .npy file; or, without NAME=, all those in an .npz. Repeatable.",
    ),
    click.option(
        "--seed",
        type=click.IntRange(min=0),
        default=0,
        metavar="N",
        help="Seeds the random values of inputs that are not given. [default: 0]",
    ),
)

runs_option = click.option(
    "--runs",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many calls to time. [default: a second's worth, and at least 5]",
)

"""Turns each way that a command can fail into a message and an exit status."""

import io
import os
import re
import sys
from typing import Any, NoReturn

import click

from fusec.errors import FusecError

_HAS_PLACE = re.compile(r".+:\d+:\d+: error: ")
_INTERRUPTED = 130
_STDOUT = 1


class Commands(click.Group):
    """Click itself reports wrong usage (status 2), and ends quietly on a broken pipe."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(stdout := sys.stdout, io.TextIOWrapper):
            stdout.reconfigure(errors="backslashreplace")  # file names may be anything
        try:
            return super().main(*args, **kwargs)
        except FusecError as error:
            _fail(str(error))
        except MemoryError:
            _fail("out of memory")
        except OSError as error:
            if error.filename is not None:
                _fail(f"{error.filename}: {error.strerror}")
            # Python would fail once more as it exits, flushing what is left.
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)
            _fail(f"cannot write the results: {error.strerror}")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # before click gives it the status of bad input
            click.echo("interrupted", err=True)
            sys.exit(_INTERRUPTED)


def _fail(message: str) -> NoReturn:
    click.echo(message if _HAS_PLACE.match(message) else f"error: {message}", err=True)
    sys.exit(1)

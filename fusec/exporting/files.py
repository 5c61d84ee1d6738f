"""What every kind of export does with its directory."""

import os
from contextlib import suppress
from pathlib import Path

from fusec.errors import FusecError

SIGNATURE = "`fusec export` wrote it"
"""In a comment of each text that an export writes."""


def spare(path: Path, mark: bytes, *, at_start: bool = False) -> None:
    """A header or a model's external data may well have the name that an export wants."""
    if not os.path.isfile(path):
        return
    with suppress(OSError), path.open("rb") as file:
        if (content := file.read(len(mark) if at_start else -1)) and mark not in content:
            raise FusecError(
                f"cannot export over {path}, which no export wrote; "
                "choose another directory, or another name"
            )


def make_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FusecError(f"cannot create {directory}: {error.strerror}") from None

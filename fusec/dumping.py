"""`--dump`: the IR after each pass, with all that `fusec-opt` needs to take it on from there.

Passes also read the target and the weights' values, which are not in the IR. Comments at the top of
each file hold the first, and name an index of the second. The files under `weights/` are named by
their contents, so the steps share them, and a later dump into the folder changes none.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from fusec.dialects.passes import Compilation, Pass
from fusec.dialects.target import Target
from fusec.dtypes import Array, DType, from_npy
from fusec.errors import FusecError
from fusec.runtime.files import replacing

_HEADING = "// `fusec-opt --resume FILE` takes this on through the remaining passes."
_WEIGHTS = "weights"


@dataclass(frozen=True)
class Header:
    passes: str
    """Those that remain, as `-p` takes them."""
    target: Target
    weights: str | None
    """The file of their index, from the dump's folder."""

    def __str__(self) -> str:
        fields = (f"// {name}: {json.dumps(value)}" for name, value in asdict(self).items())
        return "\n".join((_HEADING, *fields, ""))

    @staticmethod
    def of(text: str) -> "Header | None":
        """None for IR that no dump wrote."""
        heading, *lines = (line.strip() for line in text.split("\n", 4)[:4])
        if heading != _HEADING:
            return None
        try:
            pairs = (line.removeprefix("// ").split(":", 1) for line in lines)
            fields = {name: json.loads(value) for name, value in pairs}
            weights = fields["weights"] and str(fields["weights"])
            return Header(str(fields["passes"]), _target_from(fields["target"]), weights)
        except (LookupError, TypeError, ValueError) as error:
            raise FusecError(f"cannot read the comments that start the dump: {error!r}") from None


def _target_from(fields: dict[str, Any]) -> Target:
    """JSON has neither tuples nor element types."""
    factors = fields["dot_factors"] and tuple(map(DType, fields["dot_factors"]))
    exact: dict[str, Any] = {
        "dot_factors": factors,
        "matrix_algorithms": tuple(fields["matrix_algorithms"]),
    }
    return Target(**fields | exact)


class Dump:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._stored: dict[str, tuple[Array, str]] = {}
        """The last step's weights, each with its file. Passes never write to an array."""

    def write(self, module: ModuleOp, compilation: Compilation, remaining: Sequence[Pass]) -> None:
        """Call it after each pass."""
        self._directory.mkdir(parents=True, exist_ok=True)
        passes = ",".join(map(_spelled, remaining))
        header = Header(passes, compilation.target, self._index(compilation.weights))
        Printer(stream := StringIO(), print_debuginfo=True).print_op(module)
        number, name = len(compilation.statistics), compilation.statistics[-1].name
        with replacing(self._directory / f"{number:02}-{name}.mlir") as file:
            file.write(f"{header}{stream.getvalue()}\n".encode())

    def _index(self, weights: dict[str, Array]) -> str | None:
        def file_of(key: str, array: Array) -> str:
            if key in self._stored and self._stored[key][0] is array:
                return self._stored[key][1]
            np.save(contents := BytesIO(), array)
            return self._store(contents.getvalue(), "npy")

        self._stored = {key: (array, file_of(key, array)) for key, array in weights.items()}
        if not weights:
            return None
        index = {key: file for key, (_, file) in self._stored.items()}
        return f"{_WEIGHTS}/{self._store(json.dumps(index, indent=0).encode(), 'json')}"

    def _store(self, contents: bytes, suffix: str) -> str:
        path = self._directory / _WEIGHTS / f"{sha256(contents).hexdigest()[:20]}.{suffix}"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with replacing(path) as file:
                file.write(contents)
        return path.name


def _spelled(step: Pass) -> str:
    """With its options. A pass that holds more than numbers and text goes by its name alone."""
    is_plain = all(isinstance(value, int | str) for value in vars(step).values())
    return str(step.spec()) if is_plain else step.name


def read_weights(index: Path) -> dict[str, Array]:
    try:
        files: dict[str, str] = json.loads(index.read_bytes())
        return {
            key: from_npy(np.asarray(np.load(index.parent / name, mmap_mode="r")))
            for key, name in files.items()
        }
    except (AttributeError, EOFError, OSError, TypeError, ValueError) as error:
        raise FusecError(f"cannot read the dump's weights: {error}") from None

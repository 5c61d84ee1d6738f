"""Writes a GPU's plan as source text, weights and JSON, for any host to run. See docs/export.md."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusec.dtypes import Array
from fusec.exporting.files import SIGNATURE, make_directory, spare
from fusec.exporting.gpu import manifest
from fusec.exporting.gpu.languages import LANGUAGES
from fusec.runtime.files import replacing
from fusec.runtime.memory import round_up
from fusec.runtime.plan import Dispatch, GpuCode, NativeCode, Plan

MAGIC = b"\x89FGB\r\n\x1a\n"
_ALIGNMENT = 64

_Parts = Sequence[bytes | memoryview]
_Describe = Callable[[Mapping[str, manifest.Json], Sequence[int]], manifest.Json]
"""Gives the JSON, from the entries of the other two files and the offsets of the weights."""


class Bundle(NamedTuple):
    """What `export` wrote."""

    name: str
    paths: list[Path]


def export(plan: Plan, launches: Sequence[Dispatch], directory: Path, name: str) -> Bundle:
    assert isinstance(plan.code, GpuCode)
    describe = partial(manifest.describe, plan, launches)
    return bundle(plan, LANGUAGES[plan.code.language].suffix, describe, directory, name)


def bundle(plan: Plan, suffix: str, describe: _Describe, directory: Path, name: str) -> Bundle:
    assert not isinstance(plan.code, NativeCode)
    suffixes = suffix, "bin", "json"
    source_path, weights_path, plan_path = (directory / f"{name}.{each}" for each in suffixes)
    spare(source_path, SIGNATURE.encode())
    spare(weights_path, MAGIC, at_start=True)
    spare(plan_path, f'"format": "{manifest.FORMAT}"'.encode())

    # At the end, so that a compiler's log has the line numbers of `--emit source`.
    source = [f"{plan.code.text}\n// {SIGNATURE}, for {plan_path.name}.\n".encode()]
    weights, offsets = _weights_file(plan.weights)
    files = {"source": _entry(source_path, source), "weights": _entry(weights_path, weights)}
    text = manifest.text(describe(files, offsets))

    make_directory(directory)
    contents = {source_path: source, weights_path: weights, plan_path: [text.encode()]}
    for path, parts in contents.items():
        with replacing(path) as file:
            file.writelines(parts)
    return Bundle(name, list(contents))


def _weights_file(weights: Iterable[Array]) -> tuple[_Parts, list[int]]:
    """Also each weight's offset. Zeros fill its buffer, even if it has no element."""
    parts: list[bytes | memoryview] = [MAGIC.ljust(_ALIGNMENT, b"\0")]
    offsets, end = list[int](), _ALIGNMENT
    for weight in weights:
        length = round_up(max(1, weight.nbytes), _ALIGNMENT)
        parts += weight.reshape(-1).view(np.uint8).data, bytes(length - weight.nbytes)
        offsets.append(end)
        end += length
    return parts, offsets


def _entry(path: Path, parts: _Parts) -> manifest.Json:
    """Files are replaced one by one, so a host may find some from another export."""
    digest = sha256()
    for part in parts:
        digest.update(part)
    return {"file": path.name, "sha256": digest.hexdigest()}

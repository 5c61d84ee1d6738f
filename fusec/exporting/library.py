"""Writes a CPU's plan as a library for C, of two object files: the plan's kernels, and a driver.

The driver's code is the same for every model, the `.ll` files here and the runtime's pool, and
`driver.py` adds the plan as data.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fusec.errors import FusecError
from fusec.exporting import driver, linking
from fusec.exporting.files import SIGNATURE, make_directory, spare
from fusec.exporting.header import header_text
from fusec.exporting.weights import MAGIC, WeightsFile
from fusec.runtime.files import replacing
from fusec.runtime.plan import Launch, NativeCode, Plan

_LINUX = re.compile(r"\w+(-\w+)?-linux(-(gnu|musl|android\d*))?")
"""The whole triple, as LLVM aborts on some that merely name Linux."""


class Files(NamedTuple):
    header: Path
    weights: Path
    static: Path
    shared: Path


@dataclass(frozen=True)
class Library:
    """What `export` wrote."""

    name: str
    header: Path
    weights: Path
    static: Path
    shared: Path | None
    """None where there is no linker."""
    link_command: str
    """Makes the shared library from the static one."""

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.header, self.weights, self.static, self.shared) if path]


def export(plan: Plan, launches: Sequence[Launch], directory: Path, name: str) -> Library:
    """Writes a header, the weights, a static library and, if a linker is at hand, a shared one."""
    code = native_code(plan)
    paths = _files(directory, name)
    _spare_other_files(paths, name)
    weights = WeightsFile(plan, code)
    archive = linking.archive(driver.objects(plan, code, launches, weights, name))
    header = header_text(plan, code, name).encode()
    linker = linking.Linker.of(code.triple)
    shared = linker.link(archive, paths.shared.name) if linker.is_expected else None

    make_directory(directory)
    with replacing(paths.weights) as file:
        file.writelines(weights.parts)
    for path, content in (paths.header, header), (paths.static, archive), (paths.shared, shared):
        if content is not None:
            with replacing(path) as file:
                file.write(content)
        elif path.is_file():
            path.unlink()  # `-l` would pick an earlier shared library over the static one.
    return Library(
        name=name,
        header=paths.header,
        weights=paths.weights,
        static=paths.static,
        shared=None if shared is None else paths.shared,
        link_command=shlex.join(linker.command(paths.static, paths.shared)),
    )


def _files(directory: Path, name: str) -> Files:
    names = f"{name}.h", f"{name}.weights", f"lib{name}.a", f"lib{name}.so"
    return Files(*(directory / each for each in names))


def _spare_other_files(paths: Files, name: str) -> None:
    spare(paths.header, SIGNATURE.encode())
    spare(paths.weights, MAGIC, at_start=True)
    for path in paths.static, paths.shared:
        spare(path, f"{name}_load_from_memory".encode())


def native_code(plan: Plan) -> NativeCode:
    assert isinstance(plan.code, NativeCode)
    if not _LINUX.fullmatch(plan.code.triple):
        raise FusecError(f"cannot export code for {plan.code.triple}: libraries are for Linux")
    return plan.code

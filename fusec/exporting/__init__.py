"""Writes a plan so that it runs without Python. See docs/export.md, and `gpu/` for a GPU's.

A CPU's becomes a library for C, of two object files: the plan's kernels, and a driver. The driver's
code is the same for every model, the `.ll` files here and the runtime's pool, and `driver.py` adds
the plan as data.
"""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from fusec.errors import FusecError
from fusec.exporting import driver, gpu, linking, stablehlo
from fusec.exporting.files import SIGNATURE, make_directory, spare
from fusec.exporting.header import header_text
from fusec.exporting.names import check_name, library_name
from fusec.exporting.weights import MAGIC, WeightsFile
from fusec.runtime.files import as_path, replacing
from fusec.runtime.plan import Dispatch, GpuCode, Launch, NativeCode, Plan, StableHloCode

_Kernel = TypeVar("_Kernel", Launch, Dispatch)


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


def export(
    plan: Plan, directory: str | os.PathLike[str], name: str | None = None
) -> Library | gpu.Bundle:
    directory = as_path(directory, "the directory to export to")
    check_request(directory, name)
    name = library_name(plan, name)
    if isinstance(plan.code, GpuCode):
        return gpu.export(plan, _launches(plan, Dispatch), directory, name)
    if isinstance(plan.code, StableHloCode):
        return stablehlo.export(plan, directory, name)
    return _library(plan, directory, name)


def _library(plan: Plan, directory: Path, name: str) -> Library:
    """Writes a header, the weights, a static library and, if a linker is at hand, a shared one."""
    code, launches = native_code(plan), _launches(plan, Launch)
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


def check_request(directory: Path, name: str | None) -> None:
    """Refuses what can be refused before compiling."""
    if os.path.exists(directory) and not os.path.isdir(directory):
        raise FusecError(f"cannot export to {directory}: it is not a directory")
    if name is not None:
        check_name(name)


def native_code(plan: Plan) -> NativeCode:
    assert isinstance(plan.code, NativeCode)
    if "linux" not in plan.code.triple:
        raise FusecError(f"cannot export code for {plan.code.triple}: libraries are for Linux")
    return plan.code


def _launches(plan: Plan, kind: type[_Kernel]) -> list[_Kernel]:
    launches: list[_Kernel] = []
    for position, step in enumerate(plan.launches):
        if not isinstance(step, kind):
            raise FusecError(
                f"cannot export '{plan.name}': its step '{plan.kernels[position].name}' "
                "runs Python, and an export has none; give that operation a kernel and no `run`"
            )
        launches.append(step)
    return launches

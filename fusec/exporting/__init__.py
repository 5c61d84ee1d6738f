"""Turns a plan into a library that C programs can call. See docs/export.md.

The library is two object files: the plan's kernels, and a driver. The driver's code is the same for
every model, the `.ll` files here and the runtime's pool, and `driver.py` adds the plan as data.
"""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fusec.errors import FusecError
from fusec.exporting import driver, linking
from fusec.exporting.header import header_text
from fusec.exporting.names import check_name, library_name
from fusec.exporting.weights import MAGIC, WeightsFile
from fusec.runtime.files import as_path, replacing
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.plan import Launch, NativeCode, Plan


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


def export(plan: Plan, directory: str | os.PathLike[str], name: str | None = None) -> Library:
    """Writes a header, the weights, a static library and, if a linker is at hand, a shared one."""
    directory = as_path(directory, "the directory to export to")
    check_request(plan.platform, directory, name)
    name, code, launches = library_name(plan, name), native_code(plan), _launches(plan)
    paths = _files(directory, name)
    _spare_other_files(paths, name)
    weights = WeightsFile(plan, code)
    archive = linking.archive(driver.objects(plan, code, launches, weights, name))
    header = header_text(plan, code, name).encode()
    linker = linking.Linker.of(code.triple)
    shared = linker.link(archive, paths.shared.name) if linker.is_expected else None

    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FusecError(f"cannot create {directory}: {error.strerror}") from None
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
    """A header or a model's external data may well have the name that an export wants."""
    symbol = f"{name}_load_from_memory".encode()
    marks = b"`fusec export` wrote it", MAGIC, symbol, symbol
    for path, mark in zip(paths, marks, strict=True):
        if not os.path.isfile(path):
            continue
        with suppress(OSError), path.open("rb") as file:
            if (content := file.read(len(MAGIC) if mark == MAGIC else -1)) and mark not in content:
                raise FusecError(
                    f"cannot export over {path}, which no export wrote; "
                    "choose another directory, or another name"
                )


def check_request(target: str, directory: Path, name: str | None) -> None:
    """Refuses what can be refused before compiling."""
    if target in PLATFORMS:
        raise FusecError(
            f"cannot export for {target}: a library runs on the CPU, and has no GPU runtime; "
            "compile the model for the target cpu"
        )
    if os.path.exists(directory) and not os.path.isdir(directory):
        raise FusecError(f"cannot export to {directory}: it is not a directory")
    if name is not None:
        check_name(name)


def native_code(plan: Plan) -> NativeCode:
    assert isinstance(plan.code, NativeCode)
    if "linux" not in plan.code.triple:
        raise FusecError(f"cannot export code for {plan.code.triple}: libraries are for Linux")
    return plan.code


def _launches(plan: Plan) -> list[Launch]:
    launches: list[Launch] = []
    for position, step in enumerate(plan.launches):
        if not isinstance(step, Launch):
            raise FusecError(
                f"cannot export '{plan.name}': its step '{plan.kernels[position].name}' "
                "runs Python, and a library has none; give that operation a kernel and no `run`"
            )
        launches.append(step)
    return launches

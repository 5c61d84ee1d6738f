"""Turns a plan into a library that C programs can call. See docs/export.md.

The library is two object files: the plan's kernels, and a driver. The driver's code is the same for
every model, the `.ll` files here and the runtime's pool, and `driver.py` adds the plan as data.
"""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fusec.errors import FusecError
from fusec.exporting import driver, linking
from fusec.exporting.header import header_text
from fusec.exporting.names import check_name, library_name
from fusec.exporting.weights import WeightsFile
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
    weights = WeightsFile(plan, code)
    archive = linking.archive(driver.objects(plan, code, launches, weights, name))
    header = header_text(plan, code, name).encode()
    linker = linking.Linker.of(code.triple)

    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FusecError(f"cannot create {directory}: {error.strerror}") from None
    paths = files(directory, name)
    with replacing(paths.weights) as file:
        file.writelines(weights.parts)
    for path, content in ((paths.header, header), (paths.static, archive)):
        with replacing(path) as file:
            file.write(content)
    is_linked = linker.link(paths.static, paths.shared)
    return Library(
        name=name,
        header=paths.header,
        weights=paths.weights,
        static=paths.static,
        shared=paths.shared if is_linked else None,
        link_command=shlex.join(linker.command(paths.static, paths.shared)),
    )


def files(directory: Path, name: str) -> Files:
    names = f"{name}.h", f"{name}.weights", f"lib{name}.a", f"lib{name}.so"
    return Files(*(directory / each for each in names))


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

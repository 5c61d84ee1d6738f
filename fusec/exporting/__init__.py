"""Writes a plan so that it runs without Python. See docs/export.md."""

import os
from pathlib import Path
from typing import TypeVar

from fusec.errors import FusecError
from fusec.exporting import gpu, library, stablehlo
from fusec.exporting.library import Library as Library
from fusec.exporting.library import native_code as native_code
from fusec.exporting.names import check_name, library_name
from fusec.runtime.files import as_path
from fusec.runtime.plan import Dispatch, GpuCode, Launch, Plan, StableHloCode

_Kernel = TypeVar("_Kernel", Launch, Dispatch)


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
    return library.export(plan, _launches(plan, Launch), directory, name)


def check_request(directory: Path, name: str | None) -> None:
    """Refuses what can be refused before compiling."""
    if os.path.exists(directory) and not os.path.isdir(directory):
        raise FusecError(f"cannot export to {directory}: it is not a directory")
    if name is not None:
        check_name(name)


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

"""Checks the arguments of a compilation, for both the API and the command line.

The compiler is imported only once they are known to be good, and never by `fusec.load`.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.options import Options, Tuning
from fusec.runtime.arguments import as_array, unknown_name
from fusec.runtime.files import as_path
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.host import MAX_THREADS
from fusec.targets import ALGORITHMS, PRECISIONS, STABLEHLO, TARGETS

if TYPE_CHECKING:
    from fusec.pipeline import Source
    from fusec.runtime.executable import AnyDevice


def read_source(source: object) -> "Source":
    from fusec.compiler import fg

    if isinstance(source, fg.Source):
        return source
    if (loaded := sys.modules.get("onnx")) and isinstance(source, loaded.ModelProto):
        from fusec.compiler import onnx

        return onnx.from_proto(cast(Any, source))
    if not isinstance(source, str | os.PathLike):
        raise FusecError(
            "source must be a path, the result of fusec.parse or an onnx.ModelProto, "
            f"not {type(source).__name__}"
        )
    if isinstance(source, str) and "{" in source and not os.path.exists(source):
        raise FusecError("source is not the path of a file; compile text with fusec.parse(text)")
    path = as_path(cast(object, source), "source")
    if path.suffix.lower() == ".onnx":
        from fusec.compiler import onnx

        return onnx.read(path)
    if path.suffix == ".fgx":
        raise FusecError(f"{path} is already compiled; open it with fusec.load")
    return fg.read(path)


def options(
    *,
    target: object,
    arch: object,
    device: object = None,
    dims: object = None,
    weights: object = None,
    opt_level: object = 2,
    precision: object = None,
    threads: object = None,
    tune: object = False,
    flush_denormals: object = False,
    algorithm: object = None,
) -> Options:
    if not isinstance(target, str) or target not in TARGETS:
        raise unknown_name("target", target, list(TARGETS))
    if not (arch is None or isinstance(arch, str)):
        raise FusecError(f"arch must be a name such as 'x86-64-v3', not {arch!r}")
    precision = _one_of(PRECISIONS, precision, "precision")
    algorithm = _one_of(ALGORITHMS, algorithm, "algorithm")
    if target == STABLEHLO:
        decided_by_xla = {"arch": arch is not None, "algorithm": algorithm, "tune": _tuning(tune)}
        if asked := next((name for name, is_given in decided_by_xla.items() if is_given), None):
            raise FusecError(
                f"{asked} cannot apply to target '{target}': its text is the same for every chip, "
                "and XLA chooses the kernels for the device that runs it"
            )
    elif target not in PLATFORMS and (algorithm or precision == "tf32"):
        asked = f"algorithm '{algorithm}'" if algorithm else "precision 'tf32'"
        raise FusecError(
            f"{asked} cannot apply to target '{target}'; it is for GPUs: {', '.join(PLATFORMS)}"
        )
    if not isinstance(flush_denormals, bool):
        raise FusecError(f"flush_denormals must be True or False, not {flush_denormals!r}")
    return Options(
        target=target,
        arch=arch,
        device=named_device(target, device),
        dims=None if dims is None else _dims(dims),
        weights=None if weights is None else _weights(weights),
        opt_level=_integer(opt_level, "opt_level", 0, 2),
        threads=thread_count(threads),
        tune=_tuning(tune),
        flush_denormals=flush_denormals,
        precision=precision,
        algorithm=algorithm,
    )


def named_device(target: str, device: object) -> "AnyDevice | None":
    """None where no device is named, and on the CPU."""
    if device is None:
        return None
    if target in PLATFORMS or target == STABLEHLO:
        return find_device(target, device)
    if str(device) not in ("cpu", "0"):
        raise FusecError(
            f"there is no device {device!r} for {target}; the only one is 'cpu', or 0. "
            f"For a GPU, compile for one of these targets: {', '.join(PLATFORMS)}"
        )
    return None


def thread_count(threads: object) -> int | None:
    return None if threads is None else _integer(threads, "threads", 1, MAX_THREADS)


def _one_of(names: Sequence[str], value: object, role: str) -> str | None:
    if value is None or (isinstance(value, str) and value in names):
        return value
    raise unknown_name(role, value, names)


def _integer(value: object, role: str, lowest: int, highest: int) -> int:
    if not isinstance(value, bool) and isinstance(value, Integral):
        number = int(value)
        if lowest <= number <= highest:
            return number
    raise FusecError(f"{role} must be an integer from {lowest} to {highest}, not {value!r}")


def _named(values: object, role: str, expected: str) -> Mapping[str, object]:
    if not isinstance(values, Mapping):
        raise FusecError(f"{role} must be {expected}, not {type(values).__name__}")
    for name in cast(Mapping[object, object], values):
        if not isinstance(name, str):
            raise FusecError(f"the keys of {role} must be names, not {name!r}")
    return cast(Mapping[str, object], values)


def _dims(dims: object) -> dict[str, int]:
    return {
        name: _integer(size, f"dimension '{name}'", 0, 2**63 - 1)
        for name, size in _named(dims, "dims", "a dict of sizes by name").items()
    }


def _tuning(tune: object) -> Tuning | None:
    if isinstance(tune, bool):
        return Tuning() if tune else None
    if not isinstance(tune, Tuning):
        raise FusecError(f"tune must be True or False, or a fusec.Tuning, not {tune!r}")
    seconds = cast(object, tune.seconds)
    if isinstance(seconds, bool) or not (isinstance(seconds, Real) and float(seconds) >= 0):
        raise FusecError(f"the budget for tuning must be 0 or more seconds, not {seconds!r}")
    sizes = _named(tune.sizes, "the sizes to tune for", "a dict of sizes or ranges by name")
    ranges = {name: _range(size, f"the size to tune '{name}' for") for name, size in sizes.items()}
    return replace(tune, seconds=float(seconds), sizes=ranges)


def _range(value: object, role: str) -> tuple[int, int]:
    ends = cast(Sequence[object], value) if isinstance(value, tuple | list) else (value, value)
    if len(ends) != 2:
        raise FusecError(f"{role} must be a number, or the lowest and the highest, not {value!r}")
    low, high = (_integer(end, role, 0, 2**63 - 1) for end in ends)
    if low > high:
        raise FusecError(f"{role} goes from {low} down to {high}; give the lowest first")
    return low, high


def _weights(weights: object) -> Path | dict[str, Array]:
    if isinstance(weights, str | os.PathLike):
        return as_path(cast(object, weights), "weights")
    return {
        name: as_array(value, f"weight '{name}'")
        for name, value in _named(weights, "weights", "a path or a dict of arrays by name").items()
    }

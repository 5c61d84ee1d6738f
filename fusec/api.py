"""The functions that `fusec` exports."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from fusec import fingerprint as fingerprint  # It notes when this code was imported.
from fusec import request
from fusec.errors import FusecError
from fusec.options import Tuning
from fusec.runtime import artifact
from fusec.runtime.executable import Executable, plan_of
from fusec.runtime.files import as_path
from fusec.runtime.operation import FusedOperation, Kernel
from fusec.runtime.plan import FusedKernel
from fusec.runtime.registry import register, unregister

if TYPE_CHECKING:
    from onnx import ModelProto

    from fusec.compiler.fg import Source

__all__ = [
    "Executable",
    "FusecError",
    "FusedKernel",
    "FusedOperation",
    "Kernel",
    "Tuning",
    "compile",
    "export",
    "load",
    "parse",
    "register",
    "unregister",
]


def parse(text: str) -> "Source":
    """Parse the text of an `.fg` program, for `compile`."""
    if not isinstance(text, str):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise FusecError(f"parse takes the text of a program, not {type(text).__name__}")

    from fusec.compiler import fg

    return fg.parse(text)


def compile(
    source: "str | PathLike[str] | Source | ModelProto",
    target: str = "cpu",
    arch: str | None = None,
    device: str | int | None = None,
    dims: Mapping[str, int] | None = None,
    weights: str | PathLike[str] | Mapping[str, object] | None = None,
    opt_level: int = 2,
    precision: str | None = None,
    threads: int | None = None,
    tune: bool | Tuning = False,
    flush_denormals: bool = False,
    algorithm: str | None = None,
) -> Executable:
    """Compile an `.fg` or `.onnx` file, the result of `parse`, or an `onnx.ModelProto`.

    What was compiled before, from the same contents and options, comes from the cache.

    Args:
        target: "cpu" for SIMD code, or "scalar"; "cuda", "opencl", "hip", "metal", "vulkan" or
            "webgpu" for a GPU; or "stablehlo" for a device of XLA's.
        arch: Another chip than this machine's, such as "aarch64" or "sm_90".
        device: Which of the target's devices runs it: a number, a part of a name, "gpu" or "cpu".
        dims: Named dimensions to fix now. The others are taken from the inputs of each call.
        weights: A file or arrays by name, instead of the file that the source names. For ONNX,
            they replace initializers, and make inputs constant.
        opt_level: 0 for no fusion, 1 for fusion, 2 also for layout and algorithm choice.
        precision: "f16" or "bf16" to multiply and store f32 tensors in that type, or "tf32" to let
            tensor cores multiply them. Inputs and outputs keep their types.
        threads: How many run a call on the CPU. By default, one for each usable core.
        tune: True or a `Tuning`, to time schedules on the device and keep the fastest.
        flush_denormals: Let kernels take denormal numbers as zero. Some chips are slow on them.
        algorithm: The one that a GPU's products try first, and then those after it: "tma",
            "specialised", "simple" or "local_tiles", which uses no tensor cores.
    """
    options = request.options(
        target=target,
        arch=arch,
        device=device,
        dims=dims,
        weights=weights,
        opt_level=opt_level,
        precision=precision,
        threads=threads,
        tune=tune,
        flush_denormals=flush_denormals,
        algorithm=algorithm,
    )
    if options.is_gpu and options.arch is None:
        options = options.on_device()

    from fusec import caching, recompiling
    from fusec.variants import decided

    subject = caching.Subject.of(source, cached=caching.is_on())
    if isinstance(subject, caching.OnnxSubject):
        return recompiling.executable(subject, options)
    plan = decided(caching.compiled(subject, options).result)
    return Executable(plan, options.threads, options.device)


def load(
    path: str | PathLike[str], threads: int | None = None, device: str | int | None = None
) -> Executable:
    """Open an `.fgx` file. It holds native code: trust it as you would a program."""
    threads = request.thread_count(threads)
    plan = artifact.read(as_path(path, "the file to load"))
    return Executable(plan, threads, request.named_device(plan.platform, device))


def export(
    executable: Executable, directory: str | PathLike[str], name: str | None = None
) -> list[Path]:
    """Write a library for C, or a GPU's kernels and their launch plan, and return the paths."""
    from fusec import exporting

    return exporting.export(plan_of(executable), directory, name).paths

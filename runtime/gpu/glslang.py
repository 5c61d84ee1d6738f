"""Compiles GLSL to SPIR-V with Khronos's glslang, which needs no device."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cbor2

from fusec.errors import FusecError
from fusec.parallel import mapped
from fusec.runtime import disk_cache
from fusec.runtime.gpu.device import Unavailable, start_of

_KERNEL = re.compile(r"^#ifdef KERNEL_(\w+)$", re.MULTILINE)
_MOST_THREADS = 32


def program() -> str:
    if found := shutil.which("glslang") or shutil.which("glslangValidator"):
        return found
    raise Unavailable(
        "the vulkan target needs glslang; install it: apt install glslang-tools, "
        "or conda install -c conda-forge glslang"
    )


def modules(text: str, macros: Sequence[str] = ()) -> dict[str, bytes]:
    """One for each kernel, by its symbol."""
    key = (text, *macros, program(), str(Path(program()).stat().st_mtime_ns))
    if kept := disk_cache.load("vulkan", key):
        return cbor2.loads(kept)
    symbols = _KERNEL.findall(text)
    binaries = mapped(lambda symbol: _compile(text, symbol, macros)[0], symbols, _MOST_THREADS)
    built = dict(zip(symbols, binaries, strict=True))
    disk_cache.store("vulkan", key, cbor2.dumps(built))
    return built


def assembly(text: str) -> str:
    """The SPIR-V of every kernel, as glslang lists it."""

    def listing(symbol: str) -> str:
        return f"// {symbol}\n{_compile(text, symbol, (), '-H')[1].removeprefix('stdin').lstrip()}"

    return "\n".join(mapped(listing, _KERNEL.findall(text), _MOST_THREADS))


def _compile(text: str, symbol: str, macros: Sequence[str], *options: str) -> tuple[bytes, str]:
    """The module, and what glslang prints."""
    with TemporaryDirectory(prefix="fusec-glsl-") as folder:
        output = Path(folder, "kernel.spv")
        command = [program(), "--stdin", "-S", "comp", "--target-env", "vulkan1.2", "-o", output]
        command += [*options, *(f"-D{each}" for each in (f"KERNEL_{symbol}", *macros))]
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
        if done.returncode:
            log = start_of(done.stdout + done.stderr)
            raise FusecError(
                f"glslang cannot compile the kernel {symbol}:\n{log}\n"
                "it must be release 12 or later; `--emit source` prints the text"
            )
        return output.read_bytes(), done.stdout

"""Compiles HIP C++ with hiprtc, which needs ROCm but no device."""

import re
from collections.abc import Callable, Sequence
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fusec.errors import FusecError
from fusec.runtime.gpu.device import OutOfMemory, Unavailable, start_of

_GET_ROCM = (
    "install it: amdgpu-install --usecase=hip, or: conda install -c conda-forge hip-runtime-amd. "
    "Unless it is in /opt/rocm, set ROCM_PATH to its folder and LD_LIBRARY_PATH to $ROCM_PATH/lib"
)
NEEDED_OPTIONS = (
    "-std=c++17",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fhip-fp32-correctly-rounded-divide-sqrt",
    "-fno-gpu-flush-denormals-to-zero",
)
"""Whoever builds the kernels, for their results to be right."""


class Library:
    """Its attributes are the functions of one of hip-python's modules, which raise on failure."""

    def __init__(self, functions: Any, subject: str = "this machine") -> None:
        self._functions, self._subject = functions, subject

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def checked(*arguments: object) -> Any:
            status, *results = self.unchecked(name, *arguments)
            if status.name == "hipErrorOutOfMemory":
                raise OutOfMemory(f"{self._subject} is out of memory ({status.name} in {name})")
            if status.value:
                raise FusecError(f"ROCm on {self._subject} reports {status.name} in {name}")
            return results[-1] if results else None

        return checked

    def unchecked(self, name: str, *arguments: object) -> Sequence[Any]:
        """The status, and then the results."""
        try:
            return getattr(self._functions, name)(*arguments)
        except RuntimeError as error:  # how the bindings say that they find no library
            reason = re.sub(r"""\bb['"]|['"]""", "", str(error))  # It quotes `bytes`.
            raise Unavailable(f"the hip target needs ROCm ({reason}); {_GET_ROCM}") from None


def bindings() -> Any:
    """With the modules `hip` and `hiprtc`. Importing it needs no ROCm."""
    try:
        return import_module("hip")
    except ImportError as error:
        raise Unavailable(
            f"the hip target needs hip-python ({error}); install it: pip install 'fusec[hip]'"
        ) from None


def options(arch: str, wide: bool) -> list[str]:
    """Nothing here may relax IEEE arithmetic."""
    chosen = [f"--offload-arch={arch}", "-O3", "-w", *NEEDED_OPTIONS]
    return [*chosen, "-DFUSEC_WIDE_INDEX"] if wide else chosen


def compile(text: str, chosen: Sequence[str], hiprtc: Library | None = None) -> bytes:
    """A code object with all kernels."""
    hiprtc = hiprtc or Library(bindings().hiprtc)
    source = bytearray(f"{text}\0".encode())  # The bindings never free `bytes`.
    program = hiprtc.hiprtcCreateProgram(source, b"kernels.hip", 0, [], [])

    def fetch(part: str) -> bytes:
        if data := bytearray(getattr(hiprtc, f"hiprtcGet{part}Size")(program)):
            getattr(hiprtc, f"hiprtcGet{part}")(program, data)
        return bytes(data)

    try:
        encoded = [option.encode() for option in chosen]
        (status,) = hiprtc.unchecked("hiprtcCompileProgram", program, len(encoded), encoded)
        if status.value:
            log = start_of(fetch("ProgramLog").rstrip(b"\0").decode(errors="replace"))
            raise FusecError(
                f"hiprtc cannot build the kernels with {chosen[0]} ({status.name}):\n{log}\n"
                "`--emit source` prints the text"
            )
        return fetch("Code")
    finally:
        hiprtc.hiprtcDestroyProgram(program.createRef())


def assembly(text: str, arch: str) -> str:
    """hiprtc leaves it nowhere but in the working folder, which is thus changed for a while."""
    with TemporaryDirectory(prefix="fusec-hip-") as folder, chdir(folder):
        compile(text, [*options(arch, wide=False), "--save-temps"])
        for path in Path(folder).rglob("*.s"):
            return path.read_text()
    raise FusecError("this release of hiprtc gives a binary, and no assembly; use --emit source")

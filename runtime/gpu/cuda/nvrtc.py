"""Compiles CUDA C++ with NVRTC, which needs neither a driver nor a device."""

import re
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from fusec.errors import FusecError
from fusec.parallel import mapped
from fusec.runtime import disk_cache
from fusec.runtime.gpu.cuda.driver import INSTALL, bindings
from fusec.runtime.gpu.device import Unavailable, start_of

NEEDED_OPTIONS = "--std=c++17", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false"
"""Whoever builds the kernels, for their results to be right."""

_MOST_THREADS = 32
_KERNEL = re.compile(r'^(?://.*\n)*extern "C" __global__(?s:.*?)^\}$', re.MULTILINE)
_USERS_SOURCE = re.compile(r'^#line 1 "', re.MULTILINE)
_ENTRY = re.compile(r"\.entry\s+(\w+)(.*?)(?=\.entry\s|\.func\s|\Z)", re.DOTALL)


class Binary(NamedTuple):
    cubin: bytes
    kernels: tuple[str, ...]
    waiting: tuple[str, ...]
    """The kernels that wait for earlier ones themselves, and so may be started early."""

    def to_bytes(self) -> bytes:
        return f"{' '.join(self.kernels)}\n{' '.join(self.waiting)}\n".encode() + self.cubin

    @staticmethod
    def from_bytes(data: bytes) -> "Binary":
        kernels, waiting, cubin = data.split(b"\n", 2)
        return Binary(cubin, tuple(kernels.decode().split()), tuple(waiting.decode().split()))


class _Output(NamedTuple):
    cubin: bytes
    ptx: str
    log: str


@cache
def version() -> str:
    """Raises `Unavailable`, with the remedy, if NVRTC is missing."""
    try:
        _, major, minor = bindings("nvrtc").nvrtcVersion()
    except (OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise Unavailable(f"the cuda target needs NVRTC ({reason}); {INSTALL}") from None
    return f"{major}.{minor}"


def options(arch: str, wide: bool) -> list[str]:
    """Nothing here may relax IEEE arithmetic."""
    # NVRTC's own cache would open the driver, after which a process cannot fork.
    chosen = [f"--gpu-architecture={arch}", "--no-cache", *NEEDED_OPTIONS]
    return [*chosen, "-DFUSEC_WIDE_INDEX"] if wide else chosen


def compile(text: str, arch: str, wide: bool = False) -> bytes:
    """One cubin with all kernels."""
    return _binary(text, arch, wide).cubin


def compile_apart(text: str, arch: str, wide: bool = False) -> list[Binary]:
    """A cubin for each kernel. They are made side by side, and cached one by one."""
    version()
    return mapped(lambda unit: _binary(unit, arch, wide), split(text), _MOST_THREADS)


def ptx(text: str, arch: str, wide: bool = False) -> str:
    return _run(text, options(arch, wide)).ptx


def log(text: str, arch: str, wide: bool = False) -> str:
    """Warnings, and each kernel's registers and spills."""
    return _run(text, [*options(arch, wide), "--ptxas-options=-v"]).log


def split(text: str) -> list[str]:
    """For each kernel, the text with the others blanked, so that lines keep their numbers."""
    users = _USERS_SOURCE.search(text)
    spans = [
        each.span() for each in _KERNEL.finditer(text, 0, users.start() if users else len(text))
    ]
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    pieces = [text[start:end] for start, end in pairwise(edges)]
    shared = ["\n" * piece.count("\n") if n % 2 else piece for n, piece in enumerate(pieces)]
    kernels = range(1, len(pieces), 2)
    return ["".join([*shared[:n], pieces[n], *shared[n + 1 :]]) for n in kernels] or [text]


def _binary(text: str, arch: str, wide: bool) -> Binary:
    chosen = options(arch, wide)
    key = (re.sub(r"\n{3,}", "\n\n", text), *chosen, version())
    if data := disk_cache.load("cuda", key):
        return Binary.from_bytes(data)
    output = _run(text, chosen)
    bodies = dict[str, str](_ENTRY.findall(output.ptx))
    waiting = (name for name, body in bodies.items() if "griddepcontrol.wait" in body)
    binary = Binary(output.cubin, tuple(bodies), tuple(waiting))
    disk_cache.store("cuda", key, binary.to_bytes())
    return binary


def _run(text: str, chosen: list[str]) -> _Output:
    release = version()
    program = _call("nvrtcCreateProgram", text.encode(), b"kernels.cu", 0, [], [])
    try:
        encoded = [option.encode() for option in chosen]
        (status,) = bindings("nvrtc").nvrtcCompileProgram(program, len(encoded), encoded)
        messages = _text(_fetch(program, "ProgramLog"))
        if status:
            raise FusecError(
                f"NVRTC {release} cannot build the kernels with {chosen[0]} ({status.name}):\n"
                f"{_from_first_error(messages)}\n`--emit source` prints the text"
            )
        return _Output(_fetch(program, "CUBIN"), _text(_fetch(program, "PTX")), messages)
    finally:
        _call("nvrtcDestroyProgram", program)


def _from_first_error(messages: str) -> str:
    lines = messages.strip().splitlines()
    first = next((number for number, line in enumerate(lines) if re.search("error|fatal", line)), 0)
    return start_of("\n".join(lines[first:]))


def _fetch(program: Any, part: str) -> bytes:
    data = bytearray(_call(f"nvrtcGet{part}Size", program))
    if data:
        _call(f"nvrtcGet{part}", program, data)
    return bytes(data)


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")


def _call(function: str, *arguments: object) -> Any:
    results = getattr(bindings("nvrtc"), function)(*arguments)
    if results[0]:
        raise FusecError(f"NVRTC reports {results[0].name} in {function}")
    return results[-1]

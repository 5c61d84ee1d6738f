"""Builds the machine and the kernels with g++, and keeps both in the cache folder."""

import ctypes
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import platformdirs

from fusec import FusecError
from tests.emulator.ptx import arch_number
from tests.emulator.rewriting import rewrite

_HERE = Path(__file__).parent
_MACHINE = _HERE / "machine"
_FLAGS = [
    *("-std=c++20", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-fno-strict-aliasing"),
    # Both of these protections object to the switching of stacks.
    *("-fcf-protection=none", "-U_FORTIFY_SOURCE"),
]
_KERNEL_FLAGS = [
    *("-Og", "-w", "-Wno-narrowing", "-fwrapv", "-fno-builtin", "-fno-exceptions"),
    *("-fsanitize=alignment", "-fno-sanitize-recover", "-ftrivial-auto-var-init=pattern"),
]


@cache
def obstacle():
    """Why the emulator cannot run here, or None."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "the emulator needs Linux on x86-64"
    if not shutil.which("g++") or int(_gxx("-dumpversion").partition(".")[0]) < 12:
        return "the emulator needs g++ 12 or later"
    return None


@cache
def machine():
    """It has one state, so its calls keep the GIL."""

    def build(draft):
        parts = "".join(f'#include "{each}"\n' for each in sorted(_MACHINE.glob("*.cpp")))
        _gxx(*_FLAGS, "-O3", "-shared", "-o", draft, "-xc++", "-", text=parts)

    library = ctypes.PyDLL(_cached(_folder() / "machine.so", build), ctypes.RTLD_GLOBAL)
    library.run_grid.restype = ctypes.c_char_p
    return library


def build_kernels(text, arch, wide):
    macros = [f"-D__CUDA_ARCH__={10 * arch_number(arch)}", *["-DFUSEC_WIDE_INDEX"] * wide]
    return build_library(text, _MACHINE / "cuda.h", macros, partial(rewrite, arch=arch), arch)


def build_library(text, header, macros, translate, version):
    """Returns a library's path. The text stays beside it, since messages name its lines.

    `translate` makes C++ for the header from the preprocessed text. `version` stands for both.
    """
    source = _folder() / f"{_digest(f'{version} {macros} {text}'.encode())}.cu"

    def build(draft):
        _cached(source, lambda path: path.write_text(text))
        code = translate(_gxx("-E", "-xc++", *macros, source))
        # Linked apart, or the sanitizer's own library would come along.
        compiled, headers = draft.with_suffix(".o"), ["-I", _MACHINE, "-include", header]
        _gxx(*_FLAGS, *_KERNEL_FLAGS, *headers, "-c", "-o", compiled, "-xc++", "-", text=code)
        _gxx("-shared", "-nostdlib", "-o", draft, compiled, "-lm", "-lc", "-lgcc")

    machine()  # which the library calls
    return _cached(source.with_suffix(".so"), build)


@cache
def _folder():
    """One for each version of what goes into a library."""
    files = [*sorted(_MACHINE.iterdir()), *(_HERE / x for x in ("ptx.py", "rewriting.py"))]
    version = _digest(b"".join(each.read_bytes() for each in [*files, Path(__file__)]))
    return platformdirs.user_cache_path("fusec-emulator") / version


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:20]


def _cached(path, build):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
            build(draft := Path(drafts, path.name))
            os.replace(draft, path)
    return str(path)


def _gxx(*arguments, text=""):
    result = subprocess.run(["g++", *arguments], input=text, capture_output=True, text=True)
    if result.returncode:
        raise FusecError(f"g++ failed:\n{result.stderr[:4000]}")
    return result.stdout

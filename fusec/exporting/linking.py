"""Makes a static library with no outside tool, and from it a shared one with a linker."""

import os
import shlex
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fusec.errors import FusecError
from fusec.exporting import elf
from fusec.runtime.cpu import jit

_ARCHIVE_MAGIC = b"!<arch>\n"


def archive(objects: Mapping[str, bytes]) -> bytes:
    """The System V `ar` format, whose first member tells linkers where each symbol is."""
    symbols = [elf.defined_symbols(content) for content in objects.values()]
    members = [_member(f"{name}/", content) for name, content in objects.items()]

    def index(start: int) -> bytes:
        offsets: list[int] = []
        for names, member in zip(symbols, members, strict=True):
            offsets += [start] * len(names)
            start += len(member)
        text = "".join(f"{name}\0" for names in symbols for name in names).encode()
        return _member("/", struct.pack(f">{1 + len(offsets)}I", len(offsets), *offsets) + text)

    return b"".join((_ARCHIVE_MAGIC, index(len(_ARCHIVE_MAGIC) + len(index(0))), *members))


def _member(name: str, content: bytes) -> bytes:
    """With no time and no owner, so that equal exports are equal files."""
    header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"
    return header.encode() + content + b"\n" * (len(content) % 2)


@dataclass(frozen=True)
class Linker:
    """A C compiler's driver, which knows where the system's C library is."""

    program: list[str]
    is_expected: bool
    """Whether it is installed, or the user named it."""

    @staticmethod
    def of(triple: str) -> "Linker":
        try:
            named = shlex.split(os.environ.get("CC", ""))
        except ValueError as error:
            raise FusecError(f"CC is not a command: {error}") from None
        if named:
            return Linker(named, is_expected=True)
        system = jit.system_of(triple)
        is_native = system == jit.system_of(jit.host_triple())
        usual = [*(("cc", "gcc", "clang") if is_native else ()), f"{system[0]}-linux-gnu-gcc"]
        found = next(filter(shutil.which, usual), None)
        return Linker([found or usual[0]], is_expected=found is not None)

    def command(self, static: Path, shared: Path) -> list[str]:
        return [
            *self.program,
            *("-shared", "-o", _operand(shared), f"-Wl,-soname,{shared.name}"),
            *("-Wl,--whole-archive", _operand(static), "-Wl,--no-whole-archive"),
            *("-Wl,-z,defs,--as-needed", "-lm", "-pthread"),
        ]

    def link(self, archive: bytes, name: str) -> bytes:
        with tempfile.TemporaryDirectory(prefix="fusec-") as folder:
            static, draft = Path(folder, "static.a"), Path(folder, name)
            try:
                static.write_bytes(archive)
                command = self.command(static, draft)
                result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
                if result.returncode == 0:
                    return draft.read_bytes()
                said = (result.stdout + result.stderr).decode(errors="replace").strip()
                reason = said or f"it ended with status {result.returncode}"
            except OSError as error:
                reason = f"{error.filename}: {error.strerror}"
        raise FusecError(
            f"`{shlex.join(self.program)}` cannot link the shared library, so nothing was written; "
            f"name another linker in CC\n{reason}"
        )


def _operand(path: Path) -> str:
    """A compiler takes `-` for the start of an option, and `@` for a file of them."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)

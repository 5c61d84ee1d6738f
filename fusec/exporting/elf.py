"""Reads and renames the symbols that a 64-bit little-endian ELF object file defines."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from fusec.runtime.cpu.elf import SECTION, SYMBOL, Kind, section_headers

_VISIBILITY, _HIDDEN = 3, 2


class Symbol(NamedTuple):
    name: str
    is_exported: bool


class _Symbols:
    def __init__(self, file: bytes) -> None:
        headers = section_headers(file)
        (table,) = (each for each in headers.values() if each.kind == Kind.SYMBOLS)
        self.names_header_at, self.names_header = list(headers.items())[table.link]
        self.names = file[self.names_header.offset :][: self.names_header.size]
        self._file = file
        entries = range(table.offset, table.offset + table.size, SYMBOL.size)
        self._globals = entries[table.info :]  # Local ones come first.

    def defined(self) -> Iterator[tuple[int, str]]:
        """The offset and the name of each that other files can refer to."""
        for offset in self._globals:
            name, _, _, section, _, _ = SYMBOL.unpack_from(self._file, offset)
            if section:
                yield offset, self.names[name : self.names.index(0, name)].decode()


def defined_symbols(file: bytes) -> list[str]:
    return [name for _, name in _Symbols(file).defined()]


def renamed(file: bytes, rename: Callable[[str], Symbol]) -> bytes:
    """Relocations refer to symbols by position, so only the names move: to the end of the file."""
    symbols = _Symbols(file)
    result, names = bytearray(file), bytearray(symbols.names)
    for offset, name in symbols.defined():
        new = rename(name)
        _, kind, other, *place = SYMBOL.unpack_from(file, offset)
        other = other & ~_VISIBILITY | (0 if new.is_exported else _HIDDEN)
        SYMBOL.pack_into(result, offset, len(names), kind, other, *place)
        names += new.name.encode() + b"\0"
    moved = symbols.names_header._replace(offset=len(result), size=len(names))
    SECTION.pack_into(result, symbols.names_header_at, *moved)
    return bytes(result + names)

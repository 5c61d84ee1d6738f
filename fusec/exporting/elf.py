"""Reads and renames the symbols that a 64-bit little-endian ELF object file defines."""

from collections.abc import Callable, Iterator
from struct import Struct
from typing import NamedTuple

_SECTIONS = Struct("<40xQ12xH")
"""Of the file's header: where the sections' headers start, and their number."""
_SECTION = Struct("<4xI16xQQII16x")
"""Type, offset, size, link and info."""
_EXTENT = Struct("<QQ")
_EXTENT_IN_SECTION = 24
_SYMBOL = Struct("<IBBHQQ")
"""Name, binding and type, visibility, section, value and size."""
_SYMBOL_TABLE = 2
_VISIBILITY, _HIDDEN = 3, 2


class Symbol(NamedTuple):
    name: str
    is_exported: bool


class _Symbols:
    def __init__(self, file: bytes) -> None:
        first, count = _SECTIONS.unpack_from(file)
        headers = file[first : first + count * _SECTION.size]
        sections: list[tuple[int, ...]] = list(_SECTION.iter_unpack(headers))
        ((_, start, size, link, local_count),) = (x for x in sections if x[0] == _SYMBOL_TABLE)
        _, names_start, names_size, _, _ = sections[link]
        self.names = file[names_start : names_start + names_size]
        self.names_extent_at: int = first + link * _SECTION.size + _EXTENT_IN_SECTION
        self._file = file
        self._globals = range(start + local_count * _SYMBOL.size, start + size, _SYMBOL.size)

    def defined(self) -> Iterator[tuple[int, str]]:
        """The offset and the name of each that other files can refer to."""
        for offset in self._globals:
            name, _, _, section, _, _ = _SYMBOL.unpack_from(self._file, offset)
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
        _, kind, other, *place = _SYMBOL.unpack_from(file, offset)
        other = other & ~_VISIBILITY | (0 if new.is_exported else _HIDDEN)
        _SYMBOL.pack_into(result, offset, len(names), kind, other, *place)
        names += new.name.encode() + b"\0"
    _EXTENT.pack_into(result, symbols.names_extent_at, len(result), len(names))
    return bytes(result + names)

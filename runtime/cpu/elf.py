"""Reads a 64-bit little-endian ELF object file, as the System V ABI defines it."""

from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from struct import Struct
from typing import NamedTuple

MAGIC = b"\x7fELF\x02\x01\x01"
"""With the class, the byte order and the version."""
RELOCATABLE = 1
UNDEFINED = 0
"""The section of a symbol that is to be found elsewhere."""

HEADER = Struct("<16sHHIQQQIHHHHHH")
SECTION = Struct("<IIQQQQIIQQ")
SYMBOL = Struct("<IBBHQQ")
RELOCATION = Struct("<QIIq")


class Kind(IntEnum):
    DATA = 1
    SYMBOLS = 2
    NAMES = 3
    RELOCATIONS = 4
    ZEROS = 8


class Flag(IntFlag):
    WRITE = 1
    LOAD = 2
    EXECUTE = 4
    THREAD_LOCAL = 0x400


class SectionHeader(NamedTuple):
    name: int = 0
    kind: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0


class Relocation(NamedTuple):
    offset: int
    kind: int
    symbol: int
    addend: int


class Symbol(NamedTuple):
    name: bytes
    info: int
    """Its binding and its type."""
    visibility: int
    section: int
    value: int
    size: int

    @property
    def is_local(self) -> bool:
        return self.info >> 4 == 0


@dataclass
class Section:
    name: bytes
    header: SectionHeader
    contents: bytes
    relocations: list[Relocation] = field(default_factory=list[Relocation])


class ObjectFile(NamedTuple):
    machine: int
    sections: dict[int, Section]
    """By number. The tables of names, symbols and relocations are not among them."""
    symbols: list[Symbol]


def section_headers(file: bytes) -> dict[int, SectionHeader]:
    """In order, by their offsets in the file."""
    identity, kind, _, _, _, _, first, *_, count, _ = HEADER.unpack_from(file)
    if not identity.startswith(MAGIC) or kind != RELOCATABLE:
        raise ValueError("it is not an ELF object file")
    offsets = range(first, first + count * SECTION.size, SECTION.size)
    return {offset: SectionHeader(*SECTION.unpack_from(file, offset)) for offset in offsets}


def read(file: bytes) -> ObjectFile:
    """Anything else raises a `ValueError`, a `LookupError` or a `struct.error`."""
    _, _, machine, *_, names_at = HEADER.unpack_from(file)
    headers = list(section_headers(file).values())

    def contents(header: SectionHeader) -> bytes:
        if header.kind == Kind.ZEROS:
            return b""
        if header.offset + header.size > len(file):
            raise ValueError("a section passes the end of the file")
        return file[header.offset : header.offset + header.size]

    def name(table: int, offset: int) -> bytes:
        start = headers[table].offset + offset
        return file[start : file.index(0, start)]

    sections = {
        number: Section(name(names_at, header.name), header, contents(header))
        for number, header in enumerate(headers)
        if number and header.kind not in (Kind.SYMBOLS, Kind.NAMES, Kind.RELOCATIONS)
    }
    symbols: list[Symbol] = []
    for header in headers:
        if header.kind == Kind.SYMBOLS:
            entries = SYMBOL.iter_unpack(contents(header))
            symbols = [Symbol(name(header.link, offset), *rest) for offset, *rest in entries]
        elif header.kind == Kind.RELOCATIONS:
            entries = RELOCATION.iter_unpack(contents(header))
            sections[header.info].relocations += map(Relocation._make, entries)
    return ObjectFile(machine, sections, symbols)

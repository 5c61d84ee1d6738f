"""Makes one ELF object file of several, as `ld -r` does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fusec.runtime.cpu import elf
from fusec.runtime.cpu.elf import Kind, ObjectFile, Section, SectionHeader, Symbol
from fusec.runtime.memory import round_up

_NO_SYMBOL = Symbol(b"", 0, 0, elf.UNDEFINED, 0, 0)
_LOCAL_SECTION = 3
"""The `info` of the symbol that stands for a section's start."""
_INFO_IS_A_SECTION = 0x40
_WORD = 8


def joined(files: Sequence[bytes]) -> bytes:
    """The files are LLVM's for our own kernels: no two define the same global symbol."""
    if len(files) == 1:
        return files[0]
    parts = [elf.read(file) for file in files]
    whole = ObjectFile(parts[0].machine, {}, [_NO_SYMBOL])
    for part in parts:
        _append(whole, part)
    defined = {each.name: each for each in whole.symbols if each.section and not each.is_local}
    whole.symbols[:] = (x if x.section else defined.get(x.name, x) for x in whole.symbols)
    return _written(whole)


def _append(whole: ObjectFile, part: ObjectFile) -> None:
    places = {number: _append_section(whole, each) for number, each in part.sections.items()}
    first_symbol = len(whole.symbols)
    for symbol in part.symbols:
        if symbol.section in places:
            section, start = places[symbol.section]
            value = 0 if symbol.info == _LOCAL_SECTION else symbol.value + start
            symbol = symbol._replace(section=section, value=value)
        whole.symbols.append(symbol)
    for number, (section, start) in places.items():
        for offset, kind, position, addend in part.sections[number].relocations:
            if (symbol := part.symbols[position]).info == _LOCAL_SECTION:
                addend += places[symbol.section][1]
            moved = elf.Relocation(start + offset, kind, first_symbol + position, addend)
            whole.sections[section].relocations.append(moved)


def _append_section(whole: ObjectFile, section: Section) -> tuple[int, int]:
    """Adds it to the section of the same name. Returns that one's number, and the offset in it."""
    assert section.header.kind != Kind.ZEROS and not section.header.link
    alike = (number for number, each in whole.sections.items() if each.name == section.name)
    number = next(alike, len(whole.sections) + 1)
    before = whole.sections.get(number) or Section(section.name, section.header, b"")
    start = round_up(len(before.contents), section.header.alignment or 1)
    whole.sections[number] = replace(
        before,
        header=max(before.header, section.header, key=lambda each: each.alignment),
        contents=before.contents.ljust(start, b"\0") + section.contents,
    )
    return number, start


def _written(file: ObjectFile) -> bytes:
    names, contents = bytearray(b"\0"), bytearray(elf.HEADER.size)
    headers = [SectionHeader()]

    def name_at(name: bytes) -> int:
        names.extend(name + b"\0")
        return len(names) - len(name) - 1

    def place(data: bytes | bytearray, alignment: int) -> int:
        contents.extend(bytes(-len(contents) % alignment) + data)
        return len(contents) - len(data)

    def add(name: bytes, header: SectionHeader, data: bytes | bytearray) -> None:
        header = header._replace(name=name_at(name))
        headers.append(header._replace(offset=place(data, header.alignment or 1), size=len(data)))

    def add_table(name: bytes, header: SectionHeader, entries: Iterator[bytes]) -> None:
        add(name, header._replace(alignment=_WORD), b"".join(entries))

    for section in file.sections.values():
        add(section.name, section.header, section.contents)
    relocated = {number: each for number, each in file.sections.items() if each.relocations}
    symbols_at, names_at = len(headers), len(headers) + 1 + len(relocated)

    # Each is listed once, and the local ones first.
    symbols = sorted(dict.fromkeys(file.symbols), key=lambda each: not each.is_local)
    positions = {symbol: position for position, symbol in enumerate(symbols)}
    local_count = sum(each.is_local for each in symbols)
    add_table(
        b".symtab",
        SectionHeader(
            kind=Kind.SYMBOLS, link=names_at, info=local_count, entry_size=elf.SYMBOL.size
        ),
        (elf.SYMBOL.pack(name_at(name) if name else 0, *rest) for name, *rest in symbols),
    )
    header = SectionHeader(
        kind=Kind.RELOCATIONS,
        flags=_INFO_IS_A_SECTION,
        link=symbols_at,
        entry_size=elf.RELOCATION.size,
    )
    for number, section in relocated.items():
        entries = (
            elf.RELOCATION.pack(offset, kind, positions[file.symbols[symbol]], addend)
            for offset, kind, symbol, addend in section.relocations
        )
        add_table(b".rela" + section.name, header._replace(info=number), entries)
    add(b".strtab", SectionHeader(kind=Kind.NAMES, alignment=1), names)

    first = place(b"".join(elf.SECTION.pack(*each) for each in headers), _WORD)
    identity = elf.MAGIC, elf.RELOCATABLE, file.machine, 1
    sizes = elf.HEADER.size, 0, 0, elf.SECTION.size, len(headers), names_at
    elf.HEADER.pack_into(contents, 0, *identity, 0, 0, first, 0, *sizes)
    return bytes(contents)

"""Links an ELF object file into this process, on Linux and without LLVM."""

import ctypes
import mmap
import os
import struct
from collections.abc import Callable, Iterable
from functools import cache

from fusec.runtime.cpu import elf
from fusec.runtime.cpu.elf import Flag, Kind
from fusec.runtime.cpu.relocations import AARCH64, MACHINES
from fusec.runtime.memory import round_up

_CODE = mmap.PROT_READ | mmap.PROT_EXEC
_PROTECTIONS = {
    Flag.EXECUTE: _CODE,
    Flag(0): mmap.PROT_READ,
    Flag.WRITE: mmap.PROT_READ | mmap.PROT_WRITE,
}
_ACCESS = Flag.EXECUTE | Flag.WRITE | Flag.THREAD_LOCAL
_UNWINDING = 0x70000001
"""The kind of x86-64's `.eh_frame`."""
_INDIRECT_FUNCTION = 10
_STUB = struct.Struct("<8sQ")
_SLOT = 8
"""Where a stub holds its symbol's address."""


class Unsupported(Exception):
    """It takes a whole linker to load this code, or to say what is wrong with it."""


class Image:
    """An object file laid out for memory: stubs, code, constants and then variables."""

    def __init__(self, file: bytes) -> None:
        machine, sections, self._symbols = elf.read(file)
        self.machine = MACHINES[machine]
        self._sections = {n: x for n, x in sections.items() if x.header.flags & Flag.LOAD}
        indirect = dict.fromkeys(
            each.symbol
            for section in self._sections.values()
            for each in section.relocations
            if self.machine.rules[each.kind].refers_to == "slot" or self._is_outside(each.symbol)
        )
        self._stubs = {symbol: n * _STUB.size for n, symbol in enumerate(indirect)}

        self._starts: dict[int, int] = {}
        self.segments: dict[range, int] = {}
        """With their protections."""
        self.size, end = 0, len(self._stubs) * _STUB.size
        for access, protection in _PROTECTIONS.items():
            for number, section in self._sections.items():
                if section.header.flags & _ACCESS == access and _is_plain(section):
                    self._starts[number] = round_up(end, section.header.alignment or 1)
                    end = self._starts[number] + section.header.size
            end = round_up(end, mmap.PAGESIZE)
            self.segments[range(self.size, end)] = protection
            self.size = end
        if len(self._starts) < len(self._sections):
            raise ValueError("a section needs more than memory")

    def offsets(self, names: Iterable[str]) -> dict[str, int]:
        defined = {x.name: x for x in self._symbols if x.section and not x.is_local}
        return {name: self._offset(defined[name.encode()]) for name in names}

    def write(self, memory: memoryview, base: int, find: Callable[[str], int]) -> None:
        """Into zeros that will lie at `base`. `find` gives the address of an outside symbol."""

        def address(number: int) -> int:
            symbol = self._symbols[number]
            if self._is_outside(number):
                return find(symbol.name.decode())
            return base + self._offset(symbol)

        for symbol, start in self._stubs.items():
            _STUB.pack_into(memory, start, self.machine.stub, address(symbol))
        for number, section in self._sections.items():
            start = self._starts[number]
            contents = memory[start : start + len(section.contents)]
            contents[:] = section.contents
            for offset, kind, symbol, addend in section.relocations:
                rule = self.machine.rules[kind]
                if rule.refers_to == "slot":
                    target = base + self._stubs[symbol] + _SLOT
                elif rule.refers_to == "stub" and self._is_outside(symbol):
                    target = base + self._stubs[symbol]
                else:
                    target = address(symbol)
                place = contents[offset : offset + rule.bytes]
                word = int.from_bytes(place, "little")
                word = rule.patch(word, target + addend, base + start + offset)
                place[:] = word.to_bytes(rule.bytes, "little")

    def _is_outside(self, symbol: int) -> bool:
        return self._symbols[symbol].section == elf.UNDEFINED

    def _offset(self, symbol: elf.Symbol) -> int:
        if symbol.info & 15 == _INDIRECT_FUNCTION:
            raise ValueError("a function is chosen at load time")
        return self._starts[symbol.section] + symbol.value


def _is_plain(section: elf.Section) -> bool:
    header = section.header
    return header.kind in (Kind.DATA, Kind.ZEROS, _UNWINDING) and header.alignment <= mmap.PAGESIZE


def load(file: bytes, symbols: Iterable[str]) -> tuple[object, dict[str, int]]:
    """What keeps the code mapped, and the symbols' addresses."""
    try:
        image = Image(file)
        if image.machine.name != os.uname().machine:
            raise ValueError("it is for another machine")
        memory = mmap.mmap(-1, image.size, flags=mmap.MAP_PRIVATE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        image.write(memoryview(memory), base, _in_process)
        for span, protection in image.segments.items():
            _protect(base + span.start, len(span), protection)
            if protection == _CODE and image.machine is AARCH64:
                _clear_instruction_cache(base + span.start, base + span.stop)
        return memory, {name: base + offset for name, offset in image.offsets(symbols).items()}
    except (AttributeError, LookupError, OSError, OverflowError, ValueError, struct.error) as error:
        raise Unsupported from error


@cache
def _library(name: str | None) -> ctypes.CDLL:
    return ctypes.CDLL(name)


def _in_process(name: str) -> int:
    return ctypes.c_size_t.from_buffer(_library(None)[name]).value


def _protect(start: int, size: int, protection: int) -> None:
    if _library(None).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(size), protection):
        raise OSError("the system refuses to run generated code")


def _clear_instruction_cache(start: int, stop: int) -> None:
    _library("libgcc_s.so.1")["__clear_cache"](ctypes.c_void_p(start), ctypes.c_void_p(stop))

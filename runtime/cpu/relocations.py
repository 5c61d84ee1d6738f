"""The relocations of small position-independent code, from each processor's ELF ABI."""

from collections.abc import Callable
from typing import Literal, NamedTuple

Patch = Callable[[int, int, int], int]
"""From the word at a place, the address that it refers to and its own address, to the new word."""


class Rule(NamedTuple):
    patch: Patch
    refers_to: Literal["symbol", "stub", "slot"] = "symbol"
    """A call may go through a stub. A slot holds the symbol's address."""
    bytes: int = 4


class Machine(NamedTuple):
    name: str
    stub: bytes
    """Eight bytes that jump to the address in the next eight."""
    rules: dict[int, Rule]


def _signed(value: int, bits: int) -> int:
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise ValueError("a symbol is out of reach")
    return value % (1 << bits)


def _with_field(word: int, value: int, start: int, bits: int) -> int:
    mask = (1 << bits) - 1
    return word & ~(mask << start) | (value & mask) << start


def _absolute(word: int, target: int, place: int) -> int:
    return target % (1 << 64)


def _relative(word: int, target: int, place: int) -> int:
    return _signed(target - place, 32)


def _branch(word: int, target: int, place: int) -> int:
    return _with_field(word, _signed(target - place >> 2, 26), 0, 26)


def _page(word: int, target: int, place: int) -> int:
    """`adrp` has its two lowest bits apart from the rest."""
    pages = _signed((target >> 12) - (place >> 12), 21)
    return _with_field(_with_field(word, pages, 29, 2), pages >> 2, 5, 19)


def _in_page(unit: int) -> Patch:
    def patch(word: int, target: int, place: int) -> int:
        if target % unit:
            raise ValueError("a symbol is not aligned")
        return _with_field(word, target % 4096 // unit, 10, 12)

    return patch


X86_64 = Machine(
    "x86_64",
    bytes.fromhex("ff2502000000 cccc"),  # jmp *2(%rip)
    {
        1: Rule(_absolute, bytes=8),  # 64
        2: Rule(_relative),  # PC32
        4: Rule(_relative, "stub"),  # PLT32
        9: Rule(_relative, "slot"),  # GOTPCREL
        41: Rule(_relative, "slot"),  # GOTPCRELX
        42: Rule(_relative, "slot"),  # REX_GOTPCRELX
    },
)
AARCH64 = Machine(
    "aarch64",
    bytes.fromhex("50000058 00021fd6"),  # ldr x16, .+8; br x16
    {
        257: Rule(_absolute, bytes=8),  # ABS64
        261: Rule(_relative),  # PREL32
        275: Rule(_page),  # ADR_PREL_PG_HI21
        277: Rule(_in_page(1)),  # ADD_ABS_LO12_NC
        278: Rule(_in_page(1)),  # LDST8_ABS_LO12_NC
        282: Rule(_branch, "stub"),  # JUMP26
        283: Rule(_branch, "stub"),  # CALL26
        284: Rule(_in_page(2)),  # LDST16_ABS_LO12_NC
        285: Rule(_in_page(4)),  # LDST32_ABS_LO12_NC
        286: Rule(_in_page(8)),  # LDST64_ABS_LO12_NC
        299: Rule(_in_page(16)),  # LDST128_ABS_LO12_NC
        311: Rule(_page, "slot"),  # ADR_GOT_PAGE
        312: Rule(_in_page(8), "slot"),  # LD64_GOT_LO12_NC
    },
)
MACHINES = {62: X86_64, 183: AARCH64}
"""By their numbers in a file's header."""

"""Users' names as C identifiers, and users' text as something safe to print."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import count

from fusec.errors import FusecError
from fusec.runtime.plan import Plan

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue contract_assert decltype default delete do double dynamic_cast else enum
    explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast
    struct switch template this thread_local throw true try typedef typeid typename typeof
    typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = "complex errno imaginary linux math_errhandling noreturn stderr stdin stdout unix"
_TYPES = "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t"
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS} {_TYPES}".split())

# The library would hide the system's `libm.so` or `stdint.h`, say, or redefine `atomic_load`.
_SYSTEM_NAMES = """
    c m dl rt pthread gcc gcc_s exit assert complex ctype errno features float limits locale math
    memory sched signal stdbool stddef stdint stdio stdlib string strings threads time unistd atomic
"""
_OPERATORS = {"+": "plus", "-": "minus", "*": "times", "//": "over", "%": "mod"}


def library_name(plan: Plan, name: str | None) -> str:
    """The prefix of the library's files, functions and types."""
    if name is not None:
        return name
    name = _identifier(plan.name, "model")
    return f"{name}_model" if name in _SYSTEM_NAMES.split() else name


def check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise FusecError(
            f"a library's name must be a letter and then letters, digits or '_', not {name!r}"
        )
    if name.lower() in _SYSTEM_NAMES.split():
        raise FusecError(f"a library cannot be named '{name}', which the system's C library uses")


def members(names: Sequence[str], role: str) -> list[str]:
    """Distinct members of a struct. They are in lower case, since macros are not."""
    wanted = [_identifier(name, role) for name in names]
    wanted = [f"{each}_" if each in _RESERVED else each for each in wanted]
    chosen: dict[int, str] = {}
    taken: set[str] = set()
    # A name that needs no change keeps it, whatever comes before.
    for position in sorted(range(len(names)), key=lambda i: wanted[i] != names[i]):
        member = wanted[position]
        if member in taken:
            numbered = (f"{member.rstrip('_')}_{number}" for number in count(2))
            member = next(x for x in numbered if x not in taken and x not in wanted)
        chosen[position] = member
        taken.add(member)
    return [chosen[position] for position in range(len(names))]


def dim_members(dims: Sequence[str]) -> list[str]:
    """A dimension may stand for a formula, and `n_1` would not say that it is `n + 1`."""
    spelled = [" ".join(_OPERATORS.get(word, word) for word in dim.split(" ")) for dim in dims]
    return members(spelled, "dim")


def printable(text: str) -> str:
    """With escapes for line breaks, NUL, and the bytes of a file's name that are not UTF-8."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _identifier(name: str, role: str) -> str:
    letters = unicodedata.normalize("NFKD", name).lower()
    unaccented = "".join(each for each in letters if not unicodedata.combining(each))
    words = re.findall(r"[a-z0-9]+", unaccented)
    return "_".join(words if words and words[0][0].isalpha() else [role, *words])

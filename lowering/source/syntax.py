"""What a language has to spell. Operators, `if`, `for`, `while` and comments are C's in all."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import StrEnum
from types import MappingProxyType
from typing import ClassVar, NamedTuple

from fusec.dtypes import DType
from fusec.errors import FusecError
from fusec.lowering.source.code import Code


class IndexType(StrEnum):
    """The signed integer of offsets and counters. Its width is chosen when the text is built."""

    INDEX = "index"

    @property
    def is_float(self) -> bool:
        return False

    @property
    def is_signed(self) -> bool:
        return True


INDEX = IndexType.INDEX
Type = DType | IndexType
TYPES: dict[str, Type] = {str(type): type for type in (*DType, INDEX)}


class Access(NamedTuple):
    """How a kernel uses an array. Without pointers, the array's type follows from it."""

    loads: bool = False
    stores: bool = False
    lanes: int = 1
    """Of the widest access."""
    atomic: bool = False
    """Whether threads store parts of its words."""


class Buffer(NamedTuple):
    name: str
    dtype: DType
    """As it is stored: never bool."""
    access: Access
    exclusive: bool
    """Whether the compiler may be told that nothing else touches its memory."""
    offset: str | None
    """The parameter that says at which byte of the arena it starts, if it may lie there."""

    @property
    def written(self) -> bool:
        return self.access.stores


class LocalArray(NamedTuple):
    name: str
    dtype: DType
    access: Access
    size: int
    offset: int
    """In bytes, for a language in which all share one allocation."""
    alignment: int


class Header(NamedTuple):
    """A kernel's interface."""

    symbol: str
    threads: int
    buffers: Sequence[Buffer]
    dims: Sequence[str]
    fails: bool
    maps: Sequence[str]
    resident: int
    arrays: Sequence[LocalArray]


class Copy(NamedTuple):
    """One access to `lanes` neighbouring words, where the memory's own type is `dtype`."""

    space: str
    dtype: DType
    word: DType
    lanes: int


class Syntax(ABC):
    """A half-precision value is held as its bits. No expression has a side effect."""

    reserved: ClassVar[re.Pattern[str]]
    """Matches the keywords, the lower-case macros, and every name that this class prints."""
    functions: ClassVar[Mapping[str, str]] = MappingProxyType({})
    """The built-in functions whose names are not those of C's <math.h>, or `min` and `max`."""
    has_maths: ClassVar[bool] = True
    """Whether it has `fmod` and all transcendental functions, and they keep our promises."""
    is_strict: ClassVar[bool] = True
    """Whether its arithmetic is IEEE's, and its compiler respects NaN, infinity and order."""
    task: ClassVar[Code]
    thread: ClassVar[Code]
    closing: ClassVar[str] = ""
    """What follows each kernel."""
    selects_lazily: ClassVar[bool] = True
    """Whether `select` evaluates only the chosen side."""
    unrolls: ClassVar[bool] = True
    """Whether its compiler can be told to unroll a loop."""

    # Expressions

    @abstractmethod
    def integer(self, number: int, type: Type, hexadecimal: bool) -> Code: ...

    @abstractmethod
    def real(self, digits: str, dtype: DType) -> Code:
        """`digits` is a decimal without a sign, `inf` or `nan`."""

    @abstractmethod
    def convert(self, value: Code, type: Type) -> Code:
        """Integers wrap, and floats round to nearest. To an integer they truncate, and fit."""

    @abstractmethod
    def reinterpret(self, value: Code, source: DType, target: DType) -> Code: ...

    @abstractmethod
    def select(self, condition: Code, then: Code, otherwise: Code) -> Code: ...

    def opaque(self, value: Code, dtype: DType) -> Code:
        """The same float, of which the compiler may not rearrange or fuse what made it."""
        return value

    def shuffle(self, value: Code, distance: int) -> Code:
        raise FusecError(f"{type(self).__name__} has no shuffles; compile for that target")

    # Statements

    @abstractmethod
    def constant(self, name: str, type: Type, value: Code) -> str: ...

    @abstractmethod
    def variable(self, name: str, type: Type, value: Code | None) -> str: ...

    @abstractmethod
    def private_array(self, name: str, dtype: DType, size: int) -> str: ...

    @abstractmethod
    def unroll(self, copies: int | None) -> str:
        """The line above a loop, if any. None is for all of its trips."""

    @abstractmethod
    def barrier(self, fence: str) -> str: ...

    @abstractmethod
    def fail(self, code: int) -> str:
        """Sets the status to `code`, unless it is set."""

    # Functions

    @abstractmethod
    def function(self, name: str, parameters: Mapping[str, Type], result: Type) -> str:
        """What stands before the opening brace."""

    @abstractmethod
    def kernel(self, header: Header) -> str:
        """What stands before the opening brace."""

    def opening(self, header: Header) -> Sequence[str]:
        """The statements that every kernel starts with."""
        return ()

    def faster(self, function: str, portable: Sequence[str]) -> Sequence[str]:
        """The body of one of our small functions, for which a language may have an instruction."""
        return portable

    @abstractmethod
    def preamble(self, uses_f64: bool) -> str: ...


class PointerSyntax(Syntax):
    """Its buffers are a kernel's parameters, and functions can take their elements' addresses."""

    external: ClassVar[str] = ""
    """What stands before the declaration of a user's function."""

    @abstractmethod
    def lane(self, vector: str, position: int) -> Code: ...

    @abstractmethod
    def address(self, array: str, offset: Code) -> Code:
        """An argument for the function of a copy."""

    @abstractmethod
    def local_array(self, array: LocalArray) -> str: ...

    @abstractmethod
    def view(self, name: str, dtype: DType, array: str) -> str:
        """Declares another name, with another type, for a local array."""

    @abstractmethod
    def type_name(self, type: Type) -> str: ...

    @abstractmethod
    def pointer(self, dtype: DType, space: str, written: bool) -> str:
        """The type of a parameter of a user's function."""

    @abstractmethod
    def advance(self, buffer: Buffer) -> str:
        """The statement that applies its offset."""

    @abstractmethod
    def load_function(self, name: str, copy: Copy) -> tuple[str, str]:
        """The header, with parameters `to` and `from`, and the line that reads `words`."""

    @abstractmethod
    def store_function(self, name: str, copy: Copy, words: Sequence[Code]) -> tuple[str, str]:
        """The header, with parameters `to` and `from`, and the line that writes these words."""

    @abstractmethod
    def f16_to_f32(self) -> Sequence[str]:
        """The body of a function of `x`."""

    @abstractmethod
    def f32_to_f16(self) -> Sequence[str]:
        """The body of a function of `x`, which rounds to nearest and ties to even."""

    def pow_f32(self) -> Sequence[str]:
        """The body of a function of `x` and `y`."""
        return ["return pow(x, y);"]

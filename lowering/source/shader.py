"""What GLSL and WGSL spell alike. They have no pointers, and no type of under 32 bits.

A kernel's buffers are bound in their order, and then its status if it fails. It also gets a block
of 32-bit numbers: how many tasks there are, a zero, and its dimensions. A grid has rows, since one
may be too short for all tasks, and the work-groups past the last task do nothing.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from fusec.dialects.base import check
from fusec.dialects.scalar import UNSIGNED
from fusec.dtypes import DType
from fusec.lowering.source.code import Code, call, infix
from fusec.lowering.source.syntax import INDEX, Header, LocalArray, Syntax, Type

SHADER_WORDS = r"""
    tasks|zero|status|sizes|from_bits | \w+_(sizes|status|Sizes) | k\d+_\w*\d
    | break|case|const|continue|default|discard|do|else|enum|extern|external|false|for|goto|if
    | inline|return|static|struct|switch|true|typedef|union|while|active|asm|attribute|cast|class
    | coherent|common|filter|highp|layout|lowp|mediump|namespace|noinline|noperspective|partition
    | patch|precise|precision|public|readonly|resource|restrict|shared|sizeof|smooth|subroutine
    | template|this|using|varying|volatile|writeonly|uniform|bool|atomic\w+
"""
"""No array ends in a digit, so none has the name of a kernel."""

ZERO_COMMENT = "// Floats pass through this where fast maths must not see into them."

_HELD: dict[Type, DType] = {
    **dict.fromkeys((DType.I8, DType.I16, INDEX), DType.I32),
    **dict.fromkeys((DType.U8, DType.U16, DType.F16, DType.BF16), DType.U32),
}


class Shader(Syntax):
    """A narrow integer is held in 32 bits, extended as its type is."""

    has_maths = is_strict = False
    types: ClassVar[Mapping[DType, str]]
    suffixes: ClassVar[Mapping[DType, str]]
    extract: ClassVar[str]
    """The function that takes a field of bits out of an integer."""

    def held(self, type: Type) -> DType:
        dtype = _HELD.get(type, type)
        check(dtype in self.types, f"{dtype} is not legalised")
        assert dtype is not INDEX
        return dtype

    def spelled(self, type: Type) -> str:
        return self.types[self.held(type)]

    def integer(self, number: int, type: Type, hexadecimal: bool) -> Code:
        return Code(
            f"{number:{'#x' if hexadecimal else 'd'}}{self.suffixes.get(self.held(type), '')}"
        )

    def real(self, digits: str, dtype: DType) -> Code:
        """A literal must be finite. Compilers fold `x * 0`, and mistreat the range's ends."""
        number, limits = dtype.numpy.type(digits), np.finfo(dtype.numpy)
        if limits.smallest_normal <= number < limits.max:
            return Code(digits + self.suffixes[dtype])
        word = UNSIGNED[dtype.bytes]
        return self._hidden(self.integer(int(number.view(word.numpy)), word, True), dtype)

    def convert(self, value: Code, type: Type) -> Code:
        converted = call(self.spelled(type), value)
        if type is INDEX or not type.is_integer or type.bytes >= 4:
            return converted
        return call(self.extract, converted, Code("0"), Code(str(8 * type.bytes)))

    def opaque(self, value: Code, dtype: DType) -> Code:
        word = UNSIGNED[dtype.bytes]
        return self._hidden(self.reinterpret(value, dtype, word), dtype)

    def _hidden(self, bits: Code, dtype: DType) -> Code:
        """No compiler knows that `zero` is. Unlike an xor, a second sum does not undo it."""
        word = UNSIGNED[dtype.bytes]
        return self.reinterpret(infix(bits, "+", Code("zero")), word, dtype)

    def opening(self, header: Header) -> Sequence[str]:
        sizes = self.sizes(header)
        return [
            f"if ({self.convert(self.task, INDEX)} >= {sizes}.tasks) {{ return; }}",
            f"zero = {sizes}.zero;",
            *(self.constant(dim, INDEX, Code(f"{sizes}.{dim}")) for dim in header.dims),
        ]

    def vectors_in(self, array: LocalArray) -> int:
        return -(-array.size // array.access.lanes)

    @abstractmethod
    def sizes(self, header: Header) -> str:
        """The name of a kernel's block of numbers."""

    @abstractmethod
    def vector(self, dtype: DType, lanes: int) -> str:
        """The type, which is the scalar's at one lane."""

    @abstractmethod
    def vector_constant(self, name: str, dtype: DType, lanes: int, value: Code) -> str: ...

    # An array's words are atomic where threads store parts of them.

    def atomic_load(self, word: Code) -> Code:
        return word

    def atomic_store(self, word: Code, value: Code) -> str:
        return f"{word} = {value};"

    def atomic_update(self, function: str, word: Code, operand: Code) -> str:
        return f"{call(function, word, operand)};"

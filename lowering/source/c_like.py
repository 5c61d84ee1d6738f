"""What the languages that keep C's types, casts and pointers spell alike."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from fusec.dtypes import DType
from fusec.errors import FusecError
from fusec.lowering.source.code import Code, choice, element, prefix
from fusec.lowering.source.syntax import INDEX, Buffer, Copy, Header, PointerSyntax, Type

C_WORDS = r"""
    asm|auto|break|case|const|continue|default|do|else|enum|extern|false|for|goto|if|inline
    | register|restrict|return|signed|sizeof|static|struct|switch|true|typedef|typeof|union
    | unsigned|void|volatile|while | \w{3,}_t | linux|unix|i386 | status|unroll
"""
CPP_WORDS = rf"""{C_WORDS}
    | alignas|alignof|and|and_eq|bitand|bitor|catch|class|compl|concept|consteval|constexpr
    | constinit|const_cast|co_await|co_return|co_yield|decltype|delete|dynamic_cast|explicit|export
    | friend|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|private|protected
    | public|reinterpret_cast|requires|static_assert|static_cast|template|this|thread_local|throw
    | try|typeid|typename|using|virtual|xor|xor_eq | assert|offsetof|va_\w+
"""

_TYPES: dict[Type, str] = {
    DType.F16: "ushort",
    DType.BF16: "ushort",
    DType.F32: "float",
    DType.F64: "double",
    DType.I8: "char",
    DType.I16: "short",
    DType.I32: "int",
    DType.I64: "long",
    DType.U8: "uchar",
    DType.U16: "ushort",
    DType.U32: "uint",
    DType.U64: "ulong",
    DType.BOOL: "bool",
    INDEX: "index_t",
}
_SUFFIXES: dict[Type, str] = {DType.I64: "L", DType.U32: "u", DType.U64: "UL", DType.F32: "f"}


class CLike(PointerSyntax):
    types: ClassVar[Mapping[Type, str]] = _TYPES
    suffixes: ClassVar[Mapping[Type, str]] = _SUFFIXES
    """Of literals."""
    inline: ClassVar[str] = "static inline"
    """What stands before the type of a small function."""
    restrict: ClassVar[str] = ""
    """What stands before the name of a buffer that nothing else touches."""
    private: ClassVar[str] = ""
    """What stands before a pointer to a thread's own memory."""

    def integer(self, number: int, type: Type, hexadecimal: bool) -> Code:
        return Code(f"{number:{'#x' if hexadecimal else 'd'}}{self.suffixes.get(type, '')}")

    def real(self, digits: str, dtype: DType) -> Code:
        if macro := {"inf": "INFINITY", "nan": "NAN"}.get(digits):
            return Code(macro) if dtype is DType.F32 else self.convert(Code(macro), dtype)
        return Code(digits + self.suffixes.get(dtype, ""))

    def convert(self, value: Code, type: Type) -> Code:
        return prefix(f"({self.types[type]})", value)

    def select(self, condition: Code, then: Code, otherwise: Code) -> Code:
        return choice(condition, then, otherwise)

    def lane(self, vector: str, position: int) -> Code:
        return Code(f"{vector}.{'xyzw'[position]}")

    def address(self, array: str, offset: Code) -> Code:
        return Code(array) if offset.text == "0" else prefix("&", element(array, offset))

    def constant(self, name: str, type: Type, value: Code) -> str:
        return f"const {self.variable(name, type, value)}"

    def variable(self, name: str, type: Type, value: Code | None) -> str:
        return f"{self.types[type]} {name}{'' if value is None else f' = {value}'};"

    def private_array(self, name: str, dtype: DType, size: int) -> str:
        return f"{self.types[dtype]} {name}[{size}];"

    def view(self, name: str, dtype: DType, array: str) -> str:
        pointer = self.pointer(dtype, "local", written=True)
        return f"{pointer}const {name} = ({pointer}){array};"

    def unroll(self, copies: int | None) -> str:
        return "#pragma unroll" if copies is None else f"#pragma unroll {copies}"

    def type_name(self, type: Type) -> str:
        return self.types[type]

    def function(self, name: str, parameters: Mapping[str, Type], result: Type) -> str:
        listed = [f"{self.types[type]} {each}" for each, type in parameters.items()]
        return self.procedure(name, listed, self.types[result])

    def procedure(self, name: str, parameters: Sequence[str], result: str = "void") -> str:
        return f"{self.inline} {result} {name}({', '.join(parameters)})"

    def advance(self, buffer: Buffer) -> str:
        return f"{buffer.name} += {buffer.offset} / sizeof({self.types[buffer.dtype]});"

    def pow_f32(self) -> Sequence[str]:
        """NVIDIA's own is off by 6 ULP."""
        return ["return (float)pow((double)x, (double)y);"]

    # These cast the pointer, which promises the alignment of the whole vector.

    def load_function(self, name: str, copy: Copy) -> tuple[str, str]:
        vector = self.vector(copy)
        source = self.pointer(copy.dtype, copy.space, written=False)
        cast = self.qualified(f"const {vector} *", copy.space)
        target = f"{self.private}{self.types[copy.dtype]} *"
        header = self.procedure(name, [f"{target}to", f"{source}from"])
        return header, f"const {vector} words = *({cast})from;"

    def store_function(self, name: str, copy: Copy, words: Sequence[Code]) -> tuple[str, str]:
        vector = self.vector(copy)
        target = self.pointer(copy.dtype, copy.space, written=True)
        source = f"{self.private}const {self.types[copy.dtype]} *"
        header = self.procedure(name, [f"{target}to", f"{source}from"])
        cast = self.qualified(f"{vector} *", copy.space)
        return header, f"*({cast})to = {self.assemble(vector, words)};"

    def pointer(self, dtype: DType, space: str, written: bool) -> str:
        return self.qualified(f"{'' if written else 'const '}{self.types[dtype]} *", space)

    def buffer(self, buffer: Buffer) -> str:
        """A kernel's parameter."""
        pointer = self.pointer(buffer.dtype, "global", buffer.written)
        return f"{pointer}{self.restrict * buffer.exclusive}{buffer.name}"

    def parameters(self, header: Header, last: Sequence[str] = ()) -> str:
        """A kernel's."""
        parameters = [
            *map(self.buffer, header.buffers),
            *(f"const {self.types[DType.U64]} {x.offset}" for x in header.buffers if x.offset),
            *(f"const index_t {dim}" for dim in header.dims),
            *([f"{self.pointer(DType.I32, 'global', True)}status"] if header.fails else []),
            *last,
        ]
        return self.listed(parameters)

    def listed(self, parameters: Sequence[str]) -> str:
        return "(" + ",".join(f"\n    {each}" for each in parameters) + "\n)"

    def index_type(self) -> str:
        wide, narrow = (f"typedef {self.types[x]} index_t;" for x in (DType.I64, DType.I32))
        return f"#ifdef FUSEC_WIDE_INDEX\n{wide}\n#else\n{narrow}\n#endif\n"

    def vector(self, copy: Copy) -> str:
        return f"{self.types[copy.word]}{copy.lanes if copy.lanes > 1 else ''}"

    def local_address(self, pointer: str) -> str:
        """The 32 bits that PTX takes for a pointer into local memory."""
        raise FusecError(f"{type(self).__name__} has no inline PTX; compile for that target")

    def qualified(self, pointer: str, space: str) -> str:
        """With its address space, where the language names those."""
        return pointer

    def assemble(self, vector: str, words: Sequence[Code]) -> str:
        return f"{vector}{{{', '.join(word.text for word in words)}}}"

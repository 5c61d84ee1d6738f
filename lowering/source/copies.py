"""The functions that move a vector between memory and the elements of a private array.

Small elements travel in 32-bit words: NVIDIA's compiler splits an access of more than four lanes.
"""

from fusec.dtypes import DType
from fusec.lowering.source.code import Code, element
from fusec.lowering.source.functions import assignment, definition
from fusec.lowering.source.syntax import Copy, PointerSyntax
from fusec.lowering.source.values import Program, Value
from fusec.lowering.source.words import joined


def copy_function(
    program: Program, syntax: PointerSyntax, loads: bool, space: str, dtype: DType, width: int
) -> str:
    """The name of a function that takes the target's address and then the source's."""
    name = f"{'load' if loads else 'store'}_{space}_{dtype}x{width}"
    if name not in program.functions:
        size = dtype.bytes * width
        word = dtype if dtype.bytes >= 4 else DType.U32 if size >= 4 else DType.U16
        copy = Copy(space, dtype, word, size // word.bytes)
        program.functions[name] = (_load if loads else _store)(program, syntax, name, copy)
    return name


def _elements(program: Program, array: str, copy: Copy, lane: int) -> dict[int, Value]:
    """Those that one word holds, by their lowest bit in it."""
    count, bits = copy.word.bytes // copy.dtype.bytes, 8 * copy.dtype.bytes
    places = (element(array, Code(str(lane * count + part))) for part in range(count))
    return {part * bits: Value(program, place, copy.dtype) for part, place in enumerate(places)}


def _load(program: Program, syntax: PointerSyntax, name: str, copy: Copy) -> str:
    header, access = syntax.load_function(name, copy)
    lines = [access]
    for lane in range(copy.lanes):
        code = syntax.lane("words", lane) if copy.lanes > 1 else Code("words")
        word = Value(program, code, copy.word)
        for shift, target in _elements(program, "to", copy, lane).items():
            lines.append(assignment(target, (word >> shift).convert(copy.dtype)))
    return definition(header, lines)


def _store(program: Program, syntax: PointerSyntax, name: str, copy: Copy) -> str:
    words: list[Code] = []
    lines: list[str] = []
    for lane in range(copy.lanes):
        parts = _elements(program, "from", copy, lane)
        word = joined([*parts.values()]).convert(copy.word) if len(parts) > 1 else parts[0]
        if len(parts) > 1:
            lines.append(syntax.constant(f"word{lane}", copy.word, word.code))
        words.append(Code(f"word{lane}") if len(parts) > 1 else word.code)
    header, access = syntax.store_function(name, copy, words)
    return definition(header, [*lines, access])

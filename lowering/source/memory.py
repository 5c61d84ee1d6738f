"""Prints loads, stores and copies.

Without pointers an array has one type, the vector of its widest access. Narrower ones pick lanes.
"""

from xdsl.ir import SSAValue

from fusec.dialects import kernel
from fusec.dialects.base import check
from fusec.lowering.source import code, words
from fusec.lowering.source.code import Code
from fusec.lowering.source.copies import copy_function
from fusec.lowering.source.functions import assignment
from fusec.lowering.source.scopes import Scope
from fusec.lowering.source.shader import Shader
from fusec.lowering.source.syntax import Access, PointerSyntax
from fusec.lowering.source.values import Value


class _Array:
    def __init__(self, scope: Scope, array: SSAValue) -> None:
        syntax, self.name = scope.program.syntax, scope.values[array]
        is_typed = isinstance(syntax, Shader) and kernel.space_of(array) != "private"
        access = scope.usage.access(array) if is_typed else Access()
        self.lanes = access.lanes
        self._atomics = syntax if isinstance(syntax, Shader) and access.atomic else None

    def vector(self, offset: Value) -> Value:
        """The one that holds an element."""
        shift = self.lanes.bit_length() - 1
        first = (
            offset >> shift if offset.number is None else offset.like(int(offset.number) >> shift)
        )
        return self.name.derive(code.element(self.name.code.text, first.code))

    def element(self, offset: Value) -> Value:
        vector, last = self.vector(offset), self.lanes - 1
        lane = offset & last if offset.number is None else offset.like(int(offset.number) & last)
        return vector.derive(code.element(vector.code.text, lane.code)) if last else vector

    def load(self, offset: Value) -> Value:
        element = self.element(offset)
        return element.derive(self._atomics.atomic_load(element.code)) if self._atomics else element

    def store(self, value: Value, offset: Value) -> str:
        element, value = self.element(offset), value.convert(self.name.type)
        if self._atomics:
            return self._atomics.atomic_store(element.code, value.code)
        return assignment(element, value)


def load(scope: Scope, op: kernel.LoadOp) -> Value:
    array = _Array(scope, op.buffer)
    if array.lanes > 1:
        scope.name(op.offset)
    (_, offset), _ = scope.take([op.buffer, op.offset])
    return array.load(offset)


def store(scope: Scope, op: kernel.StoreOp) -> None:
    array = _Array(scope, op.buffer)
    if array.lanes > 1:
        scope.name(op.offset)
    (value, _, offset), _ = scope.take([op.value, op.buffer, op.offset])
    scope.statement(array.store(value, offset))


def store_part(scope: Scope, op: kernel.StorePartOp) -> None:
    syntax = scope.program.syntax
    check(isinstance(syntax, Shader), f"{op.name} is for a language without pointers")
    assert isinstance(syntax, Shader)
    for operand in op.operands:  # The value may be read from this very word.
        scope.name(operand)
    (value, _, offset, position), _ = scope.take(op.operands)
    word, (mask, bits) = _Array(scope, op.buffer).element(offset), words.placed(value, position)
    scope.statement(
        syntax.atomic_update("atomicAnd", word.code, (~mask).code),
        syntax.atomic_update("atomicOr", word.code, bits.code),
    )


def copy(scope: Scope, op: kernel.CopyOp) -> None:
    syntax = scope.program.syntax
    if isinstance(syntax, Shader):
        _copy_lanes(scope, op, syntax)
        return
    assert isinstance(syntax, PointerSyntax)
    (source, start, target, place), _ = scope.take(op.operands)
    space = kernel.space_of(op.source if op.loads else op.target)
    function = copy_function(scope.program, syntax, op.loads, space, source.dtype, op.width.data)
    addresses = (
        syntax.address(x.code.text, at.code) for x, at in ((target, place), (source, start))
    )
    scope.statement(f"{code.call(function, *addresses)};")


def _copy_lanes(scope: Scope, op: kernel.CopyOp, syntax: Shader) -> None:
    source, target, width = _Array(scope, op.source), _Array(scope, op.target), op.width.data
    for offset in op.source_offset, op.target_offset:
        scope.name(offset)
    (start, place), _ = scope.take([op.source_offset, op.target_offset])
    values = [source.load(_after(start, lane)) for lane in range(width)]
    if target.lanes == width:
        vector = code.call(syntax.vector(target.name.dtype, width), *(x.code for x in values))
        scope.statement(f"{target.vector(place).code} = {vector};")
        return
    if source.lanes == width:
        name, dtype = scope.names.claim(None), source.name.dtype
        scope.statement(syntax.vector_constant(name, dtype, width, source.vector(start).code))
        values = [source.name.derive(Code(f"{name}.{lane}")) for lane in "xyzw"[:width]]
    scope.statement(*(target.store(x, _after(place, lane)) for lane, x in enumerate(values)))


def _after(offset: Value, lanes: int) -> Value:
    if offset.number is not None:
        return offset.like(offset.number + lanes)
    return offset + lanes if lanes else offset

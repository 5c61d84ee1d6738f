"""Prints the operations of a kernel's body."""

import re
from collections.abc import Sequence

from xdsl.dialects import builtin, func, scf
from xdsl.ir import Operation, Region, SSAValue

from fusec.dialects import kernel, tensor_cores
from fusec.dialects.attributes import Int
from fusec.dialects.base import check
from fusec.dtypes import DType
from fusec.errors import FusecError
from fusec.lowering.source import code, memory, ptx, words
from fusec.lowering.source.c_like import CLike
from fusec.lowering.source.casts import cast
from fusec.lowering.source.comments import comment
from fusec.lowering.source.foreign import Foreign
from fusec.lowering.source.functions import assignment, braced, definition
from fusec.lowering.source.operations import apply
from fusec.lowering.source.scopes import LONGEST, Scope
from fusec.lowering.source.syntax import INDEX, PointerSyntax, Type
from fusec.lowering.source.values import Value, where


def type_of(value: SSAValue) -> Type:
    if isinstance(value.type, builtin.IndexType):
        return INDEX
    dtype, width = kernel.lanes_of(value)
    check(width == 1, "values on a GPU are scalars")
    return dtype


def name_array(scope: Scope, array: SSAValue, hint: str) -> tuple[str, DType]:
    name, dtype = scope.names.claim(hint), kernel.stored_type(array)
    scope.values[array] = scope.program.named(name, dtype)
    return name, dtype


def print_block(scope: Scope) -> Sequence[SSAValue]:
    """Returns what the block yields."""
    for op in scope.block.ops:
        if isinstance(op, scf.YieldOp | func.ReturnOp):
            return op.operands
        # The kernel's opening lines have given some operations their values already.
        if scope.usage.is_needed(op) and not (op.results and op.results[0] in scope.values):
            _print_op(scope, op)
    return ()


def _print_op(scope: Scope, op: Operation) -> None:
    program = scope.program
    match op:
        case kernel.ApplyOp():
            _apply(scope, op)
        case kernel.ConstantOp():
            scope.values[op.result] = program.literal(op.value.data, type_of(op.result))
        case kernel.CastOp():
            (x,), reads = scope.take(op.operands)
            scope.define(op.result, cast(x, type_of(op.result)), reads)
        case kernel.LoadOp():
            check(op.mask is None, "a load on a GPU has no mask")
            scope.define(op.result, cast(memory.load(scope, op), type_of(op.result)), True)
        case kernel.StoreOp():
            check(op.mask is None, "a store on a GPU has no mask")
            memory.store(scope, op)
        case kernel.CopyOp():
            memory.copy(scope, op)
        case kernel.PartOp():
            (word, position), reads = scope.take(op.operands)
            part = words.part(word, position, op.lanes.dtype)
            scope.define(op.result, part, reads)
        case kernel.WordOp():
            parts, reads = scope.take(op.operands)
            scope.define(op.result, words.joined(parts), reads)
        case kernel.StorePartOp():
            memory.store_part(scope, op)
        case kernel.ArrayOp():
            name, dtype = name_array(scope, op.result, op.result.name_hint or "array")
            scope.lines.append(program.syntax.private_array(name, dtype, op.size.data))
        case kernel.BarrierOp():
            scope.statement(program.syntax.barrier(op.fence.data))
        case kernel.CommentOp():
            scope.statement(comment(op.text.data))
        case kernel.FailOp():
            (condition,), _ = scope.take(op.operands)
            status = program.failures.setdefault(op.message.data, len(program.failures) + 1)
            lines = [comment(op.message.data), program.syntax.fail(status)]
            scope.statement(*braced(f"if ({condition.code})", lines))
        case kernel.ForeignOp():
            _foreign(scope, op)
        case scf.ForOp():
            _loop(scope, op)
        case scf.IfOp():
            _branch(scope, op)
        case tensor_cores.ShuffleOp():
            (value,), _ = scope.take(op.operands)
            scope.statement()
            shuffled = value.derive(program.syntax.shuffle(value.code, op.distance.data))
            scope.values[op.result] = scope.let(scope.names.claim("theirs"), shuffled)
        case _ if isinstance(op, tensor_cores.OPERATIONS):
            _inline_ptx(scope, op)
        case _:
            check(False, f"{op.name} has no meaning on a GPU")


def _apply(scope: Scope, op: kernel.ApplyOp) -> None:
    operands = tuple(op.operands)
    if type_of(operands[0]) is DType.BOOL:  # `?:`, `&&` and `||` may skip their later operands.
        for operand in filter(scope.reads, operands[1:]):
            scope.name(operand)
    values, reads = scope.take(operands)
    scope.define(op.result, apply(op.op.data, values), reads)


def _inline_ptx(scope: Scope, op: Operation) -> None:
    program, syntax = scope.program, scope.program.syntax
    check(isinstance(syntax, CLike), f"{op.name} needs a language with inline PTX")
    assert isinstance(syntax, CLike)
    name, parameters, lines, result = ptx.function_for(op, syntax)
    if name not in program.functions:
        program.functions[name] = definition(syntax.procedure(name, parameters, result), lines)
    values, reads = scope.take(op.operands)
    pairs = zip(op.operands, values, strict=True)
    arguments = [
        syntax.address(value.code.text, next(pairs)[1].code)
        if isinstance(operand.type, kernel.BufferType)
        else value.code
        for operand, value in pairs
    ]
    if op.results:
        called = Value(program, code.call(name, *arguments), type_of(op.results[0]))
        scope.define(op.results[0], called, reads)
    else:
        scope.statement(f"{code.call(name, *arguments)};")


def _foreign(scope: Scope, op: kernel.ForeignOp) -> None:
    """Its declaration has the driver check the types of the user's function."""
    program, syntax, types = scope.program, scope.program.syntax, list[str]()
    if not isinstance(syntax, PointerSyntax):
        raise FusecError(
            f"the fused operation '{op.operation.data}' has a kernel for a target whose functions "
            "cannot take buffers; have its `kernel` return None there"
        )
    for position, value in enumerate(op.arguments):
        if isinstance(value.type, kernel.BufferType):
            space, written = kernel.space_of(value), position >= op.reads.data
            types.append(syntax.pointer(kernel.stored_type(value), space, written))
        else:
            types.append(syntax.type_name(type_of(value)))
    # No name of ours has two underscores together.
    fresh = Foreign(op.operation.data, op.source.data, f"custom{len(program.foreigns)}__")
    symbol = program.foreigns.setdefault((op.source.data, *types), fresh).symbol
    program.functions[symbol] = f"{syntax.external}void {symbol}({', '.join(types)});\n"
    values, _ = scope.take(op.operands)
    scope.statement(f"{code.call(symbol, *(value.code for value in values))};")


# Control flow


def _loop(scope: Scope, op: scf.ForOp) -> None:
    check(_is_constant(op.lb, 0) and _is_constant(op.step, 1), "a loop on a GPU counts 0, 1, 2...")
    syntax, inner = scope.program.syntax, scope.inside(op.body.block)
    counter, *carried = inner.block.args
    scope.name(op.ub)
    variables = [
        _carrier(scope, op, *each) for each in zip(op.iter_args, carried, op.results, strict=True)
    ]
    scope.statement()  # Names the waiting loads before the counter takes its name.
    name, trips = scope.names.claim(counter.name_hint or "i"), scope.values[op.ub]
    position = scope.values[counter] = scope.program.named(name, type_of(counter))
    _assign_together(inner, variables, print_block(inner))
    scope.names.release(name)

    if isinstance(unroll := op.attributes.get("unroll"), Int):
        whole = trips.number is not None and unroll.data >= trips.number
        if whole and not syntax.unrolls:
            for trip in range(int(trips.number or 0)):
                first = syntax.constant(name, position.type, position.like(trip).code)
                scope.statement(*_block([first, *inner.lines]))
            return
        if hint := syntax.unroll(None if whole else unroll.data):
            scope.statement(hint)
    start = syntax.variable(name, position.type, position.like(0).code)
    scope.statement(*braced(f"for ({start} {(position < trips).code}; {name}++)", inner.lines))


def _block(lines: Sequence[str]) -> list[str]:
    """On one line if that is short."""
    line = f"{{ {' '.join(lines)} }}"
    is_short = len(line) <= LONGEST + 32 and "//" not in line
    return [line] if is_short else ["{", *(f"    {each}" for each in lines), "}"]


def _is_constant(value: SSAValue, number: int) -> bool:
    return isinstance(value.owner, kernel.ConstantOp) and value.owner.value.data == number


def _carrier(
    scope: Scope, loop: scf.ForOp, first: SSAValue, argument: SSAValue, result: SSAValue
) -> Value:
    """The variable for a carried value. It takes over another loop's if nothing else needs that."""
    (variable,), _ = scope.take([first])
    owner = first.owner
    if owner is scope.block:
        is_variable = first is not scope.block.args[0]
    else:
        is_variable = isinstance(owner, scf.ForOp) and owner.parent is scope.block
    if not (is_variable and scope.usage.only_user(first) is loop):
        name = scope.names.claim(argument.name_hint or result.name_hint or "acc")
        variable = scope.variable(name, variable)
    scope.values[argument] = scope.values[result] = variable
    return variable


def _assign_together(scope: Scope, variables: Sequence[Value], yielded: Sequence[SSAValue]) -> None:
    """Every right-hand side sees the variables as they were."""
    changed: set[str] = set()
    lines: list[str] = []
    for variable, operand in zip(variables, yielded, strict=True):
        (value,), _ = scope.take([operand])
        if value.code == variable.code:
            continue
        if not changed.isdisjoint(re.findall(r"\w+", value.code.text)):
            value = scope.let(scope.names.claim(None), value)
        changed.add(variable.code.text)
        lines.append(assignment(variable, value))
    scope.lines += lines


class _Arm:
    def __init__(self, outer: Scope, region: Region) -> None:
        self.lines: list[str] = []
        self.values: list[Value] = []
        self.reads = False
        if region.blocks:
            scope = outer.inside(region.block)
            yielded = print_block(scope)
            self.lines, self.reads = scope.lines, any(map(scope.reads, yielded))
            self.values = [scope.values[each] for each in yielded]


def _branch(scope: Scope, op: scf.IfOp) -> None:
    (condition,), reads = scope.take([op.cond])
    then, otherwise = arms = [_Arm(scope, region) for region in op.regions]
    may_select = scope.program.syntax.selects_lazily or not (then.reads or otherwise.reads)
    if len(op.results) == 1 and not then.lines and not otherwise.lines and may_select:
        value = where(condition, then.values[0], otherwise.values[0])
        if len(value.code.text) <= LONGEST + 16:
            scope.define(op.results[0], value, reads or then.reads or otherwise.reads)
            return
    declarations: list[str] = []
    for position, result in enumerate(op.results):
        name, type = scope.names.claim(result.name_hint), type_of(result)
        declarations.append(scope.program.syntax.variable(name, type, None))
        variable = scope.values[result] = scope.program.named(name, type)
        for arm in arms:
            arm.lines.append(assignment(variable, arm.values[position]))
    if not then.lines:
        condition, then, otherwise = ~condition, otherwise, then
    if then.lines:
        lines = braced(f"if ({condition.code})", then.lines)
        if otherwise.lines:
            lines[-1:] = braced("} else", otherwise.lines)
        scope.statement(*declarations, *lines)

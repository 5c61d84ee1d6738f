"""A model's kernels as one program text."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from fusec.dialects import kernel
from fusec.dialects.attributes import Int
from fusec.dtypes import DType
from fusec.lowering.source.comments import describe
from fusec.lowering.source.functions import definition
from fusec.lowering.source.names import Names
from fusec.lowering.source.scopes import Scope
from fusec.lowering.source.statements import declare_array, print_block, stored_type, type_of
from fusec.lowering.source.syntax import INDEX, Buffer, Header, Syntax
from fusec.lowering.source.usage import Usage
from fusec.lowering.source.values import Program, Value


@dataclass(frozen=True)
class Signature:
    """A kernel takes its buffers, an index for each of `dims`, and the status if it `fails`."""

    threads: int
    dims: tuple[str, ...]
    fails: bool


@dataclass(frozen=True)
class Printed:
    text: str
    kernel_text: Mapping[str, str]
    """Each kernel's own function and comment, by its symbol."""
    failures: tuple[str, ...]
    """A kernel that fails raises the status to 1 + the position of its message."""
    uses_f64: bool
    signatures: Mapping[str, Signature]


def emit(module: ModuleOp, syntax: Syntax) -> Printed:
    """Prints the functions that have `threads`. Their launches supply the comments."""
    kernels: dict[str, _Kernel] = {}
    launches: dict[str, list[kernel.LaunchOp]] = defaultdict(list)
    program = Program(syntax)
    for function in module.ops:
        assert isinstance(function, FuncOp)
        if isinstance(threads := function.attributes.get("threads"), Int):
            kernels[function.sym_name.data] = _Kernel(program, function, threads.data)
        else:
            for op in function.body.block.ops:
                if isinstance(op, kernel.LaunchOp):
                    launches[op.kernel.data].append(op)
    texts = {
        symbol: "\n".join([*describe(launches[symbol]), each.text])
        for symbol, each in kernels.items()
    }
    uses_f64 = any(each.uses_f64 for each in kernels.values())
    return Printed(
        "\n".join([syntax.preamble(uses_f64), *program.functions.values(), *texts.values()]),
        texts,
        tuple(program.failures),
        uses_f64,
        {symbol: each.signature for symbol, each in kernels.items()},
    )


class _Kernel:
    def __init__(self, program: Program, function: FuncOp, threads: int) -> None:
        block = function.body.block
        usage = Usage(block)
        scope = Scope(program, block, Names(program.syntax), usage, {})
        buffers, dims = _buffers(scope), _dims(scope)
        _open(scope)
        print_block(scope)
        fails = any(isinstance(op, kernel.FailOp) for op in usage.ops)
        header = Header(function.sym_name.data, threads, buffers, list(dims.values()), fails)
        self.text = definition(program.syntax.kernel(header), scope.lines)
        self.signature = Signature(threads, tuple(dims), fails)
        self.uses_f64 = any(value.type is DType.F64 for value in scope.values.values())


def _buffers(scope: Scope) -> list[Buffer]:
    ops = scope.usage.ops
    written: set[SSAValue] = {op.buffer for op in ops if isinstance(op, kernel.StoreOp)}
    written |= {op.target for op in ops if isinstance(op, kernel.CopyOp)}
    # A compiler that is promised exclusive access may move a load or a store across a barrier.
    shares = any(isinstance(op, kernel.BarrierOp) and op.fence.data == "global" for op in ops)
    buffers: list[Buffer] = []
    for argument in scope.block.args:
        writes, dtype = argument in written, stored_type(argument)
        name = scope.names.claim(argument.name_hint or ("out" if writes else "in"))
        scope.values[argument] = scope.program.named(name, dtype)
        buffers.append(Buffer(name, dtype, writes, exclusive=not (writes and shares)))
    return buffers


def _dims(scope: Scope) -> dict[str, str]:
    """The parameter for each named dimension."""
    ops = [op for op in scope.usage.ops if isinstance(op, kernel.DimOp)]
    names = {dim: scope.names.claim(dim) for dim in sorted({op.dim.data for op in ops})}
    for op in ops:
        parameter = scope.program.named(names[op.dim.data], INDEX)
        scope.values[op.result] = parameter.convert(type_of(op.result))
    return names


def _open(scope: Scope) -> None:
    """Declares the local arrays, which must stand outermost, and where the thread is."""
    program, ops = scope.program, scope.usage.ops
    for op in ops:
        if isinstance(op, kernel.ArrayOp) and op.space.data == "local":
            declare_array(scope, op)
    for kind, hint, code in (
        (kernel.TaskOp, "task", program.syntax.task),
        (kernel.ThreadOp, "thread", program.syntax.thread),
    ):
        if results := [op.results[0] for op in ops if isinstance(op, kind)]:
            number = Value(program, program.syntax.convert(code, INDEX), INDEX)
            number = scope.let(scope.names.claim(results[0].name_hint or hint), number)
            scope.values.update({each: number.convert(type_of(each)) for each in results})

"""A model's kernels as one program text."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue

from fusec.dialects import kernel
from fusec.dialects.tensor_cores import TensorMapOp
from fusec.dtypes import DType
from fusec.lowering.source.comments import describe
from fusec.lowering.source.functions import definition
from fusec.lowering.source.names import Names
from fusec.lowering.source.scopes import Scope
from fusec.lowering.source.statements import name_array, print_block, type_of
from fusec.lowering.source.syntax import INDEX, Buffer, Header, LocalArray, PointerSyntax, Syntax
from fusec.lowering.source.usage import Usage
from fusec.lowering.source.values import Program, Value


@dataclass(frozen=True)
class Signature:
    """A kernel takes its buffers, `offsets` and `dims`, the status if it `fails`, and `maps`."""

    threads: int
    offsets: tuple[int, ...]
    """The positions of the buffers that have one."""
    dims: tuple[str, ...]
    fails: bool
    maps: tuple[TensorMapOp, ...]


@dataclass(frozen=True)
class Printed:
    text: str
    kernel_text: Mapping[str, str]
    """Each kernel's own function and comment, by its symbol."""
    failures: tuple[str, ...]
    """The first failure sets the status to 1 + the position of its message."""
    uses_f64: bool
    signatures: Mapping[str, Signature]


def emit(module: ModuleOp, syntax: Syntax) -> Printed:
    """Prints the functions that have `threads`. Their launches supply the comments."""
    kernels: dict[str, _Kernel] = {}
    launches: dict[str, list[kernel.LaunchOp]] = defaultdict(list)
    program = Program(syntax)
    functions = [op for op in module.ops if isinstance(op, FuncOp)]
    for op in (op for each in functions if "threads" not in each.attributes for op in each.walk()):
        if isinstance(op, kernel.LaunchOp):
            launches[op.kernel.data].append(op)
    for function in (each for each in functions if "threads" in each.attributes):
        symbol = function.sym_name.data
        in_arena = {n for op in launches[symbol] for n, x in enumerate(op.buffers) if _in_arena(x)}
        kernels[symbol] = _Kernel(program, function, tuple(sorted(in_arena)))
    texts = {
        symbol: "\n".join([*describe(launches[symbol]), each.text])
        for symbol, each in kernels.items()
    }
    uses_f64 = any(each.uses_f64 for each in kernels.values())
    parts = [syntax.preamble(uses_f64), *program.functions.values(), *texts.values()]
    return Printed(
        "\n".join([*parts, *(each.text() for each in program.foreigns.values())]),
        texts,
        tuple(program.failures),
        uses_f64,
        {symbol: each.signature for symbol, each in kernels.items()},
    )


def _in_arena(tensor: SSAValue) -> bool:
    is_output = any(isinstance(use.operation, ReturnOp) for use in tensor.uses)
    return isinstance(tensor.owner, kernel.AllocOp) and not is_output


class _Kernel:
    def __init__(self, program: Program, function: FuncOp, offsets: tuple[int, ...]) -> None:
        block, threads, syntax = function.body.block, kernel.threads_of(function), program.syntax
        usage, symbol = Usage(block), function.sym_name.data
        scope = Scope(program, block, Names(syntax), usage, {})
        # Without pointers, arrays are declared outside their kernel, beside those of all others.
        has_pointers = isinstance(syntax, PointerSyntax)
        prefix = "" if has_pointers else f"k{program.kernels} "
        offsets = offsets if has_pointers else ()
        buffers, dims = _buffers(scope, prefix, offsets), _dims(scope)
        fails, maps = any(isinstance(op, kernel.FailOp) for op in usage.ops), _maps(scope)
        arrays = _local_arrays(scope, prefix, function)
        resident = kernel.resident_of(function)
        header = Header(
            symbol, threads, buffers, [*dims.values()], fails, [*maps], resident, [*arrays.values()]
        )
        scope.lines += syntax.opening(header)
        if isinstance(syntax, PointerSyntax):
            scope.lines += [syntax.advance(each) for each in buffers if each.offset]
            scope.lines += [
                syntax.view(x.name, x.dtype, arrays[op.over].name)
                if (op := cast(kernel.ArrayOp, value.owner)).over
                else syntax.local_array(x)
                for value, x in arrays.items()
            ]
        _locate_thread(scope)
        print_block(scope)
        program.kernels += 1
        self.text = definition(syntax.kernel(header), scope.lines) + syntax.closing
        self.signature = Signature(threads, offsets, tuple(dims), fails, tuple(maps.values()))
        self.uses_f64 = any(value.type is DType.F64 for value in scope.values.values())


def _buffers(scope: Scope, prefix: str, offsets: tuple[int, ...]) -> list[Buffer]:
    accesses = {argument: scope.usage.access(argument) for argument in scope.block.args}
    # A compiler that is promised exclusive access may move a load across a barrier. NVIDIA's even
    # does so for `c ? a[i] : b[i]` where only `b` has the promise, so then no buffer gets it.
    exclusive = not any(each.loads and each.stores for each in accesses.values())
    buffers: list[Buffer] = []
    for argument, access in accesses.items():
        hint = argument.name_hint or ("out" if access.stores else "in")
        name, dtype = name_array(scope, argument, prefix + hint)
        offset = scope.names.claim(f"{name}_offset") if argument.index in offsets else None
        buffers.append(Buffer(name, dtype, access, exclusive, offset))
    return buffers


def _local_arrays(scope: Scope, prefix: str, function: FuncOp) -> dict[SSAValue, LocalArray]:
    """Wherever they are made, they are declared outermost."""
    offsets = kernel.local_offsets(function)
    return {
        op.result: LocalArray(
            *name_array(scope, op.result, prefix + (op.result.name_hint or "array")),
            scope.usage.access(op.result),
            op.size.data,
            offsets.get(op, 0),
            op.alignment,
        )
        for op in scope.usage.ops
        if isinstance(op, kernel.ArrayOp) and op.space.data == "local"
    }


def _dims(scope: Scope) -> dict[str, str]:
    """The parameter for each named dimension."""
    ops = [op for op in scope.usage.ops if isinstance(op, kernel.DimOp)]
    names = {dim: scope.names.claim(dim) for dim in sorted({op.dim.data for op in ops})}
    for op in ops:
        parameter = scope.program.named(names[op.dim.data], INDEX)
        scope.values[op.result] = parameter.convert(type_of(op.result))
    return names


def _maps(scope: Scope) -> dict[str, TensorMapOp]:
    """By the name of its parameter."""
    ops = (op for op in scope.usage.ops if isinstance(op, TensorMapOp))
    maps = {scope.names.claim(f"{scope.values[op.buffer].code}_map"): op for op in ops}
    scope.values.update({op.result: scope.program.named(name, INDEX) for name, op in maps.items()})
    return maps


def _locate_thread(scope: Scope) -> None:
    program, ops = scope.program, scope.usage.ops
    for kind, hint, code in (
        (kernel.TaskOp, "task", program.syntax.task),
        (kernel.ThreadOp, "thread", program.syntax.thread),
    ):
        if results := [op.results[0] for op in ops if isinstance(op, kind)]:
            number = Value(program, program.syntax.convert(code, INDEX), INDEX)
            number = scope.let(scope.names.claim(results[0].name_hint or hint), number)
            scope.values.update({each: number.convert(type_of(each)) for each in results})

"""Writes one kernel as an LLVM function, operation by operation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue

from fusec.dialects import kernel
from fusec.dialects.attributes import Int
from fusec.dialects.kernel import element_of, lanes_of, stored_type
from fusec.dialects.scalar import REDUCERS
from fusec.dtypes import DType
from fusec.lowering.llvm import syntax, vectors
from fusec.lowering.llvm.casts import cast
from fusec.lowering.llvm.denormals import denormal_mode
from fusec.lowering.llvm.dots import dot
from fusec.lowering.llvm.foreign import Foreign
from fusec.lowering.llvm.loops import counted_loop
from fusec.lowering.llvm.memory import Access, Pointer, finish_streams, scaled
from fusec.lowering.llvm.operations import OPERATIONS, apply
from fusec.lowering.llvm.primitives import any_lane, splat
from fusec.lowering.llvm.transposes import transposer
from fusec.lowering.llvm.vectors import Vector
from fusec.lowering.llvm.writer import Function, Module, Value, Values

_PARAMETERS = "ptr %buffers, ptr %dims, i64 %task, ptr %scratch, ptr %status, i64 %previous"
_CHAINS = 4
"""How many pieces of a vector go through a formula side by side. More would spill."""


class KernelWriter:
    def __init__(
        self, source: func.FuncOp, module: Module, dims: Sequence[str], failures: list[str]
    ) -> None:
        """Messages that `failures` lacks are added to it."""
        self._source = source
        self._dims = dims
        self._failures = failures
        self._function = Function(module)
        self._values: dict[SSAValue, Vector] = {}
        self._buffers: dict[SSAValue, Pointer] = {}
        self._outlined: list[str] = []
        self._has_streamed = False
        # One count of lanes for all types, so that pieces line up: a register of f32, or of the
        # kernel's widest type if that is narrower.
        widest = max((element_of(each).arithmetic.bytes for each in source.args), default=4)
        self._piece = module.chip.target.lanes(min(4, widest))

    def text(self) -> str:
        function = self._function
        for position, buffer in enumerate(self._source.args):
            function.stem = syntax.name_stem(buffer.name_hint or "buffer")
            slot = function.assign(f"getelementptr ptr, ptr %buffers, i64 {position}")
            self._bind_buffer(buffer, function.assign(f"load ptr, ptr {slot}"))
        with denormal_mode(function):
            self._block(self._source.body.block)
        if self._has_streamed:
            finish_streams(function)
        function.do("ret void")
        header = f"void {syntax.symbol_text(self._source.sym_name.data)}({_PARAMETERS})"
        return "\n".join([function.text(header), *self._outlined])

    def _block(self, block: Block) -> list[Value]:
        """Returns the pieces of what the block yields."""
        for op in block.ops:
            if isinstance(op, scf.YieldOp | func.ReturnOp):
                return self._pieces(op.operands)
            self._function.stem = syntax.name_stem(_name_hint(op))
            if (result := self._WRITERS[type(op)](self, op)) is not None:
                self._values[op.results[0]] = result
        return []

    def _scalar(self, value: SSAValue) -> Value:
        return self._values[value][0]

    def _spans(self, value: SSAValue) -> tuple[range, ...]:
        return vectors.split(lanes_of(value).width, self._piece)

    def _pieces(self, values: Sequence[SSAValue]) -> list[Value]:
        return [piece for value in values for piece in self._values[value]]

    def _bind(self, values: Sequence[SSAValue], pieces: Values) -> None:
        rest = iter(pieces)
        for value in values:
            self._values[value] = tuple(next(rest) for _ in self._spans(value))

    def _bind_buffer(self, buffer: SSAValue, name: str) -> None:
        self._buffers[buffer] = Pointer(self._function, name, stored_type(buffer))

    # Values

    def _constant(self, op: kernel.ConstantOp) -> Vector:
        number, dtype = op.value.data, op.lanes.dtype
        spans = self._spans(op.result)
        return tuple(self._function.constant(number, dtype, len(span)) for span in spans)

    def _dim(self, op: kernel.DimOp) -> Vector:
        dims = Pointer(self._function, "%dims", DType.I64)
        return ((dims + self._dims.index(op.dim.data)).read(),)

    def _task(self, op: kernel.TaskOp) -> Vector:
        return (Value(self._function, "%task", DType.I64),)

    def _previous(self, op: kernel.PreviousOp) -> Vector:
        return (Value(self._function, "%previous", DType.I64),)

    def _iota(self, op: kernel.IotaOp) -> Vector:
        # From memory, so that no mask is a constant: for AVX2, LLVM turns some loads under a
        # constant mask into plain loads, which read past the end of the buffer.
        dtype, width = op.lanes
        data = np.arange(width).astype(dtype.numpy).tobytes()
        table = self._function.module.table(f"iota.{width}x{dtype}", data)
        numbers = Pointer(self._function, table, dtype)
        return tuple((numbers + span.start).read(len(span)) for span in self._spans(op.result))

    def _apply(self, op: kernel.ApplyOp) -> Vector:
        cases = list(zip(*(self._values[each] for each in op.operands), strict=True))
        groups = (cases[start : start + _CHAINS] for start in range(0, len(cases), _CHAINS))
        formula = partial(apply, op.op.data)
        return tuple(each for group in groups for each in self._function.interleave(formula, group))

    def _cast(self, op: kernel.CastOp) -> Vector:
        return tuple(cast(piece, op.lanes.dtype) for piece in self._values[op.input])

    def _bitcast(self, op: kernel.BitcastOp) -> Vector:
        return vectors.bitcast(self._values[op.input], op.lanes.dtype, self._spans(op.result))

    def _dot(self, op: kernel.DotOp) -> Vector:
        cases = zip(*(self._values[each] for each in op.operands), strict=True)
        return tuple(dot(left, right, sums, op.factor_types) for left, right, sums in cases)

    def _splat(self, op: kernel.SplatOp) -> Vector:
        widths = [len(span) for span in self._spans(op.result)]
        pieces = {width: splat(self._scalar(op.input), width) for width in dict.fromkeys(widths)}
        return tuple(pieces[width] for width in widths)

    def _fold(self, op: kernel.FoldOp) -> Vector:
        combine = OPERATIONS[REDUCERS[op.kind.data]]
        return vectors.fold(self._values[op.input], combine, op.lanes.width, self._piece)

    def _any(self, op: kernel.AnyOp) -> Vector:
        return (self._any_lane(op.mask),)

    def _any_lane(self, mask: SSAValue) -> Value:
        return reduce(OPERATIONS["or"], map(any_lane, self._values[mask]))

    # Memory

    def _scratch(self, op: kernel.ScratchOp) -> None:
        area = Pointer(self._function, "%scratch", DType.U8)
        self._bind_buffer(op.result, (area + self._scalar(op.offset)).name)

    def _accesses(self, op: kernel.LoadOp | kernel.StoreOp, value: SSAValue) -> list[Access]:
        """One for each piece of the value."""
        buffer, stride = self._buffers[op.buffer], self._scalar(op.stride)
        spans = self._spans(value)
        masks = [None] * len(spans) if op.mask is None else self._values[op.mask]
        if lanes_of(op.offset).width > 1:
            return [
                Access(buffer, offsets.width, stride, offsets, mask)
                for offsets, mask in zip(self._values[op.offset], masks, strict=True)
            ]
        first = buffer + self._scalar(op.offset)
        return [
            Access(first + scaled(stride, span.start), len(span), stride, None, mask)
            for span, mask in zip(spans, masks, strict=True)
        ]

    def _load(self, op: kernel.LoadOp) -> Vector:
        return tuple(each.load(element_of(op.buffer)) for each in self._accesses(op, op.result))

    def _store(self, op: kernel.StoreOp) -> None:
        for access, piece in zip(self._accesses(op, op.value), self._values[op.value], strict=True):
            access.store(piece)

    def _transpose(self, op: kernel.TransposeOp) -> None:
        source = self._buffers[op.source] + self._scalar(op.source_offset)
        target = self._buffers[op.target] + self._scalar(op.target_offset)
        symbol = transposer(self._function.module, source.dtype, op.side.data)
        arguments = source, self._scalar(op.source_stride), target, self._scalar(op.target_stride)
        self._function.do(f"call void {symbol}({', '.join(map(str, arguments))})")

    def _prefetch(self, op: kernel.PrefetchOp) -> None:
        (self._buffers[op.buffer] + self._scalar(op.offset)).prefetch()

    def _stream(self, op: kernel.StreamOp) -> None:
        first = self._buffers[op.buffer] + self._scalar(op.offset)
        for span, piece in zip(self._spans(op.value), self._values[op.value], strict=True):
            (first + span.start).stream(cast(piece, first.dtype))
        self._has_streamed = True

    def _misalignment(self, op: kernel.MisalignmentOp) -> Vector:
        return (self._buffers[op.buffer].misalignment(),)

    # Control

    def _fail(self, op: kernel.FailOp) -> None:
        message = op.message.data
        if message not in self._failures:
            self._failures.append(message)

        def report() -> Values:
            code = 1 + self._failures.index(message)
            self._function.do(f"; {syntax.quote_text(message)}")
            self._function.do(f"store atomic i32 {code}, ptr %status monotonic, align 4")
            return ()

        self._function.branch(self._any_lane(op.condition), report, rarely=True)

    def _foreign(self, op: kernel.ForeignOp) -> None:
        module = self._function.module
        arguments = [str(self._buffers.get(x) or self._scalar(x)) for x in op.arguments]
        types = ", ".join(argument.partition(" ")[0] for argument in arguments)
        foreign = Foreign(op.operation.data, op.source.data, types)
        symbol = module.foreigns.setdefault(foreign, f"fusec.foreign.{len(module.foreigns)}")
        module.shared[symbol] = f"declare void @{symbol}({types})\n"
        self._function.do(f"call void @{symbol}({', '.join(arguments)})")

    def _if(self, op: scf.IfOp) -> None:
        results = self._function.branch(
            self._scalar(op.cond),
            lambda: self._block(op.true_region.block),
            lambda: self._block(op.false_region.block) if op.false_region.blocks else (),
        )
        self._bind(op.results, results)

    def _for(self, op: scf.ForOp) -> None:
        (self._outline if "outline" in op.attributes else self._loop)(op)

    def _outline(self, op: scf.ForOp) -> None:
        """Calls a function that takes whatever the loop uses from outside it."""
        outer = self._function, self._values, self._buffers
        callee = Function(self._function.module)
        used = dict.fromkeys(value for inner in op.walk() for value in inner.operands)
        arguments: dict[str, str] = {}

        def passed(value: Value) -> Value:
            if not value.name.startswith("%"):
                return replace(value, function=callee)
            name = arguments.setdefault(str(value), f"%arg.{len(arguments)}")
            return Value(callee, name, value.dtype, value.width)

        self._values = {x: tuple(map(passed, outer[1][x])) for x in used if x in outer[1]}
        self._buffers = {
            x: Pointer(callee, arguments.setdefault(str(at), f"%arg.{len(arguments)}"), at.dtype)
            for x in used
            if (at := outer[2].get(x))
        }
        self._function = callee
        self._loop(op)
        callee.do("ret void")
        symbol = syntax.symbol_text(f"{self._source.sym_name.data}.loop{len(self._outlined)}")
        parameters = (f"{text.rpartition(' ')[0]} {name}" for text, name in arguments.items())
        self._outlined.append(callee.text(f"internal void {symbol}({', '.join(parameters)})"))
        self._function, self._values, self._buffers = outer
        self._function.do(f"call void {symbol}({', '.join(arguments)})")

    def _loop(self, op: scf.ForOp) -> None:
        def body(index: Value, state: Values) -> Values:
            self._bind(op.body.block.args, [index, *state])
            return self._block(op.body.block)

        unroll = op.attributes.get("unroll")
        results = counted_loop(
            *map(self._scalar, (op.lb, op.ub, op.step)),
            state=self._pieces(op.iter_args),
            body=body,
            unroll=unroll.data if isinstance(unroll, Int) else 1,
            name=syntax.name_stem(op.body.block.args[0].name_hint or "i"),
        )
        self._bind(op.results, results)

    _WRITERS: ClassVar[dict[type[Operation], Callable[[Any, Any], Vector | None]]] = {
        kernel.ConstantOp: _constant,
        kernel.DimOp: _dim,
        kernel.TaskOp: _task,
        kernel.PreviousOp: _previous,
        kernel.IotaOp: _iota,
        kernel.ApplyOp: _apply,
        kernel.CastOp: _cast,
        kernel.BitcastOp: _bitcast,
        kernel.DotOp: _dot,
        kernel.SplatOp: _splat,
        kernel.FoldOp: _fold,
        kernel.AnyOp: _any,
        kernel.ScratchOp: _scratch,
        kernel.LoadOp: _load,
        kernel.StoreOp: _store,
        kernel.TransposeOp: _transpose,
        kernel.PrefetchOp: _prefetch,
        kernel.StreamOp: _stream,
        kernel.MisalignmentOp: _misalignment,
        kernel.FailOp: _fail,
        kernel.ForeignOp: _foreign,
        scf.IfOp: _if,
        scf.ForOp: _for,
    }


def _name_hint(op: Operation) -> str:
    if op.results and op.results[0].name_hint:
        return op.results[0].name_hint
    if isinstance(op, kernel.DimOp):
        return op.dim.data
    return op.op.data if isinstance(op, kernel.ApplyOp) else op.name.partition(".")[2]

"""Stores a tensor that is too large for one buffer in several."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects import kernel
from fusec.dialects.attributes import Int, Size, Tensor, Text
from fusec.dialects.bindings import piece_bytes, pieces_of
from fusec.dialects.graph import WeightOp, model_of
from fusec.dialects.index import estimate, maximum
from fusec.dialects.kernel import GPU_INDEX, AllocOp, Lanes, LaunchOp, element_of
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dialects.walks import pinned_of
from fusec.dtypes import DType
from fusec.lowering.gpu.legalise.checks import too_many_buffers


@dataclass(frozen=True)
class SplitBuffers(Pass):
    """The pieces are stretches of the tensor's memory, and each access branches to its own.

    Fusion has counted them, so only an operation that is too large on its own is refused. What the
    caller or a user's operation sees stays whole.
    """

    name = "split-buffers"
    takes = "kernel."

    def is_for(self, target: Target) -> bool:
        return target.buffer_bytes is not None

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        model, target, seen = model_of(module), compilation.target, pinned_of(module)
        size = piece_bytes(target)
        assert size is not None
        launches = [op for op in model.body.ops if isinstance(op, LaunchOp)]
        large: dict[SSAValue, AllocOp | WeightOp] = {
            op.result: op
            for op in model.body.ops
            if isinstance(op, AllocOp | WeightOp)
            and op.result not in seen
            and pieces_of(op.tensor, target) > 1
        }
        for op in launches:
            needed = sum(
                pieces_of(large[x].tensor, target) if x in large else 1 for x in op.buffers
            )
            if needed > target.most_buffers:
                raise too_many_buffers(op, needed, target)
        pieces = {value: _cut(op, size, compilation) for value, op in large.items()}
        functions = _Functions(module, size)
        for op in launches:
            if cut := [large[value].tensor for value in op.buffers if value in large]:
                buffers = [pieces.get(value, [value]) for value in op.buffers]
                op.kernel = Text(functions.taking(op.kernel.data, tuple(map(len, buffers))))
                op.writes = Int(sum(map(len, buffers[-op.writes.data :])))
                op.operands = [piece for each in buffers for piece in each]
                lengths = (tensor.bytes // tensor.dtype.bytes for tensor in cut)
                op.reach = op.reach and Size(reduce(maximum, lengths, op.reach.data))
        for whole in large.values():
            Rewriter.erase_op(whole)
        functions.keep_only({op.kernel.data for op in launches})
        statistics.nodes_modified += len(pieces)


def _cut(op: AllocOp | WeightOp, size: int, compilation: Compilation) -> list[SSAValue]:
    dtype = op.tensor.dtype
    length, step = estimate(op.tensor.bytes) // dtype.bytes, size // dtype.bytes
    data = compilation.weights.get(op.key.data) if isinstance(op, WeightOp) else None
    flat = None if data is None else data.reshape(-1)
    pieces: list[SSAValue] = []
    for number, start in enumerate(range(0, length, step)):
        tensor = Tensor(dtype, (min(step, length - start),))
        if isinstance(op, WeightOp):
            key = f"{op.key.data}.piece{number}"
            key = key if flat is None else compilation.add_weight(key, flat[start : start + step])
            piece = WeightOp.of((), tensor, key=key)
        else:
            piece = AllocOp.of((), tensor)
        piece.location, piece.result.name_hint = op.location, op.result.name_hint
        Rewriter.insert_op(piece, InsertPoint.before(op))
        pieces.append(piece.result)
    return pieces


class _Functions:
    """Launches that share a kernel may differ in which of their tensors are cut."""

    def __init__(self, module: ModuleOp, size: int) -> None:
        self._size = size
        self._named = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
        self._symbols: dict[tuple[str, tuple[int, ...]], str] = {}

    def taking(self, symbol: str, counts: tuple[int, ...]) -> str:
        """The kernel that takes so many pieces in place of each buffer."""
        if (symbol, counts) not in self._symbols:
            function = self._named[symbol].clone()
            for buffer, count in zip(tuple(function.args), counts, strict=True):
                if count > 1:
                    _take_pieces(function, buffer.index, count, self._size)
            name = f"{symbol}_cut{len(self._symbols)}"
            name = self._symbols[symbol, counts] = name + "_" * (name in self._named)
            function.sym_name = StringAttr(name)
            function.update_function_type()
            Rewriter.insert_op(function, InsertPoint.before(self._named[symbol]))
        return self._symbols[symbol, counts]

    def keep_only(self, launched: set[str]) -> None:
        for symbol in {symbol for symbol, _ in self._symbols} - launched:
            Rewriter.erase_op(self._named[symbol])


def _take_pieces(function: FuncOp, position: int, count: int, size: int) -> None:
    entry = function.body.block
    whole = entry.args[position]
    pieces = [whole, *(entry.insert_arg(whole.type, position + n) for n in range(1, count))]
    for piece in pieces:
        piece.name_hint = whole.name_hint
    step = size // element_of(whole).bytes
    for access, operand in [(use.operation, use.index) for use in whole.uses]:
        *preparation, choice = _choice(access, operand, pieces, step, 0)
        Rewriter.replace_op(access, [*preparation, choice], choice.results)


def _choice(
    access: Operation, operand: int, pieces: Sequence[SSAValue], step: int, start: int
) -> list[Operation]:
    """Bisects the `pieces` from element `start` on. An access has its offset after its buffer."""
    offset, middle = access.operands[operand + 1], len(pieces) // 2
    bound = kernel.ConstantOp.make((), GPU_INDEX, value=start + middle * step)
    if len(pieces) == 1:
        within = kernel.ApplyOp.make((offset, bound.result), GPU_INDEX, op="sub")
        own = access.clone()
        own.operands[operand] = pieces[0]
        own.operands[operand + 1] = within.result if start else offset
        return [bound, within, own] if start else [own]
    is_early = kernel.ApplyOp.make((offset, bound.result), Lanes(DType.BOOL).type, op="lt")
    halves = (pieces[:middle], start), (pieces[middle:], start + middle * step)
    arms = [_choice(access, operand, half, step, first) for half, first in halves]
    early, late = (Region(Block([*ops, scf.YieldOp(*ops[-1].results)])) for ops in arms)
    return [bound, is_early, scf.IfOp(is_early.result, access.result_types, early, late)]

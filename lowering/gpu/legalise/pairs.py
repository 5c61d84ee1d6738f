"""Turns each 64-bit integer of a kernel into two u32, the low word first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from fusec.dialects import kernel
from fusec.dialects.attributes import Int, Size, tensor_of
from fusec.dialects.graph import model_of
from fusec.dialects.index import maximum
from fusec.dialects.kernel import GPU_INDEX, BufferType, Lanes, lanes_of
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dialects.tensor_cores import ShuffleOp
from fusec.dtypes import DType
from fusec.lowering.gpu.builder import GpuBuilder
from fusec.lowering.gpu.legalise.folding import Scalar
from fusec.lowering.gpu.legalise.pair_arithmetic import Pair, apply
from fusec.lowering.gpu.legalise.pair_casts import from_pair, to_pair
from fusec.lowering.gpu.legalise.pruning import prune

_WORD, _WORDS = Lanes(DType.U32).type, BufferType(DType.U32)
_LONG = Lanes(DType.I64).type, Lanes(DType.U64).type
_LONG_BUFFERS = BufferType(DType.I64), BufferType(DType.U64)


@dataclass(frozen=True)
class PairIntegers(Pass):
    """Tensors keep their types: a kernel sees their bytes as twice as many words.

    An `index` stays, and has 32 bits on such a target.
    """

    name = "pair-integers"
    takes = "kernel."

    def is_for(self, target: Target) -> bool:
        return not target.has_i64

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        model = model_of(module)
        for function in [op for op in module.ops if isinstance(op, FuncOp) and op is not model]:
            has_long_buffer = any(each.type in _LONG_BUFFERS for each in function.args)
            if has_long_buffer or any(map(_is_long, function.walk())):
                Rewriter.replace_op(function, paired(function))
                statistics.nodes_modified += 1
        for op in model.walk():
            if isinstance(op, kernel.LaunchOp) and op.reach:
                long = (x for x in map(tensor_of, op.buffers) if Lanes(x.dtype).type in _LONG)
                words = (tensor.bytes // DType.U32.bytes for tensor in long)
                op.reach = Size(reduce(maximum, words, op.reach.data))


def paired(function: FuncOp) -> FuncOp:
    entry = Block(arg_types=_types(function.args))
    _Pairing(entry, kernel.threads_of(function)).translate(function.body.block, entry)
    result = FuncOp(function.sym_name.data, (entry.arg_types, ()), Region(entry))
    result.attributes = dict(function.attributes)
    prune(result)
    return result


def _is_long(op: Operation) -> bool:
    """Between an index and a float, a cast goes by way of i64."""
    values = *op.operands, *op.results
    if isinstance(op, kernel.CastOp) and any(each.type == GPU_INDEX for each in values):
        return any(each.type in _LONG or lanes_of(each).dtype.is_float for each in values)
    return any(each.type in _LONG or each.type in _LONG_BUFFERS for each in values)


def _types(values: Iterable[SSAValue]) -> list[Attribute]:
    def replacing(type: Attribute) -> list[Attribute]:
        return [_WORD, _WORD] if type in _LONG else [_WORDS if type in _LONG_BUFFERS else type]

    return [type for value in values for type in replacing(value.type)]


class _Pairing(GpuBuilder):
    """Builds a kernel again. What is left unused is for `prune` to remove."""

    def __init__(self, entry: Block, threads: int) -> None:
        super().__init__(entry, threads)
        self._values: dict[SSAValue, SSAValue] = {}
        self._pairs: dict[SSAValue, Pair] = {}

    def translate(self, old: Block, new: Block) -> None:
        self._define(old.args, new.args)
        for op in old.ops:
            if op.regions or isinstance(op, scf.YieldOp):
                self._control(op)
            elif _is_long(op):
                self._define(op.results, self._replacement(op))
            else:
                self.append(op.clone(self._values))

    def _define(self, olds: Iterable[SSAValue], news: Iterable[SSAValue]) -> None:
        words = iter(news)
        for old in olds:
            if old.type in _LONG:
                low, high = Scalar(self, next(words)), Scalar(self, next(words))
                self._pairs[old] = Pair(low, high, lanes_of(old).dtype.is_signed)
            else:
                new = self._values[old] = next(words)
                new.name_hint = new.name_hint or old.name_hint

    def _get(self, old: SSAValue) -> Scalar | Pair:
        return self._pairs.get(old) or Scalar(self, self._values[old])

    def _flat(self, olds: Iterable[SSAValue]) -> list[SSAValue]:
        return [word for old in olds for word in _words(self._get(old))]

    def _control(self, op: Operation) -> None:
        new = op.create(
            operands=self._flat(op.operands),
            result_types=_types(op.results),
            attributes=dict(op.attributes),
            regions=[Region([*map(self._block, region.blocks)]) for region in op.regions],
        )
        self._define(op.results, self.append(new))

    def _block(self, old: Block) -> Block:
        new = Block(arg_types=_types(old.args))
        with self._inside(new, len(self._scopes)):
            self.translate(old, new)
        return new

    def _replacement(self, op: Operation) -> Sequence[SSAValue]:
        match op:
            case kernel.ConstantOp():
                words = divmod(int(op.value.data) % 2**64, 2**32)
                return [self.constant(word, DType.U32) for word in reversed(words)]
            case kernel.ApplyOp():
                return _words(apply(op.op.data, [*map(self._get, op.operands)]))
            case kernel.CastOp():
                return _words(_cast(self._get(op.input), op.result))
            case kernel.ArrayOp():
                properties = {**op.properties, "size": Int(2 * op.size.data)}
                over = self._flat(op.operands)
                return self.append(
                    op.create(operands=over, result_types=[_WORDS], properties=properties)
                )
            case kernel.LoadOp():
                places = self._places(op.buffer, op.offset, op.stride)
                return [self.append(kernel.LoadOp.make(place, _WORD))[0] for place in places]
            case kernel.StoreOp():
                places = self._places(op.buffer, op.offset, op.stride)
                for word, place in zip(self._flat([op.value]), places, strict=True):
                    self.emit(kernel.StoreOp, word, *place)
            case kernel.CopyOp():
                source = self._place(op.source, op.source_offset, 0)
                target = self._place(op.target, op.target_offset, 0)
                self.emit(kernel.CopyOp, *source, *target, width=2 * op.width.data)
            case ShuffleOp():
                return [self.shuffle(word, op.distance.data) for word in self._flat([op.value])]
            case _:
                # The numbers that a user's source is given were indices.
                assert isinstance(op, kernel.ForeignOp)
                given = map(self._get, op.operands)
                operands = [from_pair(x, DType.I32) if isinstance(x, Pair) else x for x in given]
                self.append(
                    op.create(operands=[x.value for x in operands], properties=op.properties)
                )
        return ()

    def _place(self, buffer: SSAValue, offset: SSAValue, word: int) -> tuple[SSAValue, SSAValue]:
        return self._values[buffer], (Scalar(self, self._values[offset]) * 2 + word).value

    def _places(
        self, buffer: SSAValue, offset: SSAValue, stride: SSAValue
    ) -> list[tuple[SSAValue, ...]]:
        return [(*self._place(buffer, offset, word), self._values[stride]) for word in (0, 1)]


def _words(value: Scalar | Pair) -> list[SSAValue]:
    return [value.low.value, value.high.value] if isinstance(value, Pair) else [value.value]


def _cast(x: Scalar | Pair, result: SSAValue) -> Scalar | Pair:
    dtype = DType.I32 if result.type == GPU_INDEX else lanes_of(result).dtype
    if isinstance(x, Scalar) and x.is_index:
        x = x.cast(DType.I32)
    if result.type in _LONG:
        return to_pair(x, dtype)
    value = from_pair(x, dtype) if isinstance(x, Pair) else x.cast(dtype)
    return value.as_index() if result.type == GPU_INDEX else value

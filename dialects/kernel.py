"""The `kernel` dialect: buffers, `scf` loops and 1-D vectors, with no decision left.

A kernel is a `func.func` whose arguments are buffers. It runs once per task, and tasks may run
at the same time. Values have builtin scalar or vector types; offsets are `i64`, and count
elements. An `scf.for` has a positive step. The emitter copies its body `unroll` times, and makes
one marked `outline` a function of its own, where nothing else competes for its registers.

On a GPU a task is a work-group: every one of the function's `threads` runs its body. Values there
are scalars, and only `kernel.copy` is wider. Offsets and counters have the type `index`, whose
arithmetic never wraps: it has 32 bits where every launch's `reach` allows that, and otherwise 64.

The model's own function allocates tensors and launches kernels.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

from xdsl.dialects import builtin
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_region_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.hints import isa

from fusec.dialects.attributes import Int, Literal, Plain, Size, TensorType, Text, Texts
from fusec.dialects.base import PlainOp, check
from fusec.dialects.graph import TensorOp
from fusec.dialects.scalar import REDUCERS, SCALAR_OPS, dot_length
from fusec.dialects.syntax import parse_dtype
from fusec.dtypes import DType

CACHE_LINE = 64

_ELEMENTS: dict[DType, Attribute] = {
    DType.F16: builtin.f16,
    DType.BF16: builtin.bf16,
    DType.F32: builtin.f32,
    DType.F64: builtin.f64,
    DType.BOOL: builtin.i1,
    **{d: builtin.IntegerType(8 * d.bytes) for d in DType if d.is_signed},
    **{
        d: builtin.IntegerType(8 * d.bytes, builtin.Signedness.UNSIGNED)
        for d in DType
        if d.is_unsigned
    },
}
_DTYPES = {element: dtype for dtype, element in _ELEMENTS.items()}
_DTYPES[builtin.IndexType()] = DType.I64


class Lanes(NamedTuple):
    """The type of a value. One lane is a scalar."""

    dtype: DType
    width: int = 1

    @property
    def type(self) -> Attribute:
        return _builtin_type(self)


INDEX = Lanes(DType.I64)
GPU_INDEX = builtin.IndexType()
"""It counts as an i64 where types are checked, but only a cast turns one into the other."""
_KNOWN: dict[int, Lanes] = {id(GPU_INDEX): INDEX}
"""By the identity of the types that `_builtin_type` keeps alive: xDSL hashes types slowly."""


@cache
def _builtin_type(lanes: Lanes) -> Attribute:
    element = _ELEMENTS[lanes.dtype]
    type = element if lanes.width == 1 else builtin.VectorType(element, [lanes.width])
    _KNOWN[id(type)] = lanes
    return type


def lanes_of(value: SSAValue) -> Lanes:
    type = value.type
    if known := _KNOWN.get(id(type)):
        return known
    count = 1
    if isa(type, builtin.VectorType[Attribute]):
        type, count = type.element_type, type.element_count()
    check(type in _DTYPES, f"{value.type} is not a scalar or a vector")
    return Lanes(_DTYPES[type], count)


@irdl_attr_definition
class BufferType(Plain[DType], TypeAttribute):
    """Memory that holds elements of one type. A bool takes a byte, and any but 0 is true."""

    name = "kernel.buffer"

    def text(self) -> str:
        return self.data

    @classmethod
    def parse_text(cls, parser: AttrParser) -> DType:
        return parse_dtype(parser)


def element_of(buffer: SSAValue) -> DType:
    assert isinstance(buffer.type, BufferType)
    return buffer.type.data


class ValueOp(PlainOp):
    result = result_def()
    traits = traits_def(Pure())

    @property
    def lanes(self) -> Lanes:
        return lanes_of(self.results[0])


@irdl_op_definition
class ConstantOp(ValueOp):
    """One number in every lane."""

    name = "kernel.constant"
    value = prop_def(Literal)


@irdl_op_definition
class DimOp(ValueOp):
    """The value of a named dimension."""

    name = "kernel.dim"
    dim = prop_def(Text)

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a dimension is an i64")


@irdl_op_definition
class TaskOp(ValueOp):
    """The number of the running task."""

    name = "kernel.task"

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a task is an i64")


@irdl_op_definition
class PreviousOp(ValueOp):
    """On a CPU, -1 or the task of this launch that left the scratch memory as it is."""

    name = "kernel.previous"

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a task is an i64")


@irdl_op_definition
class IotaOp(ValueOp):
    """0, 1, 2... across the lanes."""

    name = "kernel.iota"

    def verify_(self) -> None:
        check(self.lanes.dtype.is_integer, "lanes are counted in integers")


@irdl_op_definition
class ApplyOp(ValueOp):
    """A row of the scalar table, lane by lane. Of them only `where` takes half types."""

    name = "kernel.apply"
    arguments = var_operand_def()
    op = prop_def(Text)

    def verify_(self) -> None:
        name, operands = self.op.data, [lanes_of(operand) for operand in self.operands]
        check(name in SCALAR_OPS, f"unknown operation {name}")
        dtype = SCALAR_OPS[name].result_type([each.dtype for each in operands])
        check(dtype == self.lanes.dtype, f"{name} does not take or give these types")
        check(all(each.width == self.lanes.width for each in operands), "the lanes differ")
        check(name == "where" or not operands[0].dtype.is_half, "half types are only stored")


@irdl_op_definition
class CastOp(ValueOp):
    name = "kernel.cast"
    input = operand_def()

    def verify_(self) -> None:
        check(lanes_of(self.input).width == self.lanes.width, "the lanes differ")


@irdl_op_definition
class BitcastOp(ValueOp):
    """The same bytes, as integers of another size. Earlier lanes are the less significant."""

    name = "kernel.bitcast"
    input = operand_def()

    def verify_(self) -> None:
        old, new = lanes_of(self.input), self.lanes
        check(old.dtype.is_integer and new.dtype.is_integer, "takes and gives integers")
        check(old.dtype.bytes * old.width == new.dtype.bytes * new.width, "the sizes differ")


@irdl_op_definition
class DotOp(ValueOp):
    """Adds a short dot product to each lane of `sums`, exactly as arithmetic in i32 would.

    Each lane of `left` and of `right` is a word: an i32 that holds two or four integers side by
    side. Their two types are the `factors`.
    """

    name = "kernel.dot"
    left = operand_def()
    right = operand_def()
    sums = operand_def()
    factors = prop_def(Texts)

    @property
    def factor_types(self) -> tuple[DType, ...]:
        return tuple(map(DType, self.factors.data))

    def verify_(self) -> None:
        words = lanes_of(self.left), lanes_of(self.right)
        check(lanes_of(self.sums) == self.lanes and self.lanes.dtype is DType.I32, "sums are i32")
        check(all(each.width == self.lanes.width for each in words), "the lanes differ")
        check(set(self.factors.data) <= set(DType), "the factors are types")
        fits = dot_length([each.dtype for each in words], self.factor_types)
        check(fits, "the words do not hold equally many of these factors")


@irdl_op_definition
class SplatOp(ValueOp):
    """A scalar in every lane."""

    name = "kernel.splat"
    input = operand_def()

    def verify_(self) -> None:
        check(lanes_of(self.input) == Lanes(self.lanes.dtype), "splats a scalar of its own type")


@irdl_op_definition
class FoldOp(ValueOp):
    """Combines a vector's two halves, again and again, down to the result's lanes."""

    name = "kernel.fold"
    input = operand_def()
    kind = prop_def(Text)

    def verify_(self) -> None:
        dtype, count = lanes_of(self.input)
        check(self.kind.data in REDUCERS, f"unknown reduction {self.kind.data}")
        check(dtype == self.lanes.dtype, "the element type changes")
        ratio, rest = divmod(count, self.lanes.width)
        check(rest == 0 and ratio.bit_count() == 1, "halving does not reach the result's lanes")


@irdl_op_definition
class AnyOp(ValueOp):
    """Whether any lane of a mask is true."""

    name = "kernel.any"
    mask = operand_def()

    def verify_(self) -> None:
        check(lanes_of(self.mask).dtype is DType.BOOL, "takes a mask")
        check(self.lanes == Lanes(DType.BOOL), "gives one bool")


@irdl_op_definition
class ScratchOp(PlainOp):
    """Memory private to the task, `offset` bytes into an area that is aligned to 64."""

    name = "kernel.scratch"
    offset = operand_def(builtin.i64)
    result = result_def(BufferType)
    traits = traits_def(Pure())


def _check_access(op: "LoadOp | StoreOp", value: SSAValue) -> None:
    dtype, count = lanes_of(value)
    check(dtype == element_of(op.buffer), "the value and the buffer differ in type")
    check(lanes_of(op.offset) in (INDEX, Lanes(DType.I64, count)), "bad offset type")
    check(lanes_of(op.stride) == INDEX, "bad stride type")
    check(op.mask is None or lanes_of(op.mask) == Lanes(DType.BOOL, count), "bad mask type")


@irdl_op_definition
class LoadOp(PlainOp):
    """Lane `i` is at `offset + i * stride`, or at `offset[i]` if `offset` is a vector.

    A lane whose `mask` is false touches no memory, and loads zero.
    """

    name = "kernel.load"
    buffer = operand_def(BufferType)
    offset = operand_def()
    stride = operand_def()
    mask = opt_operand_def()
    result = result_def()

    def verify_(self) -> None:
        _check_access(self, self.result)


@irdl_op_definition
class StoreOp(PlainOp):
    """Addresses its lanes as `kernel.load` does."""

    name = "kernel.store"
    value = operand_def()
    buffer = operand_def(BufferType)
    offset = operand_def()
    stride = operand_def()
    mask = opt_operand_def()

    def verify_(self) -> None:
        _check_access(self, self.value)


@irdl_op_definition
class TransposeOp(PlainOp):
    """Copies a square of `side` rows so that they become columns. The strides are the rows'."""

    name = "kernel.transpose"
    source = operand_def(BufferType)
    source_offset = operand_def(builtin.i64)
    source_stride = operand_def(builtin.i64)
    target = operand_def(BufferType)
    target_offset = operand_def(builtin.i64)
    target_stride = operand_def(builtin.i64)
    side = prop_def(Int)

    def verify_(self) -> None:
        check(element_of(self.source) == element_of(self.target), "the buffers differ in type")
        check(self.side.data > 1 and self.side.data.bit_count() == 1, "the side is a power of two")


@irdl_op_definition
class PrefetchOp(PlainOp):
    """Asks for a cache line to be brought into L2. The offset may lie outside the buffer."""

    name = "kernel.prefetch"
    buffer = operand_def(BufferType)
    offset = operand_def(builtin.i64)


@irdl_op_definition
class StreamOp(PlainOp):
    """Stores whole, aligned cache lines past the caches. Only later launches may read them."""

    name = "kernel.stream"
    value = operand_def()
    buffer = operand_def(BufferType)
    offset = operand_def(builtin.i64)

    def verify_(self) -> None:
        dtype, count = lanes_of(self.value)
        check(dtype == element_of(self.buffer), "the value and the buffer differ in type")
        check(count * dtype.bytes % CACHE_LINE == 0, "the value does not fill its cache lines")


@irdl_op_definition
class MisalignmentOp(ValueOp):
    """How many elements a buffer starts past the start of a cache line."""

    name = "kernel.misalignment"
    buffer = operand_def(BufferType)

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a misalignment is an i64")


@irdl_op_definition
class FailOp(PlainOp):
    """Makes the call fail with `message` if any lane is true. The task itself goes on."""

    name = "kernel.fail_if"
    condition = operand_def()
    message = prop_def(Text)

    def verify_(self) -> None:
        check(lanes_of(self.condition).dtype is DType.BOOL, "the condition is a bool")


@irdl_op_definition
class ForeignOp(PlainOp):
    """Calls the function `run` of a user's source. It writes all but its first `reads` buffers."""

    name = "kernel.foreign"
    arguments = var_operand_def()
    operation = prop_def(Text)
    reads = prop_def(Int)
    source = prop_def(Text)


# On a GPU


@irdl_op_definition
class ThreadOp(ValueOp):
    """The number of the running thread within its task."""

    name = "kernel.thread"

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a thread is an index")


@irdl_op_definition
class ArrayOp(PlainOp):
    """Uninitialised memory: `local` to the task's threads, or `private` to one.

    A private array stays in registers if every offset into it is constant once loops are unrolled.
    """

    name = "kernel.array"
    over = opt_operand_def(BufferType)
    """A local array whose memory this one takes over."""
    space = prop_def(Text)
    size = prop_def(Int)
    aligned = opt_prop_def(Int)
    """In bytes, if more than 16."""
    result = result_def(BufferType)

    @property
    def alignment(self) -> int:
        return self.aligned.data if self.aligned else 16

    @property
    def bytes(self) -> int:
        return -(-self.size.data * element_of(self.result).bytes // 16) * 16

    def verify_(self) -> None:
        check(self.space.data in ("local", "private"), "an array is local or private")
        check(self.size.data > 0, "an array has elements")
        if self.over:
            old = self.over.owner
            fits = isinstance(old, ArrayOp) and self.bytes <= old.bytes
            check(
                fits and space_of(self.over) == self.space.data == "local", "it does not fit there"
            )


def space_of(buffer: SSAValue) -> str:
    return buffer.owner.space.data if isinstance(buffer.owner, ArrayOp) else "global"


@irdl_op_definition
class CopyOp(PlainOp):
    """Moves `width` neighbours into or out of a private array, in one access of up to 16 bytes.

    The offset on the other side is a multiple of `width`.
    """

    name = "kernel.copy"
    source = operand_def(BufferType)
    source_offset = operand_def()
    target = operand_def(BufferType)
    target_offset = operand_def()
    width = prop_def(Int)

    @property
    def loads(self) -> bool:
        return space_of(self.target) == "private"

    def verify_(self) -> None:
        dtype, width = element_of(self.source), self.width.data
        check(dtype == element_of(self.target), "the buffers differ in type")
        check(width in (2, 4, 8, 16) and width * dtype.bytes <= 16, "no access has this width")
        spaces = [space_of(self.source), space_of(self.target)]
        check(spaces.count("private") == 1, "one of the two buffers is private")


WORD = DType.U32
"""Where memory has no narrower type, narrower elements share one, the first in its low bits."""


def _check_part(part: SSAValue, word: DType) -> None:
    check(word is WORD, "a word is a u32")
    check(lanes_of(part).dtype.bytes < WORD.bytes, "a part is narrower than a word")


@irdl_op_definition
class PartOp(ValueOp):
    """One of the elements that share a word."""

    name = "kernel.part"
    word = operand_def()
    position = operand_def()

    def verify_(self) -> None:
        _check_part(self.result, lanes_of(self.word).dtype)


@irdl_op_definition
class WordOp(ValueOp):
    """The word that holds these elements."""

    name = "kernel.word"
    parts = var_operand_def()

    def verify_(self) -> None:
        for part in self.parts:
            _check_part(part, self.lanes.dtype)
            check(lanes_of(part).dtype.bytes * len(self.parts) == WORD.bytes, "the parts fill it")


@irdl_op_definition
class StorePartOp(PlainOp):
    """Replaces one element of the word at `offset`, while other threads may replace the others."""

    name = "kernel.store_part"
    value = operand_def()
    buffer = operand_def(BufferType)
    offset = operand_def()
    position = operand_def()

    def verify_(self) -> None:
        _check_part(self.value, element_of(self.buffer))


@irdl_op_definition
class BarrierOp(PlainOp):
    """Waits for all of the task's threads, which then see one another's stores.

    The `fence` is `local`, `global` for both kinds of memory, or `warp` for just 32 neighbours.
    """

    name = "kernel.barrier"
    fence = prop_def(Text)

    def verify_(self) -> None:
        check(self.fence.data in ("warp", "local", "global"), "a fence is warp, local or global")


@irdl_op_definition
class CommentOp(PlainOp):
    """Says, in printed source, what the operations after it are for."""

    name = "kernel.comment"
    text = prop_def(Text)


def threads_of(kernel: FuncOp) -> int:
    threads = kernel.attributes["threads"]
    assert isinstance(threads, Int)
    return threads.data


def resident_of(kernel: FuncOp) -> int:
    """How many tasks must fit a core at once, which bounds their registers. 0 leaves that open."""
    resident = kernel.attributes.get("resident")
    return resident.data if isinstance(resident, Int) else 0


def local_offsets(kernel: FuncOp) -> dict[ArrayOp, int]:
    """Where each array starts in the task's local memory."""
    offsets: dict[ArrayOp, int] = {}
    end = 0
    for op in kernel.walk():
        if isinstance(op, ArrayOp) and op.space.data == "local" and not op.over:
            offsets[op] = -(-end // op.alignment) * op.alignment
            end = offsets[op] + op.bytes
    return offsets


def local_bytes_of(kernel: FuncOp) -> int:
    return max((start + op.bytes for op, start in local_offsets(kernel).items()), default=0)


# In the model's function


@irdl_op_definition
class AllocOp(TensorOp):
    """Memory for a tensor: the caller's if the model returns it, and otherwise in the arena.

    There it starts at the first aligned byte past every tensor in `above`.
    """

    name = "kernel.alloc"
    above = var_operand_def(TensorType)


@irdl_op_definition
class LaunchOp(PlainOp):
    """Runs `tasks` tasks of a kernel, each with `scratch` bytes. It writes its last buffers."""

    name = "kernel.launch"
    buffers = var_operand_def(TensorType)
    kernel = prop_def(Text)
    writes = prop_def(Int)
    tasks = prop_def(Size)
    scratch = prop_def(Size)
    pattern = prop_def(Text)
    work = prop_def(Size)
    """Scalar instructions, as the scalar table counts them."""
    saved = prop_def(Size)
    """Bytes of intermediate tensors that fusion kept out of memory."""
    reach = opt_prop_def(Size)
    """On a GPU, a bound on the magnitude of every `index` in the kernel."""
    operation = opt_prop_def(Text)
    """The user's operation that it belongs to."""
    flops = opt_prop_def(Size)
    traffic = opt_prop_def(Size)
    """Bytes read and written. With `flops`, it is what a profile divides by the time."""
    schedule = opt_prop_def(Text)
    declined = opt_prop_def(Texts)
    """On a GPU, those of the `nest.kernel`, for `fusec explain`."""

    @property
    def read(self) -> Sequence[SSAValue]:
        return self.buffers[: -self.writes.data]

    @property
    def written(self) -> Sequence[SSAValue]:
        return self.buffers[-self.writes.data :]

    def verify_(self) -> None:
        check(0 < self.writes.data <= len(self.buffers), "a kernel writes some of its buffers")


@irdl_op_definition
class ResultsOp(PlainOp):
    """Ends a source operation's launches, with the tensors that they are for."""

    name = "kernel.results"
    tensors = var_operand_def(TensorType)
    traits = traits_def(IsTerminator())


@irdl_op_definition
class PythonOp(PlainOp):
    """Calls a user's `run`, which may start the launches of any region, in any order.

    The first region has the user's own kernel, if any, and each other one a source operation. The
    buffers are those that it reads, those that it writes, and then all others of the regions.
    """

    name = "kernel.python"
    buffers = var_operand_def(TensorType)
    parts = var_region_def("single_block")
    operation = prop_def(Text)
    state = prop_def(Text)
    """CBOR, in hexadecimal."""
    reads = prop_def(Int)
    writes = prop_def(Int)
    work = prop_def(Size)
    saved = prop_def(Size)

    @property
    def read(self) -> Sequence[SSAValue]:
        return self.buffers[: self.reads.data]

    @property
    def written(self) -> Sequence[SSAValue]:
        return self.buffers[self.reads.data :][: self.writes.data]

    def print(self, printer: Printer) -> None:
        super().print(printer)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        while region := parser.parse_optional_region():
            op.add_region(region)
        return op


OPERATIONS = (
    ConstantOp,
    DimOp,
    TaskOp,
    PreviousOp,
    IotaOp,
    ApplyOp,
    CastOp,
    BitcastOp,
    DotOp,
    SplatOp,
    FoldOp,
    AnyOp,
    ScratchOp,
    LoadOp,
    StoreOp,
    TransposeOp,
    PrefetchOp,
    StreamOp,
    MisalignmentOp,
    FailOp,
    ForeignOp,
    ThreadOp,
    ArrayOp,
    CopyOp,
    PartOp,
    WordOp,
    StorePartOp,
    BarrierOp,
    CommentOp,
    AllocOp,
    LaunchOp,
    ResultsOp,
    PythonOp,
)

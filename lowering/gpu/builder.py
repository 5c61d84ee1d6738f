"""Builds the body of a GPU kernel, from scalars, small arrays and barriers."""

from collections.abc import Iterable, Iterator
from functools import reduce
from math import gcd
from typing import Any, NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Region, SSAValue

from fusec.dialects import index, kernel, scalar, tensor_cores
from fusec.dialects.base import PlainOp
from fusec.dialects.index import Axis, Index, Monomial, Shape, at_most, axes_of, nonnegative
from fusec.dialects.kernel import GPU_INDEX, BufferType, Lanes, element_of
from fusec.dialects.memo import remembered
from fusec.dtypes import DType
from fusec.lowering.builder import Builder, Values
from fusec.lowering.points import Place


class Crew(NamedTuple):
    """The threads that share some work, and the running one's number among them."""

    member: Index
    size: int


class GpuBuilder(Builder):
    index_type = _index_tag = GPU_INDEX

    def __init__(self, entry: Block, threads: int) -> None:
        super().__init__(entry)
        self.threads = threads
        self.written: set[SSAValue] = set()
        """The buffers whose loads stay where they are asked for."""
        self._reach: dict[Monomial, int] = {}
        self.thread = self.bind(self._index_op(kernel.ThreadOp, ()), threads, "thread")
        self.crew = Crew(self.thread, threads)

    # Indices

    def apply(self, op: str, *operands: SSAValue) -> SSAValue:
        if operands[-1].type == GPU_INDEX and not scalar.SCALAR_OPS[op].predicate:
            return self._index_op(kernel.ApplyOp, operands, op=op)
        return super().apply(op, *operands)

    def cast(self, value: SSAValue, dtype: DType) -> SSAValue:
        if value.type == GPU_INDEX:
            return self._pure(kernel.CastOp, (value,), Lanes(dtype))
        return super().cast(value, dtype)

    def bind(self, value: SSAValue, extent: Index, hint: str = "v") -> Axis:
        if value.type != GPU_INDEX:
            value = self._index_op(kernel.CastOp, (value,))
        if hint != "v" and not isinstance(value.owner, kernel.ConstantOp):
            value.name_hint = value.name_hint or hint
        return super().bind(value, extent, hint)

    def name(self, expression: Index, extent: Index, hint: str) -> Index:
        """An index below `extent`, as a variable: later expressions do not look into it."""
        if isinstance(expression, int) or extent == 1:
            return expression if isinstance(expression, int) else 0
        return self.bind(self.index(expression), extent, hint)

    def xor(self, left: Index, right: Index, extent: int) -> Index:
        """Of two indices below `extent`, which is a power of two."""
        if right == 0 or left == 0:
            return left + right
        return self.bind(self.apply("xor", self.index(left), self.index(right)), extent)

    def select(self, conditions: Iterable[Index], then: Index, otherwise: Index) -> SSAValue:
        """`then` where each of the conditions is zero or more."""
        undecided = [each for each in conditions if not nonnegative(each)]
        if not undecided:
            return self.index(then)
        return self.apply("where", self._all(undecided), self.index(then), self.index(otherwise))

    def _all(self, conditions: Iterable[Index]) -> SSAValue:
        return reduce(lambda a, b: self.apply("and", a, b), map(self.holds, conditions))

    def _build_index(self, expression: Index) -> SSAValue:
        for monomial, coefficient in index.terms(_magnitude(expression)):
            self._reach[monomial] = max(self._reach.get(monomial, 0), coefficient)
        return super()._build_index(expression)

    @property
    def reach(self) -> Index:
        """No index built so far is larger."""
        return index.total(index.product(atoms) * n for atoms, n in self._reach.items())

    def holds(self, nonnegative: Index) -> SSAValue:
        """Written as people would: `i < n`, and not `n - i - 1 >= 0`."""
        parts = index.terms(nonnegative + 1)
        lower = index.total(index.product(atoms) * -n for atoms, n in parts if atoms and n < 0)
        if lower == 0:
            constant = sum(n for atoms, n in index.terms(nonnegative) if not atoms)
            return self.apply("ge", self.index(nonnegative - constant), self.index(-constant))
        return self.apply("lt", self.index(lower), self.index(nonnegative + 1 + lower))

    # Memory

    def array(
        self, space: str, dtype: DType, size: int, hint: str, *over: SSAValue, **aligned: int
    ) -> SSAValue:
        op = kernel.ArrayOp.make(over, BufferType(dtype), space=space, size=size, **aligned)
        (array,) = self.append(op)
        array.name_hint = hint
        self.written.add(array)
        return array

    def load(self, buffer: SSAValue, address: Values, width: int) -> SSAValue:
        if buffer not in self.written:
            return super().load(buffer, address, width)
        load = kernel.LoadOp.make((buffer, *address), Lanes(element_of(buffer)).type)
        return self.append(load)[0]

    def read(self, place: Place) -> SSAValue:
        return self.load(place.buffer, (self.index(place.offset), self.index(1)), 1)

    def write(self, value: SSAValue, place: Place) -> None:
        self.store(value, place.buffer, (self.index(place.offset), self.index(1)))

    def copy(self, source: Place, target: Place, width: int) -> None:
        if width == 1:
            self.write(self.read(source), target)
            return
        self.emit(kernel.CopyOp, source, target, width=width)

    def fill(self, place: Place, size: int, value: float) -> None:
        dtype = element_of(place.buffer)
        number = self.constant(scalar.as_number(value, dtype), dtype)
        for position in self.unrolled(size, "i"):
            self.write(number, place.after(position))

    def emit(self, kind: type[PlainOp], *operands: Place | SSAValue | Index, **values: Any) -> None:
        """An operation without a result. A place stands for its buffer and its offset."""
        flat = (x for each in operands for x in (each if isinstance(each, Place) else (each,)))
        self.append(
            kind.make([x if isinstance(x, SSAValue) else self.index(x) for x in flat], **values)
        )

    def shuffle(self, value: SSAValue, distance: int) -> SSAValue:
        return self.append(tensor_cores.ShuffleOp.make((value,), value.type, distance=distance))[0]

    def across_warp(self, op: str, value: SSAValue, threads: int) -> SSAValue:
        """Combine the values of so many neighbours. Each of them gets the same bits."""
        for bit in range(threads.bit_length() - 1):
            value = self.apply(op, value, self.shuffle(value, 1 << bit))
        return value

    def quick_exp(self, value: SSAValue) -> SSAValue:
        return self._pure(tensor_cores.QuickExpOp, (value,), Lanes(DType.F32))

    def pack(self, low: SSAValue, high: SSAValue, half: DType) -> SSAValue:
        return self._pure(tensor_cores.PackOp, (low, high), Lanes(DType.U32), element=str(half))

    def barrier(self, fence: str = "local") -> None:
        self.append(kernel.BarrierOp.make((), fence=fence))

    def comment(self, text: str) -> None:
        self.append(kernel.CommentOp.make((), text=text))

    # Control flow

    def unrolled(self, trips: int, hint: str) -> Iterator[Index]:
        """A loop whose counter may index registers."""
        return self.loop(trips, hint, unroll=trips)

    def either(self, conditions: Shape, arms: tuple[bool, ...] = (True, False)) -> Iterator[bool]:
        """For a `for` statement: its body is built for all conditions holding, and for not."""
        undecided = [each for each in dict.fromkeys(conditions) if not nonnegative(each)]
        if not undecided or any(at_most(each, -1) for each in undecided):
            yield from (arm for arm in arms if arm == (not undecided))
            return
        condition = self._all(undecided)
        blocks = {True: Block(), False: Block()}
        for arm in arms:
            with self._inside(blocks[arm], len(self._scopes)):
                yield arm
        for block in blocks.values():
            block.add_op(scf.YieldOp())
        self.append(scf.IfOp(condition, [], Region(blocks[True]), Region(blocks[False])))

    def when(self, *conditions: Index) -> Iterator[bool]:
        """The body runs where each of the indices is zero or more."""
        return self.either(conditions, (True,))


@remembered
def _magnitude(expression: Index) -> Index:
    """A bound on `expression` and its partial sums, in the named dimensions.

    Its operands are built too, and so get their own. A target without i64 refuses a call by this
    bound, so a division has to cancel the multiplication that follows it.
    """
    match expression:
        case int():
            return abs(expression)
        case index.Dim():
            return expression
        case Axis(extent=index.Minimum() as extent):
            return index.minimum(*map(_magnitude, extent.operands))
        case Axis():
            return _magnitude(expression.extent)
        case index.Quotient(left=left, right=right):
            scale = gcd(*(n for _, n in index.terms(right)))
            least = scale if axes_of(right) else index.maximum(right, 1)
            return _magnitude(left) // least + (0 if nonnegative(left) else 1)
        case index.Remainder():
            return _magnitude(expression.right)
        case index.Minimum() if all(map(nonnegative, expression.operands)):
            return index.minimum(*map(_magnitude, expression.operands))
        case index.Binary():
            return _magnitude(expression.left) + _magnitude(expression.right)
        case _:
            parts = index.terms(expression)
            return index.total(index.product(map(_magnitude, atoms)) * abs(n) for atoms, n in parts)

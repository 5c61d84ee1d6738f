"""Builds the body of a kernel.

Each pure operation is made once, and in the outermost loop that has its operands. Skeletons can
therefore ask for any value where they use it, and no clean-up pass follows.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, ClassVar

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from fusec.dialects import index, kernel, scalar
from fusec.dialects.attributes import Int
from fusec.dialects.base import PlainOp
from fusec.dialects.index import Axis, Index, axes_of, nonnegative
from fusec.dialects.kernel import INDEX, BufferType, Lanes, element_of, lanes_of
from fusec.dtypes import DType, Number

Values = Sequence[SSAValue]

_UNSIGNED = {"floordiv": "quotient", "mod": "remainder"}


@dataclass
class _Scope:
    block: Block
    floor: int
    """The outermost depth that a load may be moved to."""
    known: dict[tuple[Any, ...], SSAValue] = field(default_factory=dict[tuple[Any, ...], SSAValue])


class Builder:
    index_type: ClassVar[Attribute] = INDEX.type
    _index_tag: ClassVar[object] = INDEX

    def __init__(self, entry: Block) -> None:
        self._scopes = [_Scope(entry, 0)]
        self._depths: dict[SSAValue, int] = {}
        self._indices: dict[Index, SSAValue] = {}
        self._axes: dict[Axis, SSAValue] = {}
        self._names = count()
        self._epoch = 0

    # Placement

    def _depth(self, value: SSAValue) -> int:
        return self._depths.get(value, 0)

    def _once(
        self,
        op_type: type[PlainOp],
        operands: Values,
        result: Attribute,
        floor: int = 0,
        tag: object = None,
        **properties: Any,
    ) -> SSAValue:
        depth = max((floor, *map(self._depth, operands)))
        scope = self._scopes[depth]
        key = (op_type, tag, *map(id, operands), *map(repr, properties.values()))
        if (value := scope.known.get(key)) is None:
            op = op_type.make(operands, result, **properties)
            scope.block.add_op(op)
            value = scope.known[key] = op.results[0]
            self._depths[value] = depth
        return value

    def _pure(
        self, op_type: type[PlainOp], operands: Values, lanes: Lanes, **values: Any
    ) -> SSAValue:
        return self._once(op_type, operands, lanes.type, tag=lanes, **values)

    def append(self, op: Operation) -> Values:
        self._scopes[-1].block.add_op(op)
        self._depths.update(dict.fromkeys(op.results, len(self._scopes) - 1))
        return op.results

    def fence(self) -> None:
        """Loads from here on see every store made so far."""
        self._scopes[-1].floor = len(self._scopes) - 1
        self._epoch += 1

    @contextmanager
    def _inside(self, block: Block, floor: int) -> Generator[None]:
        self._depths.update(dict.fromkeys(block.args, len(self._scopes)))
        self._scopes.append(_Scope(block, floor))
        yield
        depth = len(self._scopes) - 1
        self._scopes.pop()
        self._indices = {k: v for k, v in self._indices.items() if self._depth(v) < depth}

    # Values

    def constant(self, value: Number, dtype: DType = DType.I64, width: int = 1) -> SSAValue:
        return self._pure(kernel.ConstantOp, (), Lanes(dtype, width), value=value)

    def _index_op(self, op_type: type[PlainOp], operands: Values, **values: Any) -> SSAValue:
        return self._once(op_type, operands, self.index_type, tag=self._index_tag, **values)

    def task(self) -> SSAValue:
        return self._index_op(kernel.TaskOp, ())

    def previous_task(self) -> SSAValue:
        return self._index_op(kernel.PreviousOp, ())

    def iota(self, dtype: DType, width: int) -> SSAValue:
        return self._pure(kernel.IotaOp, (), Lanes(dtype, width))

    def splat(self, value: SSAValue, width: int) -> SSAValue:
        dtype, has = lanes_of(value)
        if has == width:
            return value
        if isinstance(value.owner, kernel.ConstantOp):
            return self.constant(value.owner.value.data, dtype, width)
        return self._pure(kernel.SplatOp, (value,), Lanes(dtype, width))

    def apply(self, op: str, *operands: SSAValue) -> SSAValue:
        """Scalars among vectors are splat."""
        dtypes, widths = zip(*map(lanes_of, operands), strict=True)
        dtype, width = scalar.SCALAR_OPS[op].result_type(dtypes), max(widths)
        assert dtype is not None
        splat = [self.splat(operand, width) for operand in operands] if width > 1 else operands
        return self._pure(kernel.ApplyOp, splat, Lanes(dtype, width), op=op)

    def cast(self, value: SSAValue, dtype: DType) -> SSAValue:
        has, width = lanes_of(value)
        return value if has is dtype else self._pure(kernel.CastOp, (value,), Lanes(dtype, width))

    def bitcast(self, value: SSAValue, dtype: DType) -> SSAValue:
        has, width = lanes_of(value)
        lanes = Lanes(dtype, width * has.bytes // dtype.bytes)
        return self._pure(kernel.BitcastOp, (value,), lanes)

    def dot(self, words: Values, factors: Sequence[DType], sums: SSAValue) -> SSAValue:
        lanes = lanes_of(sums)
        operands = [*(self.splat(word, lanes.width) for word in words), sums]
        return self._pure(kernel.DotOp, operands, lanes, factors=tuple(map(str, factors)))

    def multiply_add(self, left: SSAValue, right: SSAValue, total: SSAValue) -> SSAValue:
        if lanes_of(total).dtype.is_float:
            return self.apply("fma", left, right, total)
        return self.apply("add", total, self.apply("mul", left, right))

    def identity(self, kind: str, dtype: DType, width: int = 1) -> SSAValue:
        """What a reduction of this kind starts from."""
        return self.constant(scalar.identity(kind, dtype), dtype, width)

    def combine(self, kind: str, left: SSAValue, right: SSAValue) -> SSAValue:
        return self.apply(scalar.REDUCERS[kind], left, right)

    def fold(self, kind: str, value: SSAValue, width: int = 1) -> SSAValue:
        dtype, has = lanes_of(value)
        if has == width:
            return value
        return self._pure(kernel.FoldOp, (value,), Lanes(dtype, width), kind=kind)

    def any(self, mask: SSAValue) -> SSAValue:
        return self._pure(kernel.AnyOp, (mask,), Lanes(DType.BOOL))

    # Indices

    def bind(self, value: SSAValue, extent: Index, hint: str = "v") -> Axis:
        """An axis that stands for `value` in index expressions. It must be below `extent`."""
        axis = Axis(f"{hint}.{next(self._names)}", extent)
        self._axes[axis] = value
        return axis

    def lane(self, width: int) -> Axis:
        axis = Axis("lane", width)
        self._axes[axis] = self.iota(DType.I64, width)
        return axis

    def varying(self, expression: Index) -> set[Axis]:
        """Its axes that differ from lane to lane."""
        return {axis for axis in axes_of(expression) if lanes_of(self._axes[axis]).width > 1}

    def index(self, expression: Index) -> SSAValue:
        if expression not in self._indices:
            self._indices[expression] = self._build_index(expression)
        return self._indices[expression]

    def holds(self, nonnegative: Index) -> SSAValue:
        return self.apply("ge", self.index(nonnegative), self.index(0))

    def _build_index(self, expression: Index) -> SSAValue:
        match expression:
            case int():
                return self._index_op(kernel.ConstantOp, (), value=expression)
            case Axis():
                return self._axes[expression]
            case index.Dim():
                return self._index_op(kernel.DimOp, (), dim=expression.name)
            case index.Binary(op=op, left=left, right=right):
                # A divisor is not zero inside a loop, and only there is the result used.
                positive = isinstance(right, int) or axes_of(left)
                if op in _UNSIGNED and positive and nonnegative(left):
                    op = _UNSIGNED[op]
                return self.apply(op, self.index(left), self.index(right))
            case _:
                return self._polynomial(expression)

    def _polynomial(self, expression: Index) -> SSAValue:
        """Factored again: multiplied out, `n` sums of named dimensions would take 2^n terms."""
        parts = index.terms(expression)
        if len(parts) == 1:
            ((atoms, scale),) = parts
            return self._chain("mul", atoms if scale == 1 else [*atoms, scale])
        if axes_of(expression):
            strides: dict[Index, Index] = defaultdict(int)
            for atoms, scale in parts:
                moving = index.product([atom for atom in atoms if atom.axes])
                strides[moving] += index.product([atom for atom in atoms if not atom.axes]) * scale
            products = ([x for x in pair if x != 1] or [1] for pair in strides.items())
            return self._chain("add", [self._chain("mul", factors) for factors in products])
        if (common := math.gcd(*(scale for _, scale in parts))) > 1:
            return self._chain("mul", [expression // common, common])
        atom = parts[0][0][0]
        inner = index.total(
            index.product(atoms) * scale // atom for atoms, scale in parts if atom in atoms
        )
        first = atom if inner == 1 else self._chain("mul", [atom, inner])
        rest = expression - atom * inner
        return self._chain("add", [first] if rest == 0 else [first, rest])

    def _chain(self, op: str, parts: Sequence[Index | SSAValue]) -> SSAValue:
        """Combine from the outermost loop inward, so that the most can be hoisted."""
        values = [self.index(x) if isinstance(x, int | index.Expr) else x for x in parts]
        if len(values) == 1:
            return values[0]
        result, *rest = sorted(values, key=lambda x: (lanes_of(x).width, self._depth(x)))
        for value in rest:
            result = self.apply(op, result, value)
        return result

    # Memory

    def scratch(self, offset: Index, dtype: DType) -> SSAValue:
        return self._once(kernel.ScratchOp, (self.index(offset),), BufferType(dtype), tag=dtype)

    def load(self, buffer: SSAValue, address: Values, width: int) -> SSAValue:
        """`address` is an offset, a stride and perhaps a mask."""
        result, floor = Lanes(element_of(buffer), width), self._scopes[-1].floor
        return self._once(
            kernel.LoadOp, (buffer, *address), result.type, floor, tag=(width, self._epoch)
        )

    def store(self, value: SSAValue, buffer: SSAValue, address: Values) -> None:
        self.append(kernel.StoreOp.make((value, buffer, *address)))

    def transpose(self, corners: Values, side: int) -> None:
        """`corners` are a buffer, an offset and a stride, of the source and then of the target."""
        self.append(kernel.TransposeOp.make(corners, side=side))

    def prefetch(self, buffer: SSAValue, offset: SSAValue) -> None:
        self.append(kernel.PrefetchOp.make((buffer, offset)))

    def stream(self, value: SSAValue, buffer: SSAValue, offset: SSAValue) -> None:
        self.append(kernel.StreamOp.make((value, buffer, offset)))

    def misalignment(self, buffer: SSAValue) -> SSAValue:
        return self._index_op(kernel.MisalignmentOp, (buffer,))

    def fail_if(self, condition: SSAValue, message: str) -> None:
        scope = self._scopes[max(self._scopes[-1].floor, self._depth(condition))]
        if (key := (kernel.FailOp, condition, message)) not in scope.known:
            scope.known[key] = condition
            scope.block.add_op(kernel.FailOp.make((condition,), message=message))

    # Control flow

    def repeat(
        self,
        trips: Index,
        carried: Values,
        body: Callable[[Index, Values], Values],
        hint: str = "k",
        unroll: int = 1,
    ) -> Values:
        """A loop that hands values from each trip to the next."""
        if trips in (0, 1):
            return body(0, carried) if trips else carried
        block = Block(arg_types=[self.index_type, *(value.type for value in carried)])
        with self._inside(block, self._scopes[-1].floor):
            counter = self.bind(block.args[0], trips, hint)
            block.add_op(scf.YieldOp(*body(counter, block.args[1:])))
        return self._close_loop(block, trips, carried, hint, unroll)

    def loop(
        self, trips: Index, hint: str, outline: bool = False, unroll: int = 1
    ) -> Iterator[Index]:
        """For use in a `for` statement, whose body becomes the loop's."""
        if trips == 0 or (trips == 1 and not outline):
            yield from (0,) if trips else ()
            return
        block = Block(arg_types=[self.index_type])
        with self._inside(block, self._scopes[-1].floor):
            yield self.bind(block.args[0], trips, hint)
            block.add_op(scf.YieldOp())
        self._close_loop(block, trips, (), hint, unroll, outline)

    def _close_loop(
        self,
        block: Block,
        trips: Index,
        carried: Values,
        hint: str,
        unroll: int,
        outline: bool = False,
    ) -> Values:
        block.args[0].name_hint = hint
        loop = scf.ForOp(self.index(0), self.index(trips), self.index(1), carried, block)
        if unroll != 1:  # 0 keeps even a driver's compiler from unrolling it
            loop.attributes["unroll"] = Int(max(1, unroll))
        if outline:
            loop.attributes["outline"] = UnitAttr()
        return self.append(loop)

    def branch(
        self, condition: SSAValue, then: Callable[[], Values], otherwise: Callable[[], Values]
    ) -> Values:
        regions: list[Region] = []
        results: Values = ()
        for arm in (then, otherwise):
            block = Block()
            with self._inside(block, len(self._scopes)):
                block.add_op(scf.YieldOp(*(results := arm())))
            regions.append(Region(block))
        return self.append(scf.IfOp(condition, [x.type for x in results], regions[0], regions[1]))

    def choose(
        self, margin: Index, then: Callable[[], Values], otherwise: Callable[[], Values] = tuple
    ) -> Values:
        """`then` where `margin` is zero or more. It branches only if both can happen."""
        if nonnegative(margin):
            return then()
        if nonnegative(-1 - margin):
            return otherwise()
        return self.branch(self.holds(margin), then, otherwise)

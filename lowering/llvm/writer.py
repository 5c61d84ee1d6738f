"""Writes LLVM IR as text: functions, their control flow, and values with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from itertools import pairwise, zip_longest
from typing import TypeAlias

from fusec.dialects.scalar import UNSIGNED
from fusec.dtypes import DType, Number
from fusec.lowering.llvm import syntax
from fusec.lowering.llvm.chips import Chip
from fusec.lowering.llvm.foreign import Foreign

Operand: TypeAlias = "Value | Number"
Values: TypeAlias = "Sequence[Value]"

_SIGNED = frozenset(dtype for dtype in DType if dtype.is_signed)
_FLOATS = frozenset(dtype for dtype in DType if dtype.is_float)


@dataclass
class Module:
    chip: Chip
    shared: dict[str, str] = field(default_factory=dict[str, str])
    """The text of the private functions and tables that kernels use, by symbol."""
    foreigns: dict[Foreign, str] = field(default_factory=dict[Foreign, str])
    """The symbol for each of users' sources."""
    uses_extension: bool = False

    def table(self, name: str, data: bytes) -> str:
        """A pointer to constant bytes."""
        symbol = f"@fusec.{name}"
        if symbol not in self.shared:
            contents = f"[{len(data)} x i8] c{syntax.quote(data)}"
            self.shared[symbol] = f"{symbol} = private constant {contents}, align 8\n"
        return symbol


class Function:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.chip = module.chip
        self.stem = "v"
        """How the names of the next values start."""
        self._lines: list[str] = []
        self._slots: dict[str, str] = {}
        self._block = "%entry"
        self._count = 0

    def text(self, header: str) -> str:
        lines = [f"define {header} #0 {{", "entry:", *self._slots.values(), *self._lines, "}\n"]
        return "\n".join(lines)

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def assign(self, instruction: str) -> str:
        """Write an instruction that has a result, and return the result's name."""
        name = self._fresh(self.stem)
        self._lines.append(f"  {name} = {instruction}")
        return name

    def compute(self, instruction: str, dtype: DType, width: int = 1) -> Value:
        return Value(self, self.assign(instruction), dtype, width)

    def constant(self, number: Number, dtype: DType, width: int = 1) -> Value:
        return Value(self, syntax.number_text(number, dtype, width), dtype, width, number)

    def stack_slot(self, name: str) -> str:
        """A pointer to room for any scalar."""
        self._slots[name] = f"  %{name} = alloca i64"
        return f"%{name}"

    def interleave(
        self, formula: Callable[[Values], Value], cases: Sequence[Values]
    ) -> list[Value]:
        """Applies a formula to several sets of operands, taking an instruction of each in turn.

        A long formula is a chain of latencies, and a core looks too few instructions ahead to
        overlap whole chains by itself.
        """
        block, marks = self._block, [len(self._lines)]
        results: list[Value] = []
        for operands in cases:
            results.append(formula(operands))
            marks.append(len(self._lines))
        if self._block == block:
            chains = [self._lines[start:stop] for start, stop in pairwise(marks)]
            self._lines[marks[0] :] = [line for row in zip_longest(*chains) for line in row if line]
        return results

    def branch(
        self,
        condition: Value,
        then: Callable[[], Values],
        otherwise: Callable[[], Values] = tuple,
        *,
        rarely: bool = False,
    ) -> list[Value]:
        """The values of `then` or of `otherwise`, of which only one runs."""
        first, second, end = self._fresh("then"), self._fresh("else"), self._fresh("endif")
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rarely else ""
        self.do(f"br {condition}, label {first}, label {second}{weights}")
        results: list[Values] = []
        exits: list[str] = []
        for label, arm in (first, then), (second, otherwise):
            self._start(label)
            results.append(arm())
            exits.append(self._block)
            self.do(f"br label {end}")
        self._start(end)
        return [pair[0].derive(_phi(pair, exits)) for pair in zip(*results, strict=True)]

    def repeat(
        self, initial: Values, step: Callable[..., tuple[Values, Value]], counter: str = "carry"
    ) -> Values:
        """A do-while loop. `step` takes the state, and gives the next one and whether to go on.

        `counter` names the first value of the state.
        """
        entry, head, end = self._block, self._fresh("loop"), self._fresh("endloop")
        self.do(f"br label {head}")
        self._start(head)
        position = len(self._lines)
        state = [
            Value(self, self._fresh("carry" if number else counter), each.dtype, each.width)
            for number, each in enumerate(initial)
        ]
        following, again = step(*state)
        self._lines[position:position] = [
            f"  {value.name} = {_phi(pair, (entry, self._block))}"
            for value, *pair in zip(state, initial, following, strict=True)
        ]
        self.do(f"br {again}, label {head}, label {end}")
        self._start(end)
        return following

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"%{stem}.{self._count}"

    def _start(self, label: str) -> None:
        self._block = label
        self._lines.append(f"{label[1:]}:")


def _phi(values: Values, blocks: Sequence[str]) -> str:
    edges = (f"[ {value.name}, {block} ]" for value, block in zip(values, blocks, strict=True))
    return f"phi {values[0].type} {', '.join(edges)}"


def _binary(
    floating: str, signed: str, unsigned: str | None = None, *, swap: bool = False
) -> Callable[[Value, Operand], Value]:
    def operator(self: Value, other: Operand) -> Value:
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        return self.derive(f"{self.pick(floating, signed, unsigned or signed)} {a}, {b.name}")

    return operator


def _comparison(floating: str, signed: str, unsigned: str) -> Callable[[Value, Operand], Value]:
    def operator(self: Value, other: Operand) -> Value:
        opcode = self.pick(f"fcmp {floating}", f"icmp {signed}", f"icmp {unsigned}")
        return self.derive(f"{opcode} {self}, {self.like(other).name}", DType.BOOL)

    return operator


@dataclass(slots=True, eq=False)
class Value:
    """A scalar or a vector. Each operator writes the one instruction that its type calls for."""

    function: Function
    name: str
    dtype: DType
    width: int = 1
    number: Number | None = None
    """What every lane holds, if that is known."""

    def __str__(self) -> str:
        return f"{syntax.type_text(self.dtype, self.width)} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a value is known only when the kernel runs")

    @property
    def type(self) -> str:
        return syntax.type_text(self.dtype, self.width)

    @property
    def chip(self) -> Chip:
        return self.function.chip

    def pick(self, floating: str, signed: str, unsigned: str) -> str:
        return floating if self.dtype in _FLOATS else signed if self.dtype in _SIGNED else unsigned

    def like(self, operand: Operand) -> Value:
        """A number as a constant of this value's type."""
        if isinstance(operand, Value):
            return operand
        return self.function.constant(operand, self.dtype, self.width)

    def derive(self, instruction: str, dtype: DType | None = None) -> Value:
        """The result of an instruction, with as many lanes as this value."""
        return self.function.compute(instruction, dtype or self.dtype, self.width)

    def intrinsic(self, name: str, *others: Operand) -> Value:
        arguments = _joined([self, *map(self.like, others)])
        return self.derive(f"call {self.type} @llvm.{name}({arguments})")

    def convert(self, opcode: str, dtype: DType) -> Value:
        type = syntax.type_text(dtype, self.width)
        if type == self.type:
            return Value(self.function, self.name, dtype, self.width)
        return self.derive(f"{opcode} {self} to {type}", dtype)

    def view(self, dtype: DType) -> Value:
        """The same bits as another type."""
        return self.convert("bitcast", dtype)

    def bits(self) -> Value:
        return self.view(UNSIGNED[self.dtype.bytes])

    __add__ = __radd__ = _binary("fadd", "add")
    __sub__ = _binary("fsub", "sub")
    __rsub__ = _binary("fsub", "sub", swap=True)
    __mul__ = __rmul__ = _binary("fmul", "mul")
    # As in C, integers are divided toward zero, and may trap.
    __truediv__ = _binary("fdiv", "sdiv", "udiv")
    __rtruediv__ = _binary("fdiv", "sdiv", "udiv", swap=True)
    __and__ = _binary("and", "and")
    __or__ = _binary("or", "or")
    __xor__ = _binary("xor", "xor")
    __lshift__ = _binary("shl", "shl")
    __rshift__ = _binary("lshr", "ashr", "lshr")
    __lt__ = _comparison("olt", "slt", "ult")
    __le__ = _comparison("ole", "sle", "ule")
    __gt__ = _comparison("ogt", "sgt", "ugt")
    __ge__ = _comparison("oge", "sge", "uge")
    eq = _comparison("oeq", "eq", "eq")
    ne = _comparison("une", "ne", "ne")

    def __neg__(self) -> Value:
        return self.derive(f"fneg {self}") if self.dtype in _FLOATS else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.dtype in _FLOATS:
            return self.intrinsic("fabs")
        return self.intrinsic("smax", -self) if self.dtype in _SIGNED else self


def _joined(values: Iterable[Value]) -> str:
    return ", ".join(map(str, values))


def outlined(body: Callable[..., Value]) -> Callable[..., Value]:
    """Compile a long formula once for each type, and call it. It returns its operands' type."""

    @wraps(body)
    def call(*operands: Value) -> Value:
        first = operands[0]
        module = first.function.module
        symbol = f"@fusec.{body.__name__.strip('_')}.{first.width}x{first.dtype}"
        if symbol not in module.shared:
            callee = Function(module)
            parameters = [
                Value(callee, f"%{name}", each.dtype, each.width)
                for name, each in zip("abc", operands, strict=False)
            ]
            callee.do(f"ret {body(*parameters)}")
            header = f"internal {first.type} {symbol}({_joined(parameters)})"
            module.shared[symbol] = callee.text(header)
        return first.derive(f"call {first.type} {symbol}({_joined(operands)})")

    return call

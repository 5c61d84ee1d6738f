"""Transposes a square of memory in registers."""

from fusec.dtypes import DType
from fusec.lowering.llvm.memory import Pointer, scaled
from fusec.lowering.llvm.primitives import shuffle
from fusec.lowering.llvm.writer import Function, Module, Value

_PARAMETERS = "ptr %source, i64 %source.stride, ptr %target, i64 %target.stride"


def transposer(module: Module, dtype: DType, side: int) -> str:
    """The symbol of a function that takes two corners, each with the stride of its rows."""
    symbol = f"@fusec.transpose.{side}x{dtype}"
    if symbol not in module.shared:
        function = Function(module)

        def rows_of(name: str) -> list[Pointer]:
            stride = Value(function, f"%{name}.stride", DType.I64)
            return [Pointer(function, f"%{name}", dtype) + scaled(stride, n) for n in range(side)]

        rows = _transposed([row.read(side) for row in rows_of("source")])
        for pointer, row in zip(rows_of("target"), rows, strict=True):
            pointer.write(row)
        function.do("ret void")
        module.shared[symbol] = function.text(f"internal void {symbol}({_PARAMETERS})")
    return symbol


def _transposed(rows: list[Value]) -> list[Value]:
    """Each round exchanges one bit of the row's number with that bit of the lane's."""
    side = len(rows)
    for bit in (1 << n for n in reversed(range(side.bit_length() - 1))):
        low = [side + lane - bit if lane & bit else lane for lane in range(side)]
        high = [each + bit for each in low]
        rows = [
            shuffle(rows[n & ~bit], high if n & bit else low, rows[n | bit]) for n in range(side)
        ]
    return rows

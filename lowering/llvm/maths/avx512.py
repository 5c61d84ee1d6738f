"""Two instructions of AVX-512 that shorten formulas in f32.

Vectors are padded or cut to whole registers, so every count of lanes gives the same bits.
"""

from collections.abc import Callable, Sequence

from fusec.dtypes import DType
from fusec.lowering.llvm import syntax
from fusec.lowering.llvm.primitives import shuffle, splat
from fusec.lowering.llvm.writer import Value

LANES = 16
_CURRENT_ROUNDING = 4


def serves(x: Value) -> bool:
    return x.dtype is DType.F32 and "avx512f" in x.chip.features and x.chip.target.vector_bytes > 0


def times_power_of_two(x: Value, power: Value, live: Value) -> Value:
    """x 2^power, rounded once. Lanes that are not `live` are zero, and are not computed."""

    def scale(x: Value, power: Value, live: Value) -> Value:
        mask = x.function.assign(f"bitcast {live} to i16")
        operands = f"{x}, {power}, {x.like(0)}, i16 {mask}, i32 {_CURRENT_ROUNDING}"
        return x.derive(f"call {x.type} @llvm.x86.avx512.mask.scalef.ps.512({operands})")

    return _by_registers(scale, x, power, live)


def look_up(table: Sequence[float], key: Value) -> Value:
    """The entry that the low four bits of each lane name."""
    entries = ", ".join(f"float {syntax.number_text(each, DType.F32)}" for each in table)

    def permute(key: Value) -> Value:
        operands = f"{key.type} <{entries}>, {key.bits()}"
        return key.derive(f"call {key.type} @llvm.x86.avx512.permvar.sf.512({operands})")

    return _by_registers(permute, key)


def _by_registers(instruction: Callable[..., Value], *operands: Value) -> Value:
    width = operands[0].width
    if width > LANES:
        low, high = (
            _by_registers(instruction, *(shuffle(each, half) for each in operands))
            for half in (range(width // 2), range(width // 2, width))
        )
        return shuffle(low, range(width), high)
    repeated = [lane % width for lane in range(LANES)]
    padded = (splat(x, LANES) if width == 1 else shuffle(x, repeated) for x in operands)
    return shuffle(instruction(*padded), range(width))

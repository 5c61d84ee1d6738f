"""The bits of `@cpu_features` that each instruction set needs, by LLVM's names."""

from fusec.errors import FusecError
from fusec.runtime.cpu import jit
from fusec.runtime.plan import NativeCode

_LEAF_1, _LEAF_7, _EXTENDED, _XCR0, _LEAF_7_ECX, _LEAF_7_1 = (1 << 32 * word for word in range(6))
# The system must also save the wider registers when it switches threads.
_YMM, _ZMM = _XCR0 * 0x06, _XCR0 * 0xE6

FEATURES: dict[str, dict[str, int]] = {
    "aarch64": {"dotprod": 1 << 20},
    "x86_64": {
        "sse3": _LEAF_1 << 0,
        "ssse3": _LEAF_1 << 9,
        "fma": _LEAF_1 << 12 | _YMM,
        "sse4.1": _LEAF_1 << 19,
        "sse4.2": _LEAF_1 << 20,
        "movbe": _LEAF_1 << 22,
        "popcnt": _LEAF_1 << 23,
        "avx": _LEAF_1 << 28 | _YMM,
        "f16c": _LEAF_1 << 29 | _YMM,
        "bmi": _LEAF_7 << 3,
        "avx2": _LEAF_7 << 5 | _YMM,
        "bmi2": _LEAF_7 << 8,
        "avx512f": _LEAF_7 << 16 | _ZMM,
        "avx512dq": _LEAF_7 << 17 | _ZMM,
        "avx512cd": _LEAF_7 << 28 | _ZMM,
        "avx512bw": _LEAF_7 << 30 | _ZMM,
        "avx512vl": _LEAF_7 << 31 | _ZMM,
        "lzcnt": _EXTENDED << 5,
        "avx512vnni": _LEAF_7_ECX << 11 | _ZMM,
        "avxvnni": _LEAF_7_1 << 4 | _YMM,
    },
}


def needed_bits(code: NativeCode) -> dict[str, int]:
    architecture, _ = jit.system_of(code.triple)
    if (known := FEATURES.get(architecture)) is None:
        raise FusecError(f"cannot export code for {code.triple}, only for {', '.join(FEATURES)}")
    if unknown := [name for name in code.features if name not in known]:
        raise FusecError(f"cannot export code that needs {unknown[0]}: a library cannot detect it")
    return {name: known[name] for name in code.features}

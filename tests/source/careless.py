"""PoCL made as careless with floats as the specifications of shader languages allow.

Its compiler reassociates and its arithmetic flushes subnormal numbers. Its `fma` rounds twice, and
its `/` and `sqrt` are off by up to 2 ULP.
"""

import math
from contextlib import contextmanager
from types import MappingProxyType

import pytest

from fusec.backends import gpu
from fusec.dtypes import DType
from fusec.lowering.source import OpenCL
from fusec.lowering.source.code import Code, call, infix
from fusec.lowering.source.values import Value
from fusec.runtime.gpu import opencl

WORDS = {DType.F32: DType.U32, DType.F64: DType.U64}

FUNCTIONS = """
#define FUNCTION static inline __attribute__((overloadable)) {real}
FUNCTION off({real} x) {{
    const {word} bits = as_{word}(x), error = (uint)bits * 2654435761u >> 16;
    return isnormal(x) ? as_{real}(bits + error % 5 - 2) : x;
}}
FUNCTION split_fma({real} a, {real} b, {real} c) {{ return a * b + c; }}
FUNCTION rough_sqrt({real} x) {{ return off(sqrt(x)); }}
#undef FUNCTION
"""


class Careless(OpenCL):
    has_maths = is_strict = False
    functions = MappingProxyType({"fma": "split_fma", "sqrt": "rough_sqrt"})

    def real(self, digits, dtype):
        literal = super().real(digits, dtype)
        return literal if 0 < float(digits) < math.inf else self.opaque(literal, dtype)

    def opaque(self, value, dtype):
        hidden_zero = Code("(uint)get_group_id(1)")
        word = infix(self.reinterpret(value, dtype, WORDS[dtype]), "+", hidden_zero)
        return self.reinterpret(word, WORDS[dtype], dtype)

    def preamble(self, uses_f64):
        types = [("float", "uint"), ("double", "ulong")][: 1 + uses_f64]
        functions = (FUNCTIONS.format(real=real, word=word) for real, word in types)
        loose = "#pragma clang fp reassociate(on)\n"
        return "".join([super().preamble(uses_f64), loose, *functions])


@contextmanager
def careless_opencl():
    """Within it, the target `opencl` prints and builds so."""
    divide, options = Value.__truediv__, opencl.build_options

    def rough_divide(a, b):
        quotient = divide(a, b)
        return quotient.derive(call("off", quotient.code)) if a.type.is_float else quotient

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu, "syntax_for", lambda _: Careless())
        patch.setattr(Value, "__truediv__", rough_divide)
        patch.setattr(opencl, "build_options", lambda *x: f"{options(*x)} -cl-denorms-are-zero")
        yield

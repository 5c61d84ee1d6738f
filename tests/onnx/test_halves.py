"""Formulas on half types round once, and all readers of a value see the same one."""

import numpy as np
import pytest

from tests.onnx.text_models import Compiled, model

SOFTMAX = "top = ReduceMax(a) d = Sub(a, top) e = Exp(d) s = ReduceSum(e) p = Div(e, s)"
LOCAL = f'<domain: "local", opset_import: ["" : 20]> Soft (a) => (p) {{ {SOFTMAX} }}'
BRANCH = f"b () => (float16[2] p) {{ {SOFTMAX} }}"


@pytest.mark.parametrize(
    "squares",
    [
        "s = Pow(x, two) t = ReduceSum(s)",
        "t = ReduceSumSquare(x)",
        "s = Mul(x, x) u = ReduceSum(s) t = Max(u, tiny)",
    ],
)
def test_the_squares_of_a_norm_do_not_overflow(squares):
    text = f"g (float16[4] x) => (float16[4] y) {{ {squares} r = Sqrt(t) y = Div(x, r) }}"
    x = np.array([300, 1, 1, 1])
    Compiled(model(text, two=2.0, tiny=np.float16(1e-4))).check([x], [x / np.linalg.norm(x)])


@pytest.mark.parametrize(
    "body",
    [
        "a = Add(x, mask) y = local.Soft(a)",
        f"a = Add(x, mask) y = If(yes) <then_branch = {BRANCH}, else_branch = {BRANCH}>",
        f"sum = Add(x, mask) a = Dropout(sum) {SOFTMAX} y = Identity(p)",
        f"sum = Add(x, mask) a = Identity(sum) {SOFTMAX} y = Identity(p)",
    ],
    ids=["function", "branch", "dropout", "identity"],
)
def test_a_value_with_two_readers_is_rounded_for_both(body):
    text = f"g (float16[2] x) => (float16[2] y) {{ {body} }} {LOCAL}"
    Compiled(model(text, mask=np.float16(-65504), yes=True)).check([[14, 1]], [[0.5, 0.5]])

"""What exporters spell out fuses as well as the same thing in `.fg`, and gives its values."""

from dataclasses import dataclass
from itertools import dropwhile

import numpy as np
import pytest

import fusec
from fusec.comparing import compare, tolerance_for
from fusec.dtypes import DType
from tests.onnx.text_models import assert_matches, model, normal

pytestmark = pytest.mark.sampled(every=7)

ROWS, HEADS = "[batch, seq, 64]", "[batch, 6, seq, 16]"
WEIGHTS = {"w": normal(64, 64) / 8, "gain": normal(64), "shift": normal(64, seed=1)}
NUMBERS = {
    "zero": 0.0,
    "half": 0.5,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "eps": 1e-5,
    "low": -np.inf,
    "root2": 2**0.5,
    "cubic": 0.044715,
    "slope": (2 / np.pi) ** 0.5,
}
SIZES = {"i0": [0], "i1": [1], "i2": [2], "i3": [3], "i8": [8], "i16": [16], "i6": [6]}
SDPA = """
    turned = Transpose<perm = [0, 1, 3, 2]>({k})
    queries = Mul(q, half)
    keys = Mul(turned, half)
    scores = MatMul(queries, keys)
    bias = Where(keep, zero, low)
    masked = Add(scores, bias)
    weights = Softmax(masked)
    spoilt = IsNaN(weights)
    safe = Where(spoilt, zero, weights)
    y = MatMul(safe, {v})
"""
REPEAT = """
    {0}5 = Unsqueeze({0}, i2)
    {0}_wide = Expand({0}5, by_three)
    {0}_all = Reshape({0}_wide, heads)
"""
GROUPS = """
    heads = Shape(q)
    by_three = Concat<axis = 0>(i3, i1, i1)
"""
REPEATED = "reshape(broadcast_to({0}[:, :, None], [batch, 2, 3, seq, 16]), q.shape)"
MASK = {"keep": "[batch, 1, seq, seq]"}


@dataclass(frozen=True)
class Spelling:
    inputs: dict[str, str]
    onnx: str
    fg: str
    opset: int = 17


SPELLINGS = {
    "layer_norm": Spelling(
        {"x": ROWS},
        """mean = ReduceMean<axes = [-1]>(x)
        centred = Sub(x, mean)
        squares = Pow(centred, two)
        variance = ReduceMean<axes = [-1]>(squares)
        padded = Add(variance, eps)
        spread = Sqrt(padded)
        unit = Div(centred, spread)
        scaled = Mul(unit, gain)
        y = Add(scaled, shift)""",
        'layer_norm(x, weight("gain"), weight("shift"))',
    ),
    "rms_norm_after_a_residual": Spelling(
        {"x": ROWS},
        """update = MatMul(x, w)
        sum = Add(x, update)
        squares = Pow(sum, two)
        mean = ReduceMean<axes = [-1]>(squares)
        padded = Add(mean, eps)
        root = Sqrt(padded)
        inverse = Div(one, root)
        unit = Mul(sum, inverse)
        y = Mul(gain, unit)""",
        'rms_norm(x + x @ weight("w"), weight("gain"), 1e-5)',
    ),
    "gelu": Spelling(
        {"x": ROWS},
        """h = MatMul(x, w)
        scaled = Div(h, root2)
        step = Erf(scaled)
        gate = Add(step, one)
        twice = Mul(h, gate)
        y = Mul(twice, half)""",
        'gelu(x @ weight("w"))',
    ),
    "gelu_by_tanh": Spelling(
        {"x": ROWS},
        """h = MatMul(x, w)
        halved = Mul(h, half)
        cube = Pow(h, three)
        bend = Mul(cube, cubic)
        bent = Add(h, bend)
        angle = Mul(bent, slope)
        step = Tanh(angle)
        gate = Add(step, one)
        y = Mul(halved, gate)""",
        'gelu(x @ weight("w"), "tanh")',
    ),
    "rotary": Spelling(
        {"x": HEADS, "c": "[seq, 16]", "s": "[seq, 16]"},
        """first = Slice(x, i0, i8, i3)
        second = Slice(x, i8, i16, i3)
        negated = Neg(second)
        turned = Concat<axis = -1>(negated, first)
        along = Mul(x, c)
        across = Mul(turned, s)
        y = Add(along, across)""",
        "x * c + concat([-x[..., 8:], x[..., :8]], -1) * s",
    ),
    "attention": Spelling(
        {"q": HEADS, "k": HEADS, "v": HEADS, **MASK},
        SDPA.format(k="k", v="v"),
        "attention(q, k, v, mask=keep)",
    ),
    "grouped_attention": Spelling(
        {"q": HEADS, "k": "[batch, 2, seq, 16]", "v": "[batch, 2, seq, 16]", **MASK},
        GROUPS + REPEAT.format("k") + REPEAT.format("v") + SDPA.format(k="k_all", v="v_all"),
        f"attention(q, {REPEATED.format('k')}, {REPEATED.format('v')}, mask=keep)",
    ),
    "attention_operator": Spelling(
        {"q": HEADS, "k": "[batch, 2, seq, 16]", "v": "[batch, 2, seq, 16]"},
        "y = Attention<is_causal = 1>(q, k, v)",
        f"attention(q, {REPEATED.format('k')}, {REPEATED.format('v')}, causal=true)",
        opset=23,
    ),
}


def both(spelling, onnx_type="float", fg_type="f32", **options):
    dtype = np.float16 if fg_type == "f16" else np.float32
    weights = {name: np.asarray(x, dtype) for name, x in (WEIGHTS | NUMBERS).items()}
    shapes = spelling.inputs.items()
    theirs = (f"{'bool' if name in MASK else onnx_type}{shape} {name}" for name, shape in shapes)
    ours = (f"{name}: {'bool' if name in MASK else fg_type}{shape}" for name, shape in shapes)
    text = f"g ({', '.join(theirs)}) => ({onnx_type}[] y) {{ {spelling.onnx} }}"
    source = fusec.parse(f"graph g({', '.join(ours)}) {{ return {spelling.fg} }}")
    return (
        fusec.compile(model(text, spelling.opset, **weights, **SIZES), **options),
        fusec.compile(source, weights=weights, **options),
    )


@pytest.mark.sampled(every=9)
@pytest.mark.parametrize("target", [{}, {"target": "opencl", "arch": "sm_90"}], ids=["cpu", "gpu"])
@pytest.mark.parametrize("types", [("float", "f32"), ("float16", "f16")], ids=lambda pair: pair[1])
@pytest.mark.parametrize("name", SPELLINGS)
def test_it_needs_no_more_kernels(name, types, target):
    imported, written = both(SPELLINGS[name], *types, **target)
    patterns = [kernel.pattern for kernel in imported.kernels]
    if name == "attention_operator":  # Its definition first finds the rows that are all masked.
        patterns = list(dropwhile("reduction".__eq__, patterns))
    assert patterns == [kernel.pattern for kernel in written.kernels]


def inputs_for(executable):
    sizes = {"batch": 2, "seq": 70}
    inputs = {
        each.name: normal(*(sizes.get(n, n) for n in each.shape), seed=seed)
        for seed, each in enumerate(executable.inputs)
    }
    if "keep" in inputs:
        inputs["keep"] = inputs["keep"] > 0
        inputs["keep"][:, :, 3] = False  # This query sees no key.
    return inputs


@pytest.mark.sampled(every=8)
@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("name", SPELLINGS)
def test_it_gives_the_same_values(name, target):
    imported, written = both(SPELLINGS[name], target=target)
    inputs = inputs_for(written)
    assert_matches(imported(**inputs), written(**inputs), rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_lower_precision_keeps_its_kernels_and_its_values(name):
    lowered, plain = (both(SPELLINGS[name], target="opencl", precision=x)[0] for x in ("f16", None))
    assert [each.pattern for each in lowered.kernels] == [each.pattern for each in plain.kernels]
    inputs = inputs_for(plain)
    assert compare(lowered(**inputs), plain(**inputs), tolerance_for([DType.F16])).matches

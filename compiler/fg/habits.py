"""What someone used to Python, NumPy or PyTorch types, and what `.fg` has for it.

These only add advice to a message. No program's meaning depends on them.
"""

import re
from collections.abc import Container

from fusec.compiler.fg.diagnostics import Place

_INSTEAD = {
    "concat(parts, axis)": "cat concatenate hstack vstack",
    "cast(x, dtype)": "astype to type float half double long bool",
    "reshape(x, shape)": "view",
    "transpose(x, axes)": "permute",
    "expand_dims(x, axis)": "unsqueeze",
    "broadcast_to(x, shape)": "expand",
    "split(x, n, axis)": "chunk",
    "repeat(x, repeats, axis)": "repeat_interleave interpolate upsample",
    "take_along_axis(x, indices, axis)": "gather",
    "where(mask, value, x)": "masked_fill",
    "full(x.shape, value, x.dtype)": "full_like",
    "attention(q, k, v)": "scaled_dot_product_attention",
    "table[ids]": "embedding index_select",
    "x[..., ::-1]": "flip reversed",
    "x.shape[axis]": "size",
    "x ** y": "pow power",
    "x @ w.T + bias": "linear",
    "a @ b": "dot mm bmm",
    "cast(ids[..., None] == arange(n), dtype)": "one_hot",
    "cast(arange(n)[:, None] == arange(n), dtype)": "eye",
    "start + arange(n, dtype=f32) * step": "linspace",
}
_BY_NAME = {name: spelling for spelling, names in _INSTEAD.items() for name in names.split()}

_MODULES = "np", "numpy", "torch", "math"

_METHODS = {
    "transpose": "swapaxes(x, axis1, axis2) or transpose(x, axes)",
    "repeat": "tile(x, reps) for PyTorch's, or repeat(x, repeats, axis) for NumPy's",
    "split": "split(x, n, axis), where n counts the parts",
}
"""PyTorch's methods that mean something else than the function of their name."""

_PARAMETERS = {
    "dim": "axis",
    "dims": "axis",
    "min": "lo",
    "max": "hi",
    "kernel_size": "size",
    "attn_mask": "mask",
    "weight": "scale",
}

_OF_TWO = {"max": "maximum", "min": "minimum"}

_CONTINUATION = "an expression that spans lines stands in ( )"
_SYNTAX = [
    (r"", r"def\b", "write fn NAME(PARAMETERS) { ... }"),
    (r"^\s*", r"\w+\s*=", "outside a fn or graph, write const NAME = ..."),
    (r"^import\s+", r"\w", "the built-in functions need no import"),
    (r"^", r"\S+\.(fg|onnx)$", "this is a path, and not the text of a program"),
    (r"\b(for|if|else|fn|graph)\b.*", r":\s*(#|$)", "a block stands in { }"),
    (r"\)\s*", r"->", "the types of results are inferred"),
    (r"^\s*(fn\b.*|\w+\s*)", r":", "only a graph's inputs declare types"),
    (r"\w:\s*\w+\s*", r"[(),]", "a type has a shape, as in f32[batch, 4], or f32[] for a scalar"),
    (r"\w:\s*\w+\[[^]]*", r"\?|\.\.\.", "give each axis a number or a name"),
    (r"\belif\s*", r"", "write else if"),
    (r"\b(while|break|continue)\s*", r"", "the only loop is for, which runs to its end"),
    (r"", r"is\b", "write == or !="),
    (r"^\s*\w+", r"\.(append|extend)\b", "write items += [item]"),
    (r"^\s*\w+", r"\[", "a tensor never changes, so make another with where, concat or scatter"),
    (r"^\s*print", r"\(", 'to see a value or a shape, write assert false, "{x}"'),
    (r"^\s*\w+", r"[(.]", "a result must be assigned or returned"),
    (r"^\s*", r'//|/\*|"""', "a comment starts with #"),
    (r"[&|]", r"[&|]", "write & or |"),
    (r"", r"!", "write ~"),
    (r"[\[(,]\s*", r"\*\w", "join lists with +"),
    (r"[-+*/@&|]\s*", r"#|$", _CONTINUATION),
    (r"^\s*", r"[-+*/@&|.]", _CONTINUATION),
    (r"", r"\\\s*$", _CONTINUATION),
]
"""What a line has before a syntax error and from there on, and the advice. The first row wins."""


def for_syntax(place: Place) -> str:
    line, at = place.file.lines[place.line - 1], place.column - 1
    # The length of a line is the user's to choose, and a search is quadratic in it.
    before, after = line[max(0, at - 200) : at], line[at : at + 200]
    for left, right, advice in _SYNTAX:
        if re.search(f"(?:{left})$", before) and re.match(right, after):
            return f"; {advice}"
    return ""


def for_name(name: str, *, is_called: bool) -> str:
    if name in _MODULES:
        return "; there are no modules, so write pi or f32 alone"
    return f"; write {_BY_NAME[name]}" if is_called and name in _BY_NAME else ""


def for_method(name: str, *, is_function: bool) -> str:
    if name in _METHODS:
        return f"; write {_METHODS[name]}"
    return f"; write {name}(x, ...)" if is_function else for_name(name, is_called=True)


def for_parameter(name: str, known: Container[str]) -> str:
    return f"; write {_PARAMETERS[name]}=" if _PARAMETERS.get(name, "") in known else ""


def for_arguments(function: str) -> str:
    return f"; for two operands, write {_OF_TWO[function]}(a, b)" if function in _OF_TWO else ""

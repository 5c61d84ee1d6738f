"""Small random changes to `.fg` text. Most keep its syntax, so that they reach the compiler."""

import re

from fusec.compiler.fg.builtins import builtin_scope
from fusec.compiler.fg.loader import standard_library
from fusec.compiler.fg.objects import Native
from fusec.dtypes import DType

NUMBER = r"(?<![\w.])\d+(\.\d+)?(e-?\d+)?"
RESERVED = "|".join(["return|assert|for|in|if|else|const|fn|graph|true|false", *DType])
VARIABLE = rf"(?<![\w.\"])(?!({RESERVED})\b)[a-z_]\w*\b(?![(:\"]| ?=[^=]|.*(\) \{{$| = | in ))"
"""Where it is read, and not declared or assigned."""
TOKEN = r"\w+|\*\*|//|\.\.\.?|[<>=!]=|\S"

EDGES = """0 1 -1 2 3 7 17 64 255 256 1000 65536 1000003 2147483647 2147483648 4294967297
    9223372036854775807 -9223372036854775808 18446744073709551616 0.0 -0.0 0.5 1e-45 1e38 1e308
    inf -inf nan true None"""
FUNCTIONS = [
    *(name for name, value in builtin_scope(None).names.items() if isinstance(value, Native)),
    *(each.name for each in standard_library().declarations),
]
KINDS = [
    " ".join(DType),
    "+ - * / // % ** @",
    "== != < <= > >=",
    "& | ^",
    "true false",
    "abs sign square floor ceil round exp log sqrt rsqrt sin tanh erf relu gelu softmax sort tril",
    "sum prod mean var std max min argmax argmin any all logsumexp cumsum cumprod",
    "maximum minimum matmul",
    "concat stack",
    "take take_along_axis",
    "conv conv_transpose",
    "max_pool avg_pool",
]
"""Tokens that can often stand for one another."""
WRAPPERS = """$.T $[::-1] $[...,::-1] $[1:] $[...,:-1] $[::2] $[:0] $[:1] $[None] $[0] $[...,-1]
    (-$) ($*$) ($+1) ($-1) ($*2) ($//2) ($>0) ($@$.mT) [$] $.shape len($) flatten($) pad($,1)
    concat([$,$]) concat([$,$],-1) stack([$,$]) sum($,0,true) max($,-1,true) cumsum($,-1) sort($)
    softmax($) layer_norm($) cast($,f16) cast($,i32) zeros_like($) where($>0,$,0) $[argmax($,0)]"""


def _replace(rng, text, pattern, change):
    """One match of the pattern, if there is any."""
    if not (matches := list(re.finditer(pattern, text, re.MULTILINE))):
        return text
    match = rng.choice(matches)
    return text[: match.start()] + change(match[0]) + text[match.end() :]


def _any(rng, text, pattern):
    return rng.choice([match[0] for match in re.finditer(pattern, text, re.MULTILINE)] or [""])


def _other_number(rng, old):
    near = [str(int(old) + step) for step in (-1, 1, int(old))] if old.isdigit() else [f"-{old}"]
    return rng.choice(rng.choice([near, EDGES.split()]))


def number(rng, text):
    return _replace(rng, text, NUMBER, lambda old: _other_number(rng, old))


def number_everywhere(rng, text):
    """So that extents which must agree still do. One may become a named dimension."""
    old = _any(rng, text, NUMBER)
    new = "extent" if rng.random() < 0.2 else _other_number(rng, old)
    return re.sub(NUMBER, lambda match: new if match[0] == old else match[0], text)


def variable(rng, text):
    return _replace(rng, text, VARIABLE, lambda _: _any(rng, text, VARIABLE))


def wrapped_variable(rng, text):
    return _replace(rng, text, VARIABLE, lambda old: rng.choice(WRAPPERS.split()).replace("$", old))


def function(rng, text):
    return _replace(rng, text, r"(?<!graph )\b\w+(?=\()", lambda _: rng.choice(FUNCTIONS))


def token_of_a_kind(rng, text):
    present = set(re.findall(TOKEN, text))
    kind = rng.choice([each for each in KINDS if present & set(each.split())] or KINDS).split()
    old, new = rng.choice(sorted(present & set(kind)) or kind), rng.choice(kind)
    pattern = rf"\b{old}\b" if old.isidentifier() else rf"(?<= ){re.escape(old)}(?= )"
    if rng.random() < 0.5:
        return re.sub(pattern, new, text)
    return _replace(rng, text, pattern, lambda _: new)


def token(rng, text):
    other = _any(rng, text, TOKEN)
    return _replace(rng, text, TOKEN, lambda old: rng.choice(["", other, f"{old} {other}"]))


def line(rng, text):
    def change(old):
        loop = f"for _ in 0..{rng.choice([0, 2, 5, 10**9])} {{\n{old}\n}}"
        return rng.choice(["", f"{old}\n{old}", f"{_any(rng, text, '^.+$')}\n{old}", loop])

    return _replace(rng, text, r"^ +\S.*$", change)


def byte(rng, text):
    """A byte that is not UTF-8 becomes a lone surrogate, as in a name from the command line."""
    data = bytearray(text.encode(errors="surrogateescape"))
    start = rng.randrange(len(data) + 1)
    data[start : start + rng.choice([0, 1, 1, 4])] = rng.randbytes(rng.choice([0, 1, 1]))
    return data.decode(errors="surrogateescape")


WEIGHTED = {
    number: 3,
    number_everywhere: 4,
    variable: 2,
    wrapped_variable: 6,
    function: 1,
    token_of_a_kind: 5,
    token: 0.5,
    line: 1,
    byte: 0.5,
}


def mutated(rng, text):
    mutant = text = re.sub(r"#.*\n", "\n", text)
    while mutant == text:
        for each in rng.choices(
            list(WEIGHTED), list(WEIGHTED.values()), k=rng.choice([1, 1, 1, 2, 3])
        ):
            mutant = each(rng, mutant)
    return mutant

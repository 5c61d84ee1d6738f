"""Matrix products and einsum."""

import re
from collections.abc import Sequence
from string import ascii_letters

from fusec.compiler.builder import reductions, views
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.builder.elementwise import as_tensor, common_type
from fusec.dialects import graph
from fusec.dialects.index import Index

_BATCH_LABELS = "abcdefghijlopqrs"
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


def in_one_type(operands: Sequence[Value]) -> list[Value]:
    """The operands of a sum of products."""
    dtype = common_type(operands) or operands[0].dtype
    typed = [as_tensor(each.builder, each, dtype) for each in operands]
    reductions.check_reducer("sum", typed[0])
    return typed


def matmul(a: Value, b: Value) -> Value:
    problem = f"cannot multiply {a} by {b}"
    ensure(a.rank and b.rank, f"{problem}: use * for a scalar")
    rows, columns = "m" * (a.rank > 1), "n" * (b.rank > 1)
    inner = a.shape[-1], b.shape[-1 - len(columns)]
    a.builder.unify(*inner, f"{problem}: the inner extents {inner[0]} and {inner[1]} differ")
    batch = _BATCH_LABELS[: max(a.rank, b.rank, 2) - 2]
    terms = (batch + rows + "k")[-a.rank :], (batch + "k" + columns)[-b.rank :]
    return _contract((a, b), terms, batch + rows + columns, problem)


def einsum(equation: str, *operands: Value) -> Value:
    """Operands are contracted from left to right."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    ensure(all(map(_TERM.fullmatch, (*terms, output))), f'"{equation}" is not an einsum equation')
    ensure(
        len(terms) == len(operands),
        f'"{equation}" names {len(terms)} operands, but there are {len(operands)}',
    )
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    batch = ""
    for at, (term, operand) in enumerate(zip(terms, operands, strict=True)):
        unnamed = max(0, operand.rank - len(term.replace("...", ""))) if "..." in term else 0
        labels = spare[:unnamed][::-1]
        terms[at] = term.replace("...", labels)
        ensure(len(terms[at]) == operand.rank, f'"{term}" does not label each axis of {operand}')
        batch = max(batch, labels, key=len)
    if not arrow:
        once = [letter for letter in ascii_letters if inputs.count(letter) == 1]
        output = "..." + "".join(sorted(once))
    result = output.replace("...", batch)
    for label in result:
        ensure(label in inputs + batch, f"the result's label {label} is on no operand")
        ensure(result.count(label) == 1, f"the result repeats the label {label}")
    problem = f'"{equation}" does not fit {", ".join(map(str, operands))}'
    return _contract(operands, terms, result, problem)


def _contract(operands: Sequence[Value], terms: Sequence[str], result: str, problem: str) -> Value:
    builder = operands[0].builder
    met: dict[str, list[Index]] = {}
    for operand, term in zip(operands, terms, strict=True):
        for label, extent in zip(term, operand.shape, strict=True):
            builder.unify(extent, operand.shape[term.index(label)], problem)
            met.setdefault(label, []).append(extent)
    extents = {label: views.broadcast_extent(builder, met[label], problem) for label in met}
    (x, labels), *others = (
        (views.aligned(operand, [extents[label] for label in term]), term)
        for operand, term in zip(in_one_type(operands), terms, strict=True)
    )
    if not others:
        if len(set(labels)) == len(labels):
            return _sum_and_order(x, labels, result)
        # Only graph.einsum reads a diagonal.
        others = [(as_tensor(builder, 1, x.dtype), "")]
    for done, (y, term) in enumerate(others, 1):
        sizes = dict(zip(labels, x.shape, strict=True))
        sizes |= {a: n for a, n in zip(term, y.shape, strict=True) if sizes.get(a, 1) == 1}
        needed = result + "".join(later for _, later in others[done:])
        kept = result if done == len(others) else "".join(a for a in sizes if a in needed)
        equation = f"{labels},{term}->{kept}"
        x, labels = x.then(graph.EinsumOp, [sizes[a] for a in kept], y, equation=equation), kept
    return x


def _sum_and_order(x: Value, labels: str, result: str) -> Value:
    summed = [axis for axis, label in enumerate(labels) if label not in result]
    kept = [label for label in labels if label in result]
    return views.transpose(reductions.reduce("sum", x, summed), list(map(kept.index, result)))

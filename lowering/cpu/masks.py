"""Finds the sums that a mask hides, which need not be computed."""

from fusec.dialects import term
from fusec.dialects.index import Index, stride, substitute
from fusec.dialects.nest import Nest
from fusec.lowering.cpu.tiles import Box
from fusec.lowering.evaluate import margin_of


def where_needed(nest: Nest) -> Index:
    """Zero or more wherever the nest uses its reduction."""
    assert nest.reduction is not None
    sums = term.Read(term.Slot(0, nest.reduction.dtype), nest.axes)
    epilogue = _swapped(nest.body, nest.reduction, sums)
    nodes = term.walk(epilogue)
    if any(isinstance(node, term.Lookup) for node in nodes):
        return 0  # A sum that was left out could be taken for a bad index.
    for node in nodes:
        if isinstance(node, term.Apply) and node.op == "where":
            condition, then, otherwise = node.children
            if (margin := margin_of(condition)) is not None:
                for needed, elsewhere in (margin, otherwise), (-1 - margin, then):
                    if sums not in term.walk(_swapped(epilogue, node, elsewhere)):
                        return needed
    return 0


def _swapped(root: term.Term, old: term.Term, new: term.Term) -> term.Term:
    return term.replace(root, lambda node: new if node is old else None)


def largest_in(box: Box, margin: Index) -> Index:
    """Over the points of a box. It is 0 unless the margin is affine in them."""
    for axis, span in box.items():
        if not isinstance(step := stride(margin, axis), int):
            return 0
        margin = substitute(margin, {axis: span.start + (span.length - 1 if step > 0 else 0)})
    return margin

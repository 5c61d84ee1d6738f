"""What a pass changed in the text of the IR."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

Run = tuple[Literal["same", "removed", "added", "skipped"], str]
"""Neighbouring lines of one kind. Of those that are skipped, only their count."""
_Line = tuple[Literal["same", "removed", "added"], str]

_CONTEXT = 2


def changes(before: Sequence[str], after: Sequence[str]) -> list[Run]:
    """Takes the text of each operation. Whole ones are compared first, since lines repeat."""
    if before == after:
        return []
    runs: list[Run] = []
    for kind, group in groupby(_lines(before, after), key=lambda line: line[0]):
        lines = [text for _, text in group]
        if kind == "same" and (skipped := len(lines) - 2 * _CONTEXT) > 1:
            runs += [(kind, "\n".join(lines[:_CONTEXT])), ("skipped", str(skipped))]
            lines = lines[-_CONTEXT:]
        runs.append((kind, "\n".join(lines)))
    return runs


def _lines(before: Sequence[str], after: Sequence[str]) -> Iterator[_Line]:
    for old, new, is_same in _aligned(before, after):
        if is_same or len(old) != len(new):
            yield from _marked(_split(old), _split(new), is_same)
            continue
        for first, second in zip(old, new, strict=True):
            for each in _aligned(first.split("\n"), second.split("\n")):
                yield from _marked(*each)


def _aligned(
    before: Sequence[str], after: Sequence[str]
) -> Iterator[tuple[Sequence[str], Sequence[str], bool]]:
    for tag, a, b, c, d in SequenceMatcher(None, before, after).get_opcodes():
        yield before[a:b], after[c:d], tag == "equal"


def _marked(old: Sequence[str], new: Sequence[str], is_same: bool) -> Iterator[_Line]:
    yield from (("same" if is_same else "removed", line) for line in old)
    yield from (("added", line) for line in (() if is_same else new))


def _split(texts: Sequence[str]) -> list[str]:
    return [line for text in texts for line in text.split("\n")]

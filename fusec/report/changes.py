"""What a pass changed in the text of the IR."""

from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby

Run = tuple[str, str]
"""Neighbouring lines that are the `same`, `removed` or `added`, or the count of those `skipped`."""
_Line = tuple[str, str]

_CONTEXT = 2


def changes(before: Sequence[str], after: Sequence[str]) -> list[Run]:
    """Takes the text of each operation. They are paired by name first, since lines repeat."""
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
    for old, new, are_named_alike in _aligned(before, after, _name):
        if not are_named_alike:
            yield from _marked(_split(old), _split(new), is_same=False)
            continue
        for first, second in zip(old, new, strict=True):
            for each in _aligned(first.split("\n"), second.split("\n"), str):
                yield from _marked(*each)


def _name(text: str) -> str:
    """Of an operation's results or of a function, which a change inside it leaves as they are."""
    return text.partition(" = ")[0].partition("(")[0] if text.startswith(("%", "func")) else text


def _aligned(
    before: Sequence[str], after: Sequence[str], key: Callable[[str], str]
) -> Iterator[tuple[Sequence[str], Sequence[str], bool]]:
    if before == after:
        yield before, after, True
        return
    matcher = SequenceMatcher(None, [*map(key, before)], [*map(key, after)])
    for tag, a, b, c, d in matcher.get_opcodes():
        yield before[a:b], after[c:d], tag == "equal"


def _marked(old: Sequence[str], new: Sequence[str], is_same: bool) -> Iterator[_Line]:
    yield from (("same" if is_same else "removed", line) for line in old)
    yield from (("added", line) for line in (() if is_same else new))


def _split(texts: Sequence[str]) -> list[str]:
    return [line for text in texts for line in text.split("\n")]

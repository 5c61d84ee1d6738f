"""Comments, which may quote users' text."""

import textwrap
from collections.abc import Sequence

from fusec.dialects.kernel import LaunchOp
from fusec.dialects.locations import origins
from fusec.lowering.escaping import one_line


def comment(text: str) -> str:
    """One line of ASCII, which neither a trigraph nor a last backslash joins to the next."""
    text = one_line(text).rstrip().replace("??/", "?? /")
    return f"// {text}." if text.endswith("\\") else f"// {text}"


def describe(launches: Sequence[LaunchOp]) -> list[str]:
    """The operations that one kernel does the work of, line by line of the user's source."""
    if not launches:
        return []
    places: dict[str, dict[str, None]] = {}
    for launch in launches:
        for origin in origins(launch.location):
            where = f"{origin.file}:{origin.line}" if origin.line else origin.file
            place = f"{where}: " if origin.file else ""
            places.setdefault(place, {})[origin.name] = None
    shared = f", shared by {len(launches)} launches" if len(launches) > 1 else ""
    lines = [launches[0].pattern.data + shared]
    for place, names in places.items():
        first, *rest = textwrap.wrap(", ".join(names), 72, break_long_words=False) or [""]
        lines += [f"  {place}{first}", *(f"      {line}" for line in rest)]
    return [comment(line) for line in lines]

"""Users' text, for a comment in any language."""


def one_line(text: str) -> str:
    """Of printable ASCII, with Python's escapes for the rest."""
    return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)

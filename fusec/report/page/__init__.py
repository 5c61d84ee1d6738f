"""Puts the page together. A model's text reaches it only as JSON, which scripts set as text."""

import json
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

_SCRIPTS = "dom", "layout", "graph", "source", "passes", "charts", "kernel", "main"


def rendered(contents: Mapping[str, Any]) -> str:
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    style = _asset("page.css")
    return Template(_asset("page.html")).substitute(
        title=escape(ascii(contents["name"])[1:-1]),
        policy=f"default-src 'none'; script-src '{_hash(script)}'; style-src '{_hash(style)}'",
        style=style,
        # Without a `<`, nothing in it can end the element or start a comment.
        contents=json.dumps(contents, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )


def _asset(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"

"""The `.fg` front end: text to syntax tree to the graph dialect."""

from fusec.compiler.fg.loader import parse, read
from fusec.compiler.fg.model import build
from fusec.compiler.fg.syntax import Source

__all__ = ["Source", "build", "parse", "read"]

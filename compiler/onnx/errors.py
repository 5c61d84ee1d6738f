"""Why a node, or a whole model, gives no graph."""

from collections.abc import Iterable

from fusec.compiler.builder.core import BuildError
from fusec.dialects.index import Index
from fusec.errors import FusecError


class Unsupported(BuildError):
    """Valid ONNX that fusec cannot compile. The text follows the operator's name."""


class DependsOnData(Unsupported):
    """A shape that no compilation could know, whatever sizes were fixed."""


class Undecided(FusecError):
    """The graph depends on what only a call can tell."""

    def __init__(
        self, message: str = "", values: Iterable[str] = (), dims: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.values = frozenset(values)
        """The inputs whose values it needs."""
        self.dims = frozenset(dims)
        """The named dimensions that must be numbers."""

    def copy(self) -> "Undecided":
        """Without the frames of a traceback, which would keep a compilation alive."""
        return Undecided(str(self), self.values, self.dims)


def fixed(size: Index) -> int:
    """A size that cannot stay named, such as the number of steps to unroll."""
    if not isinstance(size, int):
        raise Undecided(dims=(dim.name for dim in size.symbols))
    return size


def supported(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)

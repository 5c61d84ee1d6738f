"""Every kind of fused operation by its name."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from fusec.errors import FusecError
from fusec.runtime import states
from fusec.runtime.operation import FusedOperation
from fusec.runtime.plan import Dispatch, Launch

ENTRY_POINTS = "fusec.operations"

Kind = type[FusedOperation]
K = TypeVar("K", bound=Kind)

_BUILT_IN = Launch, Dispatch
_registered: dict[str, Kind] = {kind.name: kind for kind in _BUILT_IN}


def register(kind: K) -> K:
    """Have later compilations use a subclass of `FusedOperation`. It serves as a decorator."""
    name = _checked_name(kind)
    if name in _registered:
        raise _duplicate(name, _registered[name], kind)
    if name.startswith("fusec."):
        raise FusecError(f"cannot register '{name}': names that start with 'fusec.' are reserved")
    _registered[name] = kind
    return kind


def unregister(name: str) -> None:
    """Undo `register`. Executables that have the operation keep it."""
    if _registered.get(name, Launch) in _BUILT_IN:
        raise FusecError(f"no fused operation '{name}' was registered")
    del _registered[name]


def kinds() -> Mapping[str, Kind]:
    """Those that were registered, in order, and then those of installed packages."""
    installed, found = _installed(), dict(_registered)
    for kind in installed:
        if (first := found.setdefault(kind.name, kind)) is not kind:
            raise _duplicate(kind.name, first, kind)
    return found


def with_patterns() -> list[Kind]:
    return [kind for kind in kinds().values() if kind.pattern is not None]


def find(name: str) -> Kind:
    if kind := _registered.get(name) or kinds().get(name):
        return kind
    advice = "" if name.startswith("fusec.") else "; register it, or install its package"
    raise FusecError(f"it uses the operation '{name}', which this fusec does not have{advice}")


@cache
def _installed() -> list[Kind]:
    """An entry point names a class, or a module that registers its own."""
    from importlib.metadata import entry_points

    found: list[Kind] = []
    for entry in sorted(entry_points(group=ENTRY_POINTS)):
        try:
            loaded = entry.load()
            if entry.attr:
                _checked_name(loaded)
                found.append(loaded)
        except Exception as error:
            raise FusecError(
                f"cannot load the fused operation '{entry.name}' ({entry.value}): {_told(error)}"
            ) from error
    return found


def _checked_name(kind: Any) -> str:
    if not (isinstance(kind, type) and issubclass(kind, FusedOperation)):
        raise FusecError(f"expected a subclass of fusec.FusedOperation, not {kind!r}")
    name = getattr(kind, "name", None)
    if not (isinstance(name, str) and name and name.isprintable()):
        raise FusecError(f"{kind.__qualname__} needs a name, which is one line of text")
    if not isinstance(kind.pattern, str) and kind not in _BUILT_IN:
        raise FusecError(f"the fused operation '{name}' needs a pattern, which is .fg text")
    if kind.run is FusedOperation.run and kind.kernel is FusedOperation.kernel:
        raise FusecError(f"the fused operation '{name}' needs a method `run` or `kernel`")
    return name


def _duplicate(name: str, *both: Kind) -> FusecError:
    first, second = (f"{kind.__module__}.{kind.__qualname__}" for kind in both)
    return FusecError(f"the fused operation '{name}' is registered twice: {first} and {second}")


def _told(error: Exception) -> str:
    return str(error) if isinstance(error, FusecError) else f"{type(error).__name__}: {error}"


@contextmanager
def blaming(name: str, problem: str) -> Generator[None]:
    """Whatever goes wrong inside names the operation."""
    try:
        yield
    except Exception as error:
        raise FusecError(f"the fused operation '{name}' {problem}: {_told(error)}") from error


def encoded_state(operation: FusedOperation) -> bytes:
    with blaming(operation.name, "cannot save its state"):
        return states.encode(operation.to_state())


def restored(
    name: str, device: str, state: Any, num_ops_fused: int, dimensions: tuple[str, ...]
) -> FusedOperation:
    """A state of `bytes` is CBOR that is still to be decoded."""
    kind = find(name)
    with blaming(name, "cannot restore its state"):
        if isinstance(state, bytes):
            state = states.decode(state)
        operation = kind.from_state(device, state)
        if not isinstance(operation, kind):
            raise FusecError(f"from_state returned {type(operation).__name__}")
    vars(operation).update(num_ops_fused=num_ops_fused, dimensions=dimensions)
    return operation

"""Remembers answers, in ways that suit a process which lives long, has threads and forks."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Generic, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

_MOST_ANSWERS = 8192
_erasers: list[Callable[[], None]] = []


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Keeps a pure function's answers until `forget`."""
    cached = lru_cache(_MOST_ANSWERS)(function)
    _erasers.append(cached.cache_clear)
    return cast(Callable[P, T], cached)


def forget() -> None:
    """The answers about one model are of no use for the next."""
    for erase in _erasers:
        erase()


class cached_property(Generic[T]):
    """Python 3.11's has one lock for all instances, which a forked child may inherit held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return cast(T, self)
        return instance.__dict__.setdefault(self._name, self._compute(instance))

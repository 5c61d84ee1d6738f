"""Hash-consing: equal immutable objects are one object, so they compare and hash by identity."""

import os
from threading import RLock
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

T = TypeVar("T")

_living: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
_lock = RLock()


def _renew_lock() -> None:
    global _lock
    _lock = RLock()


os.register_at_fork(after_in_child=_renew_lock)


class Interned(type):
    """Calling such a class twice with equal positional arguments gives the same instance."""

    def interning_key(cls, fields: tuple[Any, ...]) -> tuple[Any, ...]:
        """The table holds it strongly: if it leads back to the instance, neither is ever freed."""
        return fields

    def __call__(cls: type[T], *fields: Any) -> T:
        key = (cls, *cast(Interned, cls).interning_key(fields))
        if (found := _living.get(key)) is None:
            with _lock:
                found = _living.setdefault(key, type.__call__(cls, *fields))
        return cast(T, found)

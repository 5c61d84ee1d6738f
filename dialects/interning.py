"""Hash-consing: equal immutable objects are one object, so they compare and hash by identity."""

import threading
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

T = TypeVar("T")

_living: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
_lock = threading.RLock()


class Interned(type):
    """Calling such a class twice with equal positional arguments gives the same instance."""

    def __call__(cls: type[T], *fields: Any) -> T:
        key = (cls, *fields)
        if (found := _living.get(key)) is None:
            with _lock:
                found = _living.setdefault(key, type.__call__(cls, *fields))
        return cast(T, found)

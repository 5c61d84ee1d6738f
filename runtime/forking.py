"""Lets objects drop, in the child of a fork, what was only true of its parent."""

import os
from typing import Protocol
from weakref import WeakSet


class Inherited(Protocol):
    def after_fork(self) -> None: ...


_watching: WeakSet[Inherited] = WeakSet()


def watch(inherited: Inherited) -> None:
    """Unlike `os.register_at_fork`, it keeps nothing alive."""
    _watching.add(inherited)


def _tell_all() -> None:
    for each in list(_watching):
        each.after_fork()


os.register_at_fork(after_in_child=_tell_all)

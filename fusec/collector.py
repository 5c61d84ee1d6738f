"""Pauses the garbage collector, whichever threads compile or fork meanwhile."""

import gc
import os
from collections.abc import Generator
from contextlib import contextmanager

_pauses: set[object] = set()


@contextmanager
def collector_paused() -> Generator[None]:
    """IR is full of cycles that stay alive, and scanning them would double the time."""
    if not gc.isenabled():  # whoever stopped it starts it again
        yield
        return
    _pauses.add(pause := object())
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.discard(pause)


def _resume() -> None:
    """A thread that paused it may not exist in the child."""
    if _pauses:
        gc.enable()
        _pauses.clear()


os.register_at_fork(after_in_child=_resume)

"""Finds a platform's devices, and the one that a user names."""

import ctypes
import os
import threading
from importlib import import_module
from numbers import Integral

from fusec.errors import FusecError
from fusec.runtime.gpu.device import Device

_PREFERENCE = ("gpu", "accelerator", "cpu")

_lock = threading.Lock()
_found: dict[str, list[Device]] = {}
_is_inherited = False


def _after_fork() -> None:
    global _is_inherited
    _is_inherited = bool(_found) or _lock.locked()
    if _found:  # Never closed, even at exit: XLA would join threads that are gone.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_found))


os.register_at_fork(after_in_child=_after_fork)


def is_inherited() -> bool:
    """Whether the drivers were opened by a process that then forked this one."""
    return _is_inherited


def refuse_after_fork() -> None:
    """A driver's threads do not survive a fork, so the child would hang or crash in it."""
    if _is_inherited:
        raise FusecError(
            "this process was forked after its parent had opened a GPU driver, so it cannot use "
            "one; start workers with multiprocessing's 'spawn' method, or fork earlier"
        )


def devices(platform: str) -> list[Device]:
    """GPUs come first. Raises `Unavailable`, with the remedy, if there is no device."""
    refuse_after_fork()
    with _lock:
        if platform not in _found:
            found: list[Device] = import_module(f"fusec.runtime.gpu.{platform}").devices()
            _found[platform] = sorted(found, key=lambda device: _PREFERENCE.index(device.kind))
        return _found[platform]


def find_device(platform: str, wanted: object = None) -> Device:
    """By its number, its kind, or a part of its or its driver's name. None is the first."""
    if isinstance(wanted, bool) or not isinstance(wanted, str | Integral | None):
        raise FusecError(f"device must be a number or a name, not {wanted!r}")
    known = devices(platform)
    text = "0" if wanted is None else str(wanted).casefold()
    for number, device in enumerate(known):
        if text in _PREFERENCE:
            matches = text == device.kind
        elif isinstance(wanted, Integral) or (text.isdecimal() and len(text) < 3):  # not "4090"
            matches = text == str(number)
        else:
            matches = bool(text) and text in f"{device.name}\n{device.driver}".casefold()
        if matches:
            return device
    listing = "".join(f"\n  {number}: {device}" for number, device in enumerate(known))
    raise FusecError(f"there is no device {wanted!r} for {platform}; its devices are:{listing}")

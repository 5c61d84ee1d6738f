"""The weights file: a header that ties it to one library, then each weight. See weights.ll."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import accumulate

import numpy as np

from fusec.runtime.memory import ALIGNMENT
from fusec.runtime.plan import NativeCode, Plan

MAGIC = b"\x89FGW\r\n\x1a\n"
_HEADER_BYTES = 64
_CHUNK_BYTES = 1 << 20


class WeightsFile:
    def __init__(self, plan: Plan, code: NativeCode) -> None:
        # The digest covers the whole plan, so that a library left from another export is noticed.
        digest = sha256(ascii((plan.inputs, plan.outputs, plan.formulas, plan.launches)).encode())
        digest.update(code.object)
        data: list[memoryview] = []
        lengths: list[int] = []
        for weight in plan.weights:
            flat = weight.reshape(-1).view(np.uint8).data
            whole = len(flat) - len(flat) % ALIGNMENT
            tail = bytes(flat[whole:]) + bytes(-len(flat) % ALIGNMENT)
            data += flat[:whole], memoryview(tail)
            lengths.append(whole + len(tail))
        for part in data:
            digest.update(part)
        self.header = (MAGIC + digest.digest()).ljust(_HEADER_BYTES, b"\0")
        self.parts = [memoryview(self.header), *data]
        *self.offsets, self.length = accumulate(lengths, initial=_HEADER_BYTES)
        self.checksum = _checksum(data)


def _checksum(parts: Iterable[memoryview]) -> int:
    """Fletcher's, which needs no table and no special instruction to be fast."""
    total = totals = 0
    for part in parts:
        for start in range(0, len(part), _CHUNK_BYTES):
            running = np.frombuffer(part[start : start + _CHUNK_BYTES], "<u4").cumsum(dtype="u8")
            totals += total * len(running) + int(running.sum())
            total += int(running[-1])
    return totals % 2**64 << 64 | total % 2**64

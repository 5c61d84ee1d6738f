"""Compiles a subject, unless the cache has the result."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fusec.caching.keys import plan_key
from fusec.caching.subject import OnnxSubject, Subject
from fusec.collector import collector_paused
from fusec.compiler.snapshot import Snapshot
from fusec.dialects import memo
from fusec.errors import FusecError
from fusec.options import Options
from fusec.runtime import artifact, disk_cache
from fusec.runtime.plan import Plan
from fusec.variants import Fixed, Need

if TYPE_CHECKING:
    from fusec.pipeline import Observer

_TITLE_CHARACTERS = 60


class Outcome(NamedTuple):
    result: Plan | Need
    was_cached: bool


def is_on(report: Callable[[str], None] = disk_cache.warn) -> bool:
    """`report` hears of a folder that cannot be trusted."""
    setting = os.environ.get("FUSEC_CACHE_PLANS") or "1"
    if setting not in ("0", "1"):
        raise FusecError(f"FUSEC_CACHE_PLANS must be 0 or 1, not {setting!r}")
    return setting == "1" and disk_cache.opened(report) is not None


@collector_paused()
def compiled(
    subject: Subject,
    options: Options,
    fixed: Fixed | None = None,
    observe: "Observer | None" = None,
) -> Outcome:
    subject.files.check_unchanged()
    entry = _Entry.of(subject, options, fixed)
    if entry and (found := entry.load()):
        subject.remember()
        return Outcome(found, was_cached=True)

    from fusec import pipeline

    source = subject.parsed(fixed)
    try:
        if entry is None:
            return Outcome(pipeline.compile_plan(source, options, observe), was_cached=False)
        result, is_repeatable = pipeline.compile_model(source, options, observe)
    except FusecError as error:
        if not (result := _need_of(subject, error)):
            raise
        is_repeatable = True
    finally:
        memo.forget()
    if entry and is_repeatable:
        subject.remember(is_checked=entry.store(result))
    return Outcome(result, was_cached=False)


def _need_of(subject: Subject, error: FusecError) -> Need | None:
    if isinstance(subject, OnnxSubject):
        from fusec.compiler.onnx import Undecided

        if isinstance(error, Undecided):
            return Need(str(error), sorted(error.values), sorted(error.dims))
    return None


class _Entry:
    """An `.fgx` file. Its plan's name starts with the key, so a misplaced one is a miss."""

    def __init__(
        self, subject: Subject, options: Options, fixed: Fixed | None, weights_file: Snapshot
    ) -> None:
        self._subject, self._options, self._fixed = subject, options, fixed
        self._weights_file = weights_file
        self._key = self._present_key()
        title = re.sub(r"[^\w.-]", "_", subject.title, flags=re.ASCII)[:_TITLE_CHARACTERS]
        self._name = f"{title or '_'}-{self._key}"

    @staticmethod
    def of(subject: Subject, options: Options, fixed: Fixed | None) -> "_Entry | None":
        if subject.identity() is None or not is_on():
            return None
        weights_file = Snapshot(hashed=True)
        if isinstance(options.weights, Path):
            weights_file.note(options.weights)
        if weights_file.identity() is None:
            return None
        return _Entry(subject, options, fixed, weights_file)

    def _present_key(self) -> str:
        weights = self._weights_file.identity() or self._options.weights
        return plan_key(self._subject.identity(), weights, self._fixed, self._options)

    def load(self) -> Plan | Need | None:
        if path := disk_cache.find("plans", self._name):
            with suppress(FusecError):
                plan = artifact.read(path)
                if plan.name.startswith(self._key):
                    return replace(plan, name=plan.name.removeprefix(self._key))
        need = disk_cache.load("sources", (self._key,))
        return Need(*json.loads(need)) if need else None

    def store(self, result: Plan | Need) -> bool:
        """Whether it is stored, for which what was compiled must still be what was hashed."""
        if isinstance(result, Need):
            contents = json.dumps(result).encode()
            return self._still_holds() and disk_cache.store("sources", (self._key,), contents)

        def write(draft: Path) -> None:
            # It is not flushed to disk: after a power cut, its checksum makes it a miss.
            with draft.open("wb") as file:
                artifact.dump(replace(result, name=self._key + result.name), file)
            if not self._still_holds():  # only now, as weights may be views of the caller's
                raise FusecError("the model changed while it was compiled")

        fits = sum(weight.nbytes for weight in result.weights) <= disk_cache.bound()
        return fits and disk_cache.add("plans", self._name, write)

    def _still_holds(self) -> bool:
        return (
            self._subject.is_current()
            and self._weights_file.is_current()
            and self._present_key() == self._key
        )

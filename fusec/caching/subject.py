"""What is to be compiled: known by its contents, and parsed only if it has to be."""

import json
import os
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from fusec import fingerprint, request
from fusec.caching.keys import digest, toolchain
from fusec.collector import collector_paused
from fusec.compiler.snapshot import Snapshot
from fusec.dialects.memo import cached_property
from fusec.runtime import disk_cache
from fusec.runtime.files import as_path
from fusec.variants import Fixed, Signature

if TYPE_CHECKING:
    from fusec.compiler import fg, onnx
    from fusec.pipeline import Source


class Subject(ABC):
    """A file has a manifest in the cache: the other files that it named when it was last parsed.

    While all of them are as they were, parsing would tell nothing new, and is put off.
    """

    def __init__(self, files: Snapshot, path: Path | None) -> None:
        self.files, self._path = files, path
        self._manifest_key: tuple[str] | None = None
        """Where a manifest is still to be stored."""

    @staticmethod
    @collector_paused()
    def of(source: object, *, cached: bool) -> "Subject":
        """Takes what `fusec.compile` does. Unless it is `cached`, nothing is hashed."""
        files = Snapshot(hashed=cached)
        if isinstance(source, str | os.PathLike):
            source = cast("os.PathLike[str]", source)
            if os.path.exists(source) and (path := as_path(source, "source")).suffix != ".fgx":
                kind = OnnxSubject if path.suffix.lower() == ".onnx" else FgSubject
                return kind(files, path)._opened(path)
        parsed = request.read_source(source)  # or says what is wrong with it

        from fusec.compiler import fg

        if isinstance(parsed, fg.Source):
            return FgSubject(files, None, parsed)
        return OnnxSubject(files, None, parsed)

    @abstractmethod
    def parsed(self, fixed: Fixed | None = None) -> "Source": ...

    @property
    def title(self) -> str:
        """For people."""
        return self._path.name if self._path else self._name()

    def identity(self) -> object:
        """None where the contents are not all known."""
        files = self.files.identity()
        return None if files is None else (files, None if self._path else self._given_digest)

    def is_current(self) -> bool:
        """Whether its files, and the code that has parsed them, are as they were hashed."""
        return self.files.is_current() and fingerprint.is_of_running_code()

    def remember(self, *, is_checked: bool = False) -> None:
        """Stores the manifest, for a source that has proved to be good and `is_current`."""
        key, self._manifest_key = self._manifest_key, None
        if key and (is_checked or self.is_current()):
            paths = list(map(str, self.files.paths))
            manifest = paths, digest(self.identity()), self._summary()
            disk_cache.store("sources", key, json.dumps(manifest).encode())

    def _opened(self, path: Path) -> "Subject":
        self.files.note(path)
        if self.identity() is not None:
            key = (digest((toolchain(), self.identity())),)
            if (manifest := disk_cache.load("sources", key)) and self._fits(*json.loads(manifest)):
                return self
            self._manifest_key = key
        self.parsed()
        return self

    def _fits(self, paths: list[str], identity: str, summary: Any) -> bool:
        alone, self.files = self.files, self.files.copy()
        for path in paths:
            self.files.note(Path(path))
        if digest(self.identity()) != identity:
            self.files = alone
            return False
        self._adopt(summary)
        return True

    @cached_property
    def _given_digest(self) -> str:
        return digest(self._given())

    @abstractmethod
    def _name(self) -> str: ...

    @abstractmethod
    def _given(self) -> object:
        """The contents of a source that has no file."""

    @abstractmethod
    def _summary(self) -> object:
        """What a hit needs to know of the parsed source, as JSON."""

    @abstractmethod
    def _adopt(self, summary: Any) -> None: ...


class FgSubject(Subject):
    def __init__(self, files: Snapshot, path: Path | None, given: "fg.Source | None" = None):
        super().__init__(files, path)
        self._source = given and self._with_files_noted(given)

    def parsed(self, fixed: Fixed | None = None) -> "fg.Source":
        if self._source is None:
            from fusec.compiler import fg

            assert self._path
            self._source = self._with_files_noted(fg.read(self._path, self.files.note))
        return self._source

    def _with_files_noted(self, source: "fg.Source") -> "fg.Source":
        for path in sorted(source.named_files()):
            self.files.note(path)
        return source

    def _name(self) -> str:
        from fusec.compiler.fg.syntax import Graph

        return next((x.name for x in self.parsed().declarations if isinstance(x, Graph)), "graph")

    def _given(self) -> object:
        """Its imports as they were parsed, whatever has become of their files."""
        sources = self.parsed().with_imports()
        return [
            (source.place.file, {path: sources.index(x) for path, x in source.imports.items()})
            for source in sources
        ]

    def _summary(self) -> None:
        return None

    def _adopt(self, summary: Any) -> None:
        pass


class OnnxSubject(Subject):
    """It holds its files mapped, so a later variant is of the model that was opened."""

    def __init__(self, files: Snapshot, path: Path | None, given: "onnx.Model | None" = None):
        super().__init__(files, path)
        self._model = given
        self._signature: Signature | None = None

    @property
    def signature(self) -> Signature:
        if self._signature is None:
            self._signature = Signature.of(self.parsed())
        return self._signature

    def parsed(self, fixed: Fixed | None = None) -> "onnx.Model":
        if self._model is None:
            from fusec.compiler import onnx

            assert self._path
            self._model = onnx.read(self._path, self.files)
        return replace(self._model, **fixed._asdict()) if fixed else self._model

    def release(self) -> None:
        """Frees the weights that its file holds."""
        self._model = self._model and self._model.released()

    def __getstate__(self) -> dict[str, Any]:
        """Either the files or the model is enough."""
        return vars(self) | ({"_model": None, "_manifest_key": None} if self._path else {})

    def _name(self) -> str:
        return self.parsed().name

    def _given(self) -> object:
        return self.parsed()

    def _summary(self) -> object:
        return self.signature

    def _adopt(self, summary: Any) -> None:
        self._signature = Signature.from_json(summary)
        for path in self.files.paths:
            self.files.map(path)

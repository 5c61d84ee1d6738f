"""A row as files. Contenders read only these, so none pays for another's imports."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RowFiles:
    cache: Path
    row: str

    @property
    def folder(self) -> Path:
        return self.cache / self.row

    @property
    def inductor_cache(self) -> Path:
        return self.cache / "inductor"

    @property
    def fg(self) -> Path:
        return self.folder / "model.fg"

    @property
    def weights(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def onnx(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def inputs(self) -> Path:
        return self.folder / "inputs.npz"

    @property
    def expected(self) -> Path:
        return self.folder / "expected.npz"

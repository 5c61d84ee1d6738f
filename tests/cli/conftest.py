from pathlib import Path

import numpy as np
import pytest

from fusec.runtime import artifact
from tests.commands import invoke
from tests.runtime import plans

MODEL = """
weights "w.npz"
graph layer(x: f32[batch, 3], ids: i64[batch]) {
  y = relu(x * weight("w") + 1)
  file = take(weight("w"), ids, axis=0)
  return y, file
}
"""


@pytest.fixture
def fusec(tmp_path, monkeypatch):
    """Runs a command in a folder with model.fg, and with pair.fgx, which needs no compiler."""
    monkeypatch.chdir(tmp_path)
    Path("model.fg").write_text(MODEL)
    np.savez("w.npz", w=np.array([1, -2, 3], np.float32))
    artifact.write(plans.two_by_two(), "pair.fgx")
    return invoke

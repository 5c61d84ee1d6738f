import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from fusec import fingerprint, pipeline
from tests.caching.models import FG, LAYERS, W


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Turns the cache on, in a new folder. The current one has model.fg and what it names."""
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("FUSEC_CACHE_PLANS")
    monkeypatch.setattr(fingerprint, "_IMPORTED_NS", time.time_ns())  # despite edits meanwhile
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("model.fg").write_text(FG)
    Path("layers.fg").write_text(LAYERS)
    np.savez("w.npz", w=W)
    return tmp_path / "cache"


@pytest.fixture
def compilations():
    with patch.object(pipeline, "compile_model", wraps=pipeline.compile_model) as spy:
        yield spy

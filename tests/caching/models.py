"""Small models, and ways to change their files."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from tests.onnx.text_models import model

W = np.float32([1, 2, 3])
X = np.float32([[1, 1, 1], [2, 3, 4]])
LAYERS = "fn shift(x) { return x + 1 }\n"
FG = """import "layers.fg"
weights "w.npz"
graph scaled(x: f32[n, 3]) { return shift(x * weight("w")) }
"""


def scaling(w=W):
    return model("g (float[n, 3] x) => (float[n, 3] y) { y = Mul(x, w) }", w=w)


def reshaping(w=W):
    """It has no general plan."""
    text = "g (float[n, 3] x, int64[2] to) => (float[?, ?] y) { p = Mul(x, w) y = Reshape(p, to) }"
    return model(text, w=w)


def adding(w=W):
    """A call with one row of `y` needs a variant."""
    text = "g (float[n, 3] x, float[m, 3] y) => (float[n, 3] z) { s = Add(x, y) z = Mul(s, w) }"
    return model(text, w=w)


def save(proto, path="model.onnx", *, external=False):
    options = {"location": "w.data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(proto, path, save_as_external_data=external, **options)
    return path


def edit(path, old, new):
    """In place, and keeping its size and its time of modification."""
    before, contents = os.stat(path), Path(path).read_bytes()
    assert len(old) == len(new) and old in contents
    with open(path, "r+b") as file:
        file.write(contents.replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def entries(cache, section="*"):
    return sorted(cache.glob(f"{section}/*.fusec"))


def python(script, *arguments, **options):
    """Starts a process that can import these tests."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, text=True, **options)

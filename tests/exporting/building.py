"""Builds C programs against an exported library, and calls one through ctypes."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fusec
from fusec.pipeline import Options, compile_plan

HERE = Path(__file__).parent
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")
ARGUMENT, SIZE, REQUIREMENT, DATA, MEMORY, CPU, FILE, WEIGHTS = range(1, 9)

SOURCE = """
graph net(ids: i64[batch, seq], scale: f32[batch], keep: bool[seq]) {
  x = take(weight("table"), ids, axis=0) * scale[:, None, None]
  h = gelu(x @ weight("w") + weight("b"))
  y = softmax(h @ h.mT, axis=-1) @ h
  top = cast(max(where(keep[None, :, None], y, 0), axis=1), f16)
  return y, top
}
"""
_SHAPES = {"table": (50, 24), "w": (24, 37), "b": (37,)}


def needs(*tools):
    present = sys.platform == "linux" and all(map(shutil.which, tools))
    return pytest.mark.skipif(not present, reason=f"needs Linux with {', '.join(tools)}")


def net_plan(seed=0, **options):
    random = np.random.default_rng(seed)
    weights = {name: random.standard_normal(shape, np.float32) for name, shape in _SHAPES.items()}
    return compile_plan(fusec.parse(SOURCE), Options(weights=weights, threads=4, **options))


def net_inputs(batch, seq):
    random = np.random.default_rng([batch, seq])
    ids = random.integers(50, size=(batch, seq))
    return ids, random.random(batch, np.float32), random.random(seq) < 0.7


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, timeout=120, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


def build(source, program, library, *flags, shared=False, compiler="gcc"):
    folder = library.header.parent
    if shared:
        linking = f"-L{folder}", f"-l{library.name}", f"-Wl,-rpath,{folder}"
    else:
        linking = (library.static,)
    command = compiler, "-std=c99", *STRICT, f"-I{folder}", HERE / source, *linking, *flags
    output_of(*command, "-pthread", "-o", program)
    return program


def words(values):
    return (ctypes.c_int64 * len(values))(*values)


def pointers(arrays):
    return words([0 if each is None else each.ctypes.data for each in arrays])


class Loaded:
    """A shared library in this process. Its functions return a status and the thread's message."""

    def __init__(self, library):
        self.library, self._code = library, ctypes.CDLL(str(library.shared))
        self.function("last_error").restype = ctypes.c_char_p

    def function(self, name):
        return getattr(self._code, f"{self.library.name}_{name}")

    def __call__(self, name, *arguments):
        status = self.function(name)(*arguments)
        return status, self.function("last_error")().decode() if status else ""

    def model(self, threads=2):
        model = ctypes.c_void_p()
        assert self("load", bytes(self.library.weights), threads, ctypes.byref(model)) == (0, "")
        return model

    def run(self, model, dims, inputs, outputs):
        return self("run", model, words(dims), pointers(inputs), pointers(outputs))

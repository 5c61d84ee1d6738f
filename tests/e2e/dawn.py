"""Asks Dawn, which is Chromium's WebGPU, what it has against a shader."""

import atexit
import json
import subprocess
from functools import cache
from pathlib import Path

from tests.toolchains import missing, program


@cache
def _validator():
    node = program("node", "nodejs")
    if subprocess.run([node, "-e", "require.resolve('webgpu')"], capture_output=True).returncode:
        missing("Dawn is not installed; npm install webgpu, and set NODE_PATH to its node_modules")
    command = [node, Path(__file__).with_suffix(".cjs")]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.communicate)
    return process


def complaints_about(text):
    process = _validator()
    print(json.dumps(text), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())

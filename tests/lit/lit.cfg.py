"""Run these tests with `lit tests/lit`, or through pytest."""

# ruff: noqa: F821  (lit defines `config` and `lit_config`)

import os
import sys
import tempfile
from pathlib import Path

import lit.formats

output = Path(lit_config.params.get("output") or tempfile.mkdtemp(prefix="fusec-lit-"))
tools = [lit_config.params.get("tools"), str(Path(sys.executable).parent), os.environ["PATH"]]

config.name = "fusec"
config.test_format = lit.formats.ShTest()  # Its shell has `not` built in.
config.suffixes = [".mlir", ".fg"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(output)
config.environment["PATH"] = os.pathsep.join(filter(None, tools))
config.environment["FUSEC_CACHE_DIR"] = str(output / "cache")
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")

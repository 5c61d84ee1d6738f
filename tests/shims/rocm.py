"""The real hiprtc, in a process of its own.

conda-forge's needs a newer libstdc++ than NumPy loads, and its LLVM can clash with PoCL's. So its
folder is named by FUSEC_TEST_ROCM, which nothing else reads.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from unittest.mock import patch

from fusec.runtime.gpu import hiprtc
from fusec.runtime.gpu.device import Unavailable
from tests import toolchains

CHIPS = ("gfx90a", "gfx1100")
"""With wavefronts of 64 and of 32."""


def environment():
    """The variables that let a process find it."""
    root = os.environ.get("FUSEC_TEST_ROCM")
    return {"ROCM_PATH": root, "LD_LIBRARY_PATH": f"{root}/lib"} if root else {}


@cache
def _worker():
    worker = ProcessPoolExecutor(1, get_context("spawn"))
    with patch.dict(os.environ, environment()):
        worker.submit(int)  # starts the process
    return worker


def call(function, *arguments):
    try:
        return _worker().submit(function, *arguments).result()
    except Unavailable as error:
        toolchains.missing(f"{error}; for tests, set FUSEC_TEST_ROCM to its folder")


def check_with_hiprtc(text, wide=False):
    for chip in CHIPS:
        assert call(hiprtc.compile, text, hiprtc.options(chip, wide)).startswith(b"\x7fELF")

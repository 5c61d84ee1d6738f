"""The real hiprtc, in a process of its own.

conda-forge's needs a newer libstdc++ than NumPy loads, and its LLVM can clash with PoCL's. So its
folder is named by FUSEC_TEST_ROCM, which nothing else reads.
"""

import os
import re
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
    """It sees no GPU, even where there is one."""
    worker = ProcessPoolExecutor(1, get_context("spawn"))
    with patch.dict(os.environ, environment(), HIP_VISIBLE_DEVICES="-1"):
        worker.submit(int)  # starts the process
    return worker


def call(function, *arguments):
    try:
        return _worker().submit(function, *arguments).result()
    except Unavailable as error:
        toolchains.missing(f"{error}; for tests, set FUSEC_TEST_ROCM to its folder")


def check_with_hiprtc(texts, chip, wide=False):
    """As one program, since hiprtc's own headers take longer than most texts."""
    spaces = (f"namespace text{n} {{\n{text}}}\n" for n, text in enumerate(texts))
    joined = "".join(spaces).replace('extern "C" ', "")
    code = call(hiprtc.compile, joined, hiprtc.options(chip, wide))
    descriptors = set(re.findall(rb"_ZN\d+text\w+\.kd", code))
    assert len(descriptors) == joined.count("__global__")


def replay(calls):
    """How many results each function gives. Without a GPU, none follows the made-up addresses."""
    library = hiprtc.Library(hiprtc.bindings().hip)
    assert not library.unchecked("hipGetDeviceCount")[1]
    return {name: len(library.unchecked(name, *arguments)) for name, arguments in calls.items()}


def device_properties():
    return set(dir(hiprtc.bindings().hip.hipDeviceProp_t))

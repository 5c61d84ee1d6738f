"""Keeps caches out of the user's own folder, samples tables, and gives GPU targets a device."""

import os
import shutil
import tempfile
from collections import Counter
from unittest.mock import patch

import pytest

from tests.toolchains import missing

CACHES = {"XDG_CACHE_HOME": "home", "FUSEC_CACHE_DIR": "fusec", "CUDA_CACHE_PATH": "cuda"}
"""PoCL and pyopencl follow the first."""


def pytest_configure(config):
    """They go with pytest's own cache, so a second run is quicker and `--cache-clear` is cold."""
    for variable, name in CACHES.items():
        if hasattr(config, "cache"):
            os.environ[variable] = str(config.cache.mkdir(name))
        else:
            folder = tempfile.TemporaryDirectory(prefix=f"fusec-{name}-")
            config.add_cleanup(folder.cleanup)
            os.environ[variable] = folder.name
    os.chmod(os.environ["FUSEC_CACHE_DIR"], 0o700)  # whatever the umask
    os.environ.pop("FUSEC_CACHE_SIZE", None)
    # Tests patch the compiler, which no key can see. Those in tests/caching turn this on.
    os.environ["FUSEC_CACHE_PLANS"] = "0"
    # NumPy's idle threads spin, on cores that other tests need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """`sampled(every, start=0)` makes a test's cases slow, but for `cases[start::every]`."""
    seen = Counter()
    for item in items:
        if sampled := item.get_closest_marker("sampled"):
            if seen[item.function] % sampled.kwargs["every"] != sampled.kwargs.get("start", 0):
                item.add_marker("slow")
            seen[item.function] += 1


@pytest.fixture(autouse=True)
def target_has_a_device(request):
    """Without a GPU, a test whose parameter `target` is one of these finds the emulator."""
    target = hasattr(request.node, "callspec") and request.node.callspec.params.get("target")
    if target in ("cuda", "hip", "metal"):
        from fusec.runtime.gpu import discovery
        from tests.runtime.nvidia import gpu_or_emulator, is_emulated
        from tests.shims import gpu_or_shim

        if is_emulated(device := gpu_or_emulator() if target == "cuda" else gpu_or_shim(target)):
            request.getfixturevalue("monkeypatch").setitem(discovery._found, target, [device])
    elif target in ("vulkan", "webgpu", "stablehlo"):
        from tests.e2e.shaders import device_of

        device_of(target)


@pytest.fixture(autouse=True, scope="session")
def pocl_has_a_linker():
    """It links each kernel with the tools that come with gcc, and aborts without them."""
    from fusec.runtime.gpu.opencl import OpenCLDevice

    def build_or_skip(device, *arguments, build=OpenCLDevice.build, **options):
        if "Portable Computing Language" in device.driver and not shutil.which("gcc"):
            missing("PoCL needs a linker; apt install gcc libc6-dev")
        return build(device, *arguments, **options)

    with patch.object(OpenCLDevice, "build", build_or_skip):
        yield

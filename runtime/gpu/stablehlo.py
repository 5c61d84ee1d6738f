"""The devices of XLA's PJRT clients, which jax finds and opens."""

from collections import deque
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from threading import Lock
from typing import Any, Literal, cast

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import memory
from fusec.runtime.gpu import discovery
from fusec.runtime.gpu.device import Handle, OutOfMemory, Unavailable, start_of
from fusec.runtime.memory import describe_bytes

_LOG_LINES = 5
_MOST_UNFINISHED = 32
_OLDEST_JAX = (0, 10)
_REMEDY = "pip install 'fusec[stablehlo]'"
COMPILE_OPTIONS = {
    "xla_allow_excess_precision": False,
    "xla_cpu_enable_fast_math": False,
    "xla_cpu_enable_fast_min_max": False,
    # With this library on, a bf16 product whose result is transposed compiles and then cannot run.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_gpu_enable_fast_min_max": False,
    "xla_gpu_exclude_nondeterministic_ops": True,
}
"""They keep NaN, roundings, and the same bits from run to run, whatever `XLA_FLAGS` says."""


@cache
def _jax() -> Any:
    try:
        jax = import_module("jax")
        import_module("jax.extend.backend")
    except (ImportError, RuntimeError) as error:  # The second is for a jaxlib that does not fit.
        raise Unavailable(f"running StableHLO needs jax ({error}); install it: {_REMEDY}") from None
    if jax.__version_info__ < _OLDEST_JAX:
        raise Unavailable(f"jax {jax.__version__} is too old for StableHLO; upgrade it: {_REMEDY}")
    return jax


@dataclass(eq=False)
class XlaDevice:
    """It compiles whole programs and owns their memory, so it has no kernels and no arena."""

    name: str
    kind: Literal["gpu", "accelerator", "cpu"]
    driver: str
    handle: Handle
    _unfinished: deque[Handle] = field(default_factory=deque[Handle], init=False, repr=False)
    """Buffers that nobody has waited for. A CPU's calls can end in any order."""
    _lock: Lock = field(default_factory=Lock, init=False, repr=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}, {self.driver})"

    @contextmanager
    def _reporting(self, action: str) -> Generator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            log = start_of(error, _LOG_LINES)
            problem = f"XLA failed to {action} on {self.name}: {log}"
            raise (OutOfMemory if "RESOURCE_EXHAUSTED" in log else FusecError)(problem) from None

    def require(self, size: int, purpose: str) -> None:
        """XLA may end the process if it is asked to compile for far more than there is."""
        if self.kind == "cpu":
            memory.require(size, purpose)
            return
        statistics: dict[str, int] = self.handle.memory_stats() or {}
        if size > (most := statistics.get("bytes_limit", size)):
            raise OutOfMemory(
                f"{purpose} needs {describe_bytes(size)} of memory, "
                f"and XLA has {describe_bytes(most)} on {self.name}"
            )

    def compile(self, text: str, purpose: str) -> Handle:
        with self._reporting(f"compile {purpose}"):
            options = _jax().extend.backend.get_compile_options(
                num_replicas=1,
                num_partitions=1,
                device_assignment=np.array([[self.handle]]),
                env_options_overrides=dict(COMPILE_OPTIONS),
                backend=self.handle.client,
            )
            program = self.handle.client.compile_and_load(text, [self.handle], options)
        if self.kind == "cpu":
            self.require(program.get_compiled_memory_stats().temp_size_in_bytes, purpose)
        return program

    def optimised_text(self, program: Handle) -> str:
        with self._reporting("print a program"):
            return program.hlo_modules()[0].to_string()

    def upload(self, dense: Array) -> Handle:
        """The buffer may read `dense` at any time while it lives."""
        jax = _jax()
        # Otherwise jax narrows 64-bit types. The setting is this thread's, and ends with the block.
        with self._reporting("copy a tensor"), jax.enable_x64(True):
            return jax.device_put(dense, self.handle)

    def run(self, program: Handle, buffers: Sequence[Handle]) -> list[Handle]:
        """Does not wait."""
        with self._reporting("run a call"):
            results = program.execute_sharded(buffers).disassemble_into_single_device_arrays()
        return [only for (only,) in results]

    def watch(self, buffer: Handle) -> None:
        """Has `synchronize` wait for it."""
        with self._lock:
            self._unfinished.append(buffer)
        self._finish(leaving=_MOST_UNFINISHED)

    def synchronize(self) -> None:
        discovery.refuse_after_fork()
        self._finish(leaving=0)

    def _finish(self, leaving: int) -> None:
        """Forgets the buffers that are ready, and waits for the oldest until few are left."""
        pending = self._unfinished
        with self._lock, self._reporting("run a call"):
            while pending and (len(pending) > leaving or pending[0].is_ready()):
                pending.popleft().block_until_ready()

    def view(self, buffer: Handle) -> Array:
        """Read-only, once it is computed."""
        with self._reporting("run a call"):
            return _jax().device_get(buffer)


def devices() -> list[XlaDevice]:
    jax = _jax()
    try:
        clients = jax.extend.backend.backends()
    except (AssertionError, RuntimeError) as error:
        reason = str(error) or f"there is none for JAX_PLATFORMS={jax.config.jax_platforms}"
        raise Unavailable(f"jax cannot open a device: {reason}") from None
    kinds: dict[str, Literal["gpu", "cpu"]] = {"gpu": "gpu", "cpu": "cpu"}
    return [
        XlaDevice(
            name=device.device_kind,
            kind=kinds.get(device.platform, "accelerator"),
            driver=f"XLA {platform}, jax {jax.__version__}",
            handle=device,
        )
        for platform, client in clients.items()
        for device in client.local_devices()
    ]


def find_device(wanted: object = None) -> XlaDevice:
    """Discovery reads only a device's name, kind and driver."""
    return cast(XlaDevice, discovery.find_device("stablehlo", wanted))

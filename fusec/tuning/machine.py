"""The chip that candidates run on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.options import Options
from fusec.runtime import memory
from fusec.runtime.arguments import DeviceArray
from fusec.runtime.executable import Runner, runner_for
from fusec.runtime.gpu.device import Unavailable
from fusec.runtime.plan import Plan


@dataclass(frozen=True)
class Machine:
    options: Options
    name: str
    identity: tuple[str, ...]
    """Everything about it, and about how code is made for it, that a measurement depends on."""
    spent: list[float] = field(default_factory=list[float])
    """The seconds of one compilation's budget that each earlier tuner took."""

    @staticmethod
    def of(options: Options) -> "Machine":
        """Refuses options whose code cannot run here."""
        return _gpu(options) if options.is_gpu else _cpu(options)

    def load(self, plan: Plan) -> Runner:
        return runner_for(plan, self.options.threads, self.options.device)

    def place(self, arrays: Sequence[Array], runner: Runner) -> Sequence[Array | DeviceArray]:
        """Copies that lie as a model's intermediates do: aligned, and where the kernels run."""
        if self.options.is_gpu:
            return [runner.to_device(array) for array in arrays]
        return memory.resident(arrays)


def _cpu(options: Options) -> Machine:
    from fusec.runtime.cpu import jit

    chip, model = options.chip, jit.host_chip()
    if reason := jit.obstacle(chip.triple, chip.features):
        raise FusecError(f"cannot tune for {chip.name}, whose code does not run here: {reason}")
    threads = chip.target.threads
    name = f"{model} with {threads} thread{'s' * (threads != 1)}"
    return Machine(options, name, (name, repr(chip), f"-O{options.opt_level}"))


def _gpu(options: Options) -> Machine:
    try:
        options = options.on_device()
    except Unavailable as error:
        raise FusecError(f"cannot tune for {options.target} without a device: {error}") from None
    target, device = options.gpu, options.gpu_device
    assert device is not None
    limits = device.limits
    if target.group_threads > limits.group_threads or target.local_bytes > limits.local_bytes:
        raise FusecError(
            f"cannot tune for {options.arch} on {device.name}, which has smaller work-groups or "
            "less local memory; leave the architecture out, or choose another device"
        )
    identity = options.target, str(device), repr(target), f"-O{options.opt_level}"
    return Machine(options, device.name, identity)

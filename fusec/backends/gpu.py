"""Source text for a GPU, which its driver builds when the plan first runs."""

from collections.abc import Sequence
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from fusec.dialects.attributes import tensor_of
from fusec.dialects.kernel import element_of, local_bytes_of
from fusec.dialects.target import Target
from fusec.dialects.tensor_cores import TensorMapOp
from fusec.errors import FusecError
from fusec.formulas import Formulas
from fusec.lowering.source import emit, syntax_for
from fusec.lowering.source.ptx import chip_for
from fusec.planning import Backend, Built, Step
from fusec.runtime.gpu.device import Device
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.plan import Dispatch, GpuCode, TensorMap


class GpuBackend(Backend):
    def __init__(
        self, platform: str, target: Target, device: Device | None, arch: str | None
    ) -> None:
        super().__init__(platform, target)
        self._syntax, self._device, self._arch = syntax_for(platform), device, arch

    def source(self, module: ModuleOp) -> str:
        return emit(module, self._syntax).text

    def assembly(self, source: str) -> str:
        if self.platform in ("cuda", "hip"):  # Their compilers need no device.
            from fusec.runtime.gpu import hiprtc
            from fusec.runtime.gpu.cuda import nvrtc

            arch = self._arch or (self._device or find_device(self.platform)).limits.arch
            return (nvrtc.ptx if self.platform == "cuda" else hiprtc.assembly)(source, str(arch))
        if self.platform == "vulkan":
            from fusec.runtime.gpu import glslang

            return glslang.assembly(source)
        device = self._device or find_device(self.platform)
        binary = device.binary(device.build(source, wide=False)).rstrip(b"\0")
        with suppress(UnicodeDecodeError):
            if b"\0" not in binary:
                return binary.decode()
        raise FusecError(
            f"the driver of {device.name} gives a binary, and no assembly; use --emit source"
        )

    def build(self, module: ModuleOp, steps: Sequence[Step], formulas: Formulas) -> Built:
        printed = emit(module, self._syntax)
        local_bytes = {
            f.sym_name.data: local_bytes_of(f) for f in module.ops if isinstance(f, FuncOp)
        }
        dispatches: list[Dispatch] = []
        for op, buffers in steps:
            symbol = op.kernel.data
            signature = printed.signatures[symbol]
            assert op.reach is not None
            dispatches.append(
                Dispatch(
                    symbol=symbol,
                    buffers=buffers,
                    buffer_bytes=tuple(formulas.of(tensor_of(each).bytes) for each in op.buffers),
                    offsets=signature.offsets,
                    tasks=formulas.of(op.tasks.data),
                    threads=signature.threads,
                    local_bytes=local_bytes[symbol],
                    dims=tuple(map(formulas.dims.index, signature.dims)),
                    fails=signature.fails,
                    reach=formulas.of(op.reach.data),
                    maps=tuple(_tensor_map(each, formulas) for each in signature.maps),
                    writes=op.writes.data,
                )
            )
        code = GpuCode(self.platform, printed.text, printed.uses_f64, chip_for(module.walk()))
        return Built(code, tuple(dispatches), tuple(printed.failures), printed.kernel_text)


def _tensor_map(op: TensorMapOp, formulas: Formulas) -> TensorMap:
    assert isinstance(op.buffer, BlockArgument)
    element_bytes = element_of(op.buffer).bytes
    return TensorMap(
        op.buffer.index,
        element_bytes,
        tuple(map(formulas.of, op.sizes.data)),
        tuple(formulas.of(stride * element_bytes) for stride in op.strides.data),
        *(each.data for each in (op.box, op.lower, op.upper, op.steps) if each),
    )

"""Orders kernels so that each reads what is still in cache."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.dialects.analysis import kernels_of, typical
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import model_of
from fusec.dialects.nest import KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics


@dataclass(frozen=True)
class OrderKernels(Pass):
    """Of the kernels that are ready, runs the one whose inputs were touched most recently."""

    name = "order-kernels"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        kernels = kernels_of(module)
        inputs = {kernel: kernel.inputs for kernel in kernels}
        readers: dict[SSAValue, list[KernelOp]] = defaultdict(list)
        missing = dict.fromkeys(kernels, 0)
        for kernel in kernels:
            for value in inputs[kernel]:
                readers[value].append(kernel)
                missing[kernel] += isinstance(value.owner, KernelOp)

        traffic = 0
        touched_at: dict[SSAValue, int] = {}

        def warmth(kernel: KernelOp) -> float:
            cache = compilation.target.l2_bytes
            return sum(
                typical(tensor_of(value).bytes) * cache / (cache + traffic - touched_at[value])
                for value in inputs[kernel]
                if value in touched_at
            )

        block = model_of(module).body.block
        terminator = block.last_op
        assert terminator is not None
        ready = [kernel for kernel in kernels if not missing[kernel]]
        for original in kernels:
            kernel = max(ready, key=warmth)
            ready.remove(kernel)
            kernel.detach()
            block.insert_op_before(kernel, terminator)
            statistics.nodes_modified += kernel is not original
            for value in (*inputs[kernel], *kernel.results):
                traffic += typical(tensor_of(value).bytes)
                touched_at[value] = traffic
            for reader in (each for result in kernel.results for each in readers[result]):
                missing[reader] -= 1
                if not missing[reader]:
                    ready.append(reader)

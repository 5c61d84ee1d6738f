"""Orders kernels so that each reads what is still in cache."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects.analysis import typical
from fusec.dialects.attributes import tensor_of
from fusec.dialects.nest import KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.walks import stretches_of

MOST_CANDIDATES = 64
"""Weighing every ready kernel at every step would take quadratic time in a wide graph."""
FEW_READERS = 8


class _Touch(NamedTuple):
    size: int
    traffic: int
    """The bytes that all kernels had moved by then."""


@dataclass(frozen=True)
class OrderKernels(Pass):
    """Of the kernels that are ready, runs the one whose inputs were touched most recently.

    One that only writes the model's outputs goes first, since waiting would keep its inputs alive.
    """

    name = "order-kernels"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for ops, end in stretches_of(module):
            kernels = [op for op in ops if isinstance(op, KernelOp)]
            self._order(kernels, end, compilation.target.l2_bytes, statistics)

    def _order(
        self, kernels: list[KernelOp], end: Operation, cache: int, statistics: Statistics
    ) -> None:
        inputs = {kernel: kernel.inputs for kernel in kernels}
        readers: dict[SSAValue, list[KernelOp]] = defaultdict(list)
        missing = dict.fromkeys(kernels, 0)
        for kernel in kernels:
            for value in inputs[kernel]:
                readers[value].append(kernel)
                missing[kernel] += value.owner in missing

        freeing = {x for x in kernels if missing[x] and not any(map(readers.get, x.results))}
        ready = _Ready(inputs, freeing, cache)
        for kernel in kernels:
            if not missing[kernel]:
                ready.add(kernel)
        for original in kernels:
            kernel = ready.take()
            kernel.detach()
            Rewriter.insert_op(kernel, InsertPoint.before(end))
            statistics.nodes_modified += kernel is not original
            for reader in (each for result in kernel.results for each in readers[result]):
                missing[reader] -= 1
                if not missing[reader]:
                    ready.add(reader)


class _Ready:
    """The kernels whose inputs all exist, and what is in the cache."""

    def __init__(
        self, inputs: dict[KernelOp, list[SSAValue]], freeing: set[KernelOp], cache: int
    ) -> None:
        self._inputs, self._freeing, self._cache = inputs, freeing, cache
        self._arrivals = count()
        self._kernels: OrderedDict[KernelOp, int] = OrderedDict()
        self._readers: dict[SSAValue, OrderedDict[KernelOp, None]] = defaultdict(OrderedDict)
        self._traffic = 0
        self._touches: OrderedDict[SSAValue, _Touch] = OrderedDict()
        """The latest comes last."""

    def add(self, kernel: KernelOp) -> None:
        self._kernels[kernel] = next(self._arrivals)
        for value in self._inputs[kernel]:
            self._readers[value][kernel] = None

    def take(self) -> KernelOp:
        kernel = max(
            self._candidates(), key=lambda each: (each in self._freeing, self._warmth(each))
        )
        del self._kernels[kernel]
        for value in self._inputs[kernel]:
            del self._readers[value][kernel]
        for value in (*self._inputs[kernel], *kernel.results):
            size = typical(tensor_of(value).bytes)
            self._traffic += size
            self._touches[value] = _Touch(size, self._traffic)
            self._touches.move_to_end(value)
        return kernel

    def _candidates(self) -> Iterable[KernelOp]:
        """Oldest first. Of many, only the oldest, and some readers of the latest tensors."""
        if len(self._kernels) <= MOST_CANDIDATES:
            return self._kernels
        latest = islice(reversed(self._touches), MOST_CANDIDATES)
        readers = (x for value in latest for x in islice(self._readers.get(value, ()), FEW_READERS))
        found = {next(iter(self._kernels)), *islice(readers, MOST_CANDIDATES)}
        return sorted(found, key=self._kernels.__getitem__)

    def _warmth(self, kernel: KernelOp) -> float:
        return sum(
            touch.size * self._cache / (self._cache + self._traffic - touch.traffic)
            for touch in map(self._touches.get, self._inputs[kernel])
            if touch
        )

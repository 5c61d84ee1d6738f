"""How a window moves along an axis, for pools and convolutions."""

from collections.abc import Sequence
from dataclasses import dataclass

from fusec.dialects import graph, index
from fusec.dialects.index import Index, Shape
from fusec.lowering.stablehlo.views import spread
from fusec.lowering.stablehlo.writer import Value


@dataclass(frozen=True)
class Window:
    """Position `o` and tap `t` meet the input at `o * stride + t * dilation - before`."""

    size: Index
    count: Index
    """Of its positions."""
    stride: int = 1
    dilation: int = 1
    before: Index = 0
    spacing: int = 1
    """The input's elements are taken to lie this far apart, with zeros between."""

    @property
    def reach(self) -> Index:
        return (self.size - 1) * self.dilation + 1

    def after(self, extent: Index) -> Index:
        """Of the paddings that give `count`, the nearest to `before`: cuDNN wants them equal."""
        covered = self.before + spread(extent, self.spacing)
        least = (self.count - 1) * self.stride + self.reach - covered
        return index.maximum(least, index.minimum(self.before, least + self.stride - 1))


def windows_of(op: graph.WindowOp, sizes: Shape, counts: Shape) -> list[Window]:
    steps = zip(sizes, counts, op.stride.data, op.dilation.data, op.padding.data, strict=True)
    return [Window(*each) for each in steps]


def padding(x: Value, windows: Sequence[Window]) -> str:
    """The amounts before and after each of the last axes."""
    axes = zip(x.shape[-len(windows) :], windows, strict=True)
    pairs = (x.writer.sizes((each.before, each.after(extent))) for extent, each in axes)
    return f"[{', '.join(pairs)}]"

"""What a row of the GPU table says. It needs neither PyTorch nor a GPU:

row = ROWS["softmax"]
exe = fusec.compile(fusec.parse(row.source()), target="opencl", weights=row.weights())
exe(*row.inputs().values())
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.row import Arrays, Bytes, Flops, format_shape

TOLERANCES = {"f32": 1e-4, "f16": 1e-2}
NUMPY_TYPES = {"f32": np.float32, "f16": np.float16, "i64": np.int64, "bool": np.bool_}
TYPE_NAMES = {np.dtype(numpy_type): name for name, numpy_type in NUMPY_TYPES.items()}

LAYOUT_FUNCTIONS = """\
fn channels_first(x) { return transpose(x, [0, 3, 1, 2]) }
fn channels_last(x) { return transpose(x, [0, 2, 3, 1]) }
"""


@dataclass(frozen=True)
class Normal:
    """Random data of the row's type, drawn only when it is asked for."""

    shape: tuple[int, ...]
    mean: float = 0.0
    deviation: float = 1.0

    def draw(self, random: np.random.Generator, dtype: str) -> NDArray[Any]:
        values = random.standard_normal(self.shape, np.float32)
        values *= self.deviation
        values += self.mean
        return values.astype(NUMPY_TYPES[dtype], copy=False)


Data = Mapping[str, Normal | NDArray[Any]]


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    cost: Flops | Bytes
    dtype: str = "f32"
    input_data: Data
    weight_data: Data = field(default_factory=dict)
    channels_last: bool = False
    """Whether fusec's 4-D inputs and outputs are NHWC. `torch` always indexes them as NCHW."""
    library: str = ""
    """Declarations that `fg` uses."""
    fg: str
    """What the graph returns."""
    torch: Callable[..., Any]
    """From `torch.nn.functional`, the inputs and a dict of weights, to a tensor or a tuple."""
    goals: Mapping[str, float] = field(default_factory=dict)
    """The ratio to reach, for each target that has one."""

    @property
    def shape(self) -> str:
        return format_shape(next(iter(self.input_data.values())).shape)

    @property
    def tolerance(self) -> float:
        return TOLERANCES[self.dtype]

    def inputs(self) -> Arrays:
        """In the order that the graph takes them."""
        return self._arrays(self.input_data, seed=0)

    def weights(self) -> Arrays:
        return self._arrays(self.weight_data, seed=1)

    def source(self) -> str:
        """A whole `.fg` program, with every dimension fixed."""
        inputs = ", ".join(
            f"{name}: {self._type_name(data)}{list(data.shape)}"
            for name, data in self.input_data.items()
        )
        layouts = LAYOUT_FUNCTIONS if self.channels_last else ""
        return f"{self.library}{layouts}graph bench({inputs}) {{\n  return {self.fg}\n}}\n"

    def _type_name(self, data: Normal | NDArray[Any]) -> str:
        return self.dtype if isinstance(data, Normal) else TYPE_NAMES[data.dtype]

    def _arrays(self, data: Data, seed: int) -> Arrays:
        random = np.random.default_rng(seed)
        return {
            name: each.draw(random, self.dtype) if isinstance(each, Normal) else each
            for name, each in data.items()
        }

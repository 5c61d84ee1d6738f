"""A Hypothesis strategy for valid `.fg` graphs.

Every intermediate holds whole numbers that are small enough for f32 to be exact, so no order of
summation changes them and no error can build up. Only the last operation of an output may round.
"""

import math
import re
from dataclasses import dataclass

from hypothesis import strategies as st

from fusec.dialects import index
from fusec.dialects.index import Dim
from tests.e2e.case import Case, weight, whole

DIMS = Dim("n"), Dim("m")
LARGEST_DIM = 19
EXTENTS = (2, 1, 3, 4, 6, 8, 9, 17, 32)
MAX_ELEMENTS = 20_000
MAX_MAGNITUDE = 2**15
"""Small enough that an error of 1 is outside the tolerance."""
DATA_MAGNITUDE = 3


def largest(extent):
    return index.evaluate(extent, {dim.name: LARGEST_DIM for dim in DIMS})


def smallest(extent):
    return index.evaluate(extent, {dim.name: 0 for dim in DIMS})


def changed(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


@dataclass(frozen=True)
class Value:
    text: str
    shape: tuple
    bound: int
    """No element is larger in magnitude."""

    def __str__(self):
        return self.text

    @property
    def rank(self):
        return len(self.shape)


class Program:
    """Each step takes a value and gives an expression of it, or None where it does not apply."""

    def __init__(self, draw):
        self.draw = draw
        self.declarations, self.makers, self.weights, self.lines = [], {}, {}, []
        shape = draw(st.lists(st.sampled_from(EXTENTS[:7] + DIMS * 2), min_size=2, max_size=4))
        self.extents = EXTENTS + tuple(dim for dim in DIMS if dim in shape)
        self.values = [self.input(tuple(shape))]

    def choose(self, *options):
        return self.draw(st.sampled_from(options))

    def axis(self, x):
        return self.choose(*reversed(range(x.rank)))

    def input(self, shape, dtype="f32", low=-DATA_MAGNITUDE, high=DATA_MAGNITUDE):
        name = f"x{len(self.declarations)}"
        self.declarations.append(f"{name}: {dtype}{list(shape)}")
        self.makers[name] = whole(low, high)
        return Value(name, shape, DATA_MAGNITUDE)

    def operand(self, shape):
        """An earlier value of this shape, or a new weight or input."""
        earlier = [value for value in self.values if value.shape == shape]
        if earlier and self.choose(True, True, False):
            return self.choose(*earlier)
        if all(isinstance(extent, int) for extent in shape) and self.choose(True, False):
            name = f"w{len(self.weights)}"
            self.weights[name] = weight(*shape, make=whole(-DATA_MAGNITUDE, DATA_MAGNITUDE))
            return Value(f'weight("{name}")', shape, DATA_MAGNITUDE)
        return self.input(shape)

    def grow(self):
        x = self.choose(self.values[-1], self.values[-1], self.choose(*self.values))
        y = self.choose(*(STEPS if x.rank else STEPS[:2]))(self, x)
        if y is None or y.rank > 5 or math.prod(map(largest, y.shape)) > MAX_ELEMENTS:
            return
        if y.bound < 2**24:
            text, bound = (f"({y}) % 7", 6) if y.bound > MAX_MAGNITUDE else (y.text, y.bound)
            self.values.append(Value(f"v{len(self.lines)}", y.shape, bound))
            self.lines.append(f"{self.values[-1]} = {text}")

    # Elementwise

    def unary(self, x):
        text, bound = self.choose(
            (f"-{x}", x.bound),
            (f"relu({x})", x.bound),
            (f"{x} * 1 - 0", x.bound),
            (f"{x} * 2 + 1", 2 * x.bound + 1),
            (f"floor({x} / 4)", x.bound),
            (f"cast(cast({x}, i32) & 5, f32)", 5),
            (f"cast(cast({x}, f64), f32)", x.bound),
            # Costly functions sway fusion. At whole numbers these two are far from a tie.
            (f"round(8 * tanh({x}))", 8),
            (f"round(16 * exp(-abs({x})))", 16),
        )
        return Value(text, x.shape, bound)

    def binary(self, x):
        shape = tuple(self.choose(extent, extent, 1) for extent in x.shape)
        y = self.operand(self.choose(x.shape, shape, shape[1:], x.shape[-1:]))
        text = self.choose("{} + {}", "{1} - {0}", "maximum({}, {})", "where({0} < {1}, {0}, 1)")
        if self.choose(False, False, True):
            return Value(f"{x} * {y}", x.shape, x.bound * y.bound)
        return Value(text.format(x, y), x.shape, x.bound + y.bound)

    # Views

    def transpose(self, x):
        order = self.draw(st.permutations(range(x.rank)))
        return Value(f"transpose({x}, {order})", tuple(x.shape[d] for d in order), x.bound)

    def reshape(self, x):
        """Merges up to two axes, then splits the result."""
        axis = self.axis(x)
        size = index.product(x.shape[axis : axis + 2])
        factor = self.choose(*(f for f in (1, 2, 3, 4) if size % f == 0))
        parts = self.choose([size], [factor, size // factor], [size // factor, factor])
        shape = (*x.shape[:axis], *parts, *x.shape[axis + 2 :])
        return Value(f"reshape({x}, {list(shape)})", shape, x.bound)

    def slice(self, x):
        axis = self.axis(x)
        extent, step = x.shape[axis], self.choose(1, -1, 2, -3)
        start = self.choose(*range(min(3, smallest(extent) + 1))) if step > 0 else 0
        count = index.ceil_div(extent - start, abs(step))
        text = f"{x}[{':, ' * axis}{start or ''}::{step}]"
        return Value(text, changed(x.shape, axis, count), x.bound) if count != 0 else None

    def broadcast(self, x):
        axis = self.axis(x)
        shape = changed(x.shape, axis, x.shape[axis], self.choose(*self.extents))
        return Value(f"broadcast_to(expand_dims({x}, {axis + 1}), {list(shape)})", shape, x.bound)

    def pad(self, x):
        widths = [self.choose([0, 0], [0, 0], [1, 1], [0, 2], [3, 0]) for _ in x.shape]
        shape = tuple(extent + sum(pair) for extent, pair in zip(x.shape, widths, strict=True))
        return Value(f"pad({x}, {widths}, value={self.choose(0, 1)})", shape, x.bound)

    def concat(self, x):
        axis = self.axis(x)
        y = self.operand(changed(x.shape, axis, self.choose(x.shape[axis], *self.extents)))
        shape = changed(x.shape, axis, x.shape[axis] + y.shape[axis])
        text = self.choose(f"concat([{x}, {y}], {axis})", f"concat([{y}, {x}], {axis})")
        return Value(text, shape, max(x.bound, y.bound))

    def take(self, x):
        axis, count = self.axis(x), self.choose(*self.extents)
        if not (extent := smallest(x.shape[axis])):
            return None
        indices = self.input((count,), "i32", -extent, extent - 1)
        return Value(f"take({x}, {indices}, {axis})", changed(x.shape, axis, count), x.bound)

    # Reductions and contractions

    def reduce(self, x):
        axes = sorted({self.axis(x), self.axis(x)})
        call = self.choose(f"sum({x}, {axes}", f"max({x}, {axes}, initial=-1")
        bound = x.bound * math.prod(largest(x.shape[axis]) for axis in axes)
        shape = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
        return self.choose(
            Value(f"{call})", shape, bound),
            Value(f"{x} - {call}, keepdims=true)", x.shape, x.bound + bound),
        )

    def scan(self, x):
        axis = self.axis(x)
        return Value(f"cumsum({x}, {axis})", x.shape, x.bound * largest(x.shape[axis]))

    def matmul(self, x):
        *outer, inner = x.shape
        batch = self.choose((), tuple(outer[:-1]))
        columns = self.choose(*outer[-1:], *self.extents)
        transposed = self.choose(False, True)
        y = self.operand((*batch, columns, inner) if transposed else (*batch, inner, columns))
        bound = x.bound * y.bound * largest(inner)
        return Value(f"{x} @ {y}{'.mT' * transposed}", (*outer, columns), bound)

    def _window(self, x, dilation, padding):
        """A size and stride that fit, and the positions that they give."""
        room = min(map(smallest, x.shape[2:])) + 2 * padding
        size = self.choose(*(k for k in (1, 3, 2) if dilation * (k - 1) < room))
        stride, span = self.choose(1, 2), dilation * (size - 1) + 1
        return size, stride, [(extent + 2 * padding - span) // stride + 1 for extent in x.shape[2:]]

    def conv(self, x):
        if x.rank < 3 or not isinstance(channels := x.shape[1], int):
            return None
        groups = self.choose(1, *(g for g in (1, 2, channels) if channels % g == 0))
        dilation = self.choose(1, 1, 2)
        padding = self.choose(1, 2, int(min(map(smallest, x.shape[2:])) == 0))
        size, stride, space = self._window(x, dilation, padding)
        w = self.operand((groups * self.choose(1, 3, 8), channels // groups, *[size] * len(space)))
        text = f"conv({x}, {w}, None, {stride}, {padding}, {dilation}, {groups})"
        return Value(
            text, (x.shape[0], w.shape[0], *space), x.bound * w.bound * math.prod(w.shape[1:])
        )

    def pool(self, x):
        if x.rank < 3 or min(map(smallest, x.shape[2:])) == 0:
            return None
        size, stride, space = self._window(x, dilation=1, padding=0)
        return Value(f"max_pool({x}, {size}, {stride})", (*x.shape[:2], *space), x.bound)

    def finish(self, x):
        """An output: `x` itself, or a well-conditioned formula of it."""
        kind = self.choose(*["plain", "plain", "softmax", "norm", "attention"][: 2 + 2 * x.rank])
        if kind == "softmax":
            return f"softmax({x}, {self.axis(x)})"
        if kind == "norm":
            return f"layer_norm(clip({x}, -4, 4), eps=1)"
        if kind == "attention":
            values = self.operand((x.shape[-1], self.choose(*self.extents)))
            return f"softmax({x}) @ sign({values})"
        return x.text


STEPS = (
    Program.unary,
    Program.binary,
    Program.binary,
    Program.reduce,
    Program.reduce,
    Program.matmul,
    Program.matmul,
    Program.conv,
    Program.conv,
    Program.transpose,
    Program.reshape,
    Program.slice,
    Program.broadcast,
    Program.pad,
    Program.concat,
    Program.take,
    Program.scan,
    Program.pool,
)


@st.composite
def random_cases(draw):
    program = Program(draw)
    for _ in range(draw(st.integers(3, 12))):
        program.grow()
    # Returning every value that nothing reads leaves no dead code.
    read = {word for line in program.lines for word in re.findall(r"v\d+", line.partition("=")[2])}
    ends = [x for x in program.values[1:] if x.text not in read]
    others = draw(st.lists(st.sampled_from(program.values), min_size=0 if ends else 1, max_size=1))
    outputs = [program.finish(x) for x in ends + others]
    body = "".join(f"  {line}\n" for line in (*program.lines, f"return {', '.join(outputs)}"))
    run = st.fixed_dictionaries(
        {dim.name: st.sampled_from([5, 1, 0, 8, LARGEST_DIM]) for dim in DIMS}
    )
    return Case(
        "random",
        f"graph g({', '.join(program.declarations)}) {{\n{body}}}",
        inputs=program.makers,
        weights=program.weights,
        runs=[{"n": 3, "m": 11}, draw(run)],
    )

"""Random `.fg` graphs, each with the names of the features that it has.

Every intermediate holds whole numbers or NaN, and every sum of floats is small enough for f32 to be
exact. So no order of summation changes a value, and half types round the same way everywhere. Only
the last formula of an output may differ from the reference at all.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from hypothesis import strategies as st

from fusec.dialects import index
from fusec.dialects.index import Dim
from fusec.dtypes import DType
from tests.e2e.case import EXACT, ROUNDED, Case, weight

F16, BF16, F32, F64, I32, I64, U64 = map(DType, ("f16", "bf16", "f32", "f64", "i32", "i64", "u64"))
INTEGERS = I32, I32, I32, I64, U64, *map(DType, ("i8", "u8", "i16", "u16", "u32"))
DIMS = Dim("n"), Dim("m")
DATA_MAGNITUDE = 3
TILE = 48
"""No register tile, and no GPU's smallest tile, has a longer side."""


@dataclass(frozen=True)
class Scale:
    extents: tuple[int, ...]
    named: tuple[int, ...]
    """What the largest size of a named dimension may be."""
    elements: int
    """The most in one tensor."""
    ranks: tuple[int, ...] = (1, 2, 2, 3, 3, 4, 4)
    favoured: tuple[str, ...] = ()
    """Steps that are tried a third of the time."""


SMALL = Scale((1, 1, 2, 3, 4, 6, 8, 9, 16, 17, 32), (8, 19), 20_000)
LARGE = Scale((1, 2, 3, 16, 31, 48, 64, 64, 65, 96, 128, 130, 256, 515), (64, 67, 129), 300_000)
LONG = Scale((1, 2, 3, 5, 8, 1024, 2500, 4099, 33_000), (1025, 5000), 200_000)
MATRICES = Scale(
    (2, 48, 64, 65, 96, 128, 130, 200), (64, 131), 200_000, (2, 2, 3), ("matmul",) * 3 + ("einsum",)
)
IMAGES = Scale((1, 2, 8, 14, 16, 23, 32, 64), (9, 30), 200_000, (4,), ("conv",) * 3 + ("pool",))
SCALES = (SMALL,) * 4 + (LARGE, MATRICES) * 2 + (IMAGES, LONG)
MOST_PRODUCTS = 40_000_000


class OutputTolerance:
    """Outputs are exact, unless their names say otherwise."""

    def check(self, name, actual, expected):
        (ROUNDED if name.startswith("rounded") else EXACT).check(name, actual, expected)


@dataclass(frozen=True)
class Value:
    text: str
    shape: tuple
    dtype: DType
    bound: int
    """No element is larger in magnitude."""

    def __str__(self):
        return self.text

    @property
    def rank(self):
        return len(self.shape)

    def to(self, text, shape=None, **changes):
        return replace(self, text=text, shape=self.shape if shape is None else shape, **changes)


def wrapped(x):
    """With the bound of its whole type, if it is an integer that may have left that range."""
    may_wrap = x.dtype.is_unsigned or x.bound > x.dtype.limits[1]
    return replace(x, bound=256**x.dtype.bytes) if may_wrap else x


def changed(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def is_fixed(shape):
    return all(isinstance(extent, int) for extent in shape)


def total_type(dtype):
    return dtype if dtype.is_float else I64 if dtype.limits[0] else U64


def _data(low, high, has_nan):
    def make(rng, shape):
        data = np.asarray(rng.integers(low, high, shape, endpoint=True))
        if has_nan and data.size:
            data = data.astype(float)
            data.flat[rng.integers(data.size)] = np.nan
        return data

    return make


class Program:
    """Each step takes a value and gives an expression of it, or None where it does not apply."""

    def __init__(self, random, scale, has_f64=True):
        self.random, self.scale = random, scale
        self.types = (F32,) * 9 + (F16, BF16) * 4 + (F64,) * 2 * has_f64 + INTEGERS[2:]
        self.declarations, self.makers, self.weights, self.lines = [], {}, {}, []
        self.features, self.noted = set(), set()
        self.has_nan = self.chance(0.12)
        self.lowest = dict.fromkeys("nm", self.choose(0, 0, 0, 1, 3))
        self.highest = {name: self.choose(*scale.named) for name in "nm"}
        self.extents = scale.extents + (0,) * self.chance(0.15)
        named = DIMS * (len(self.extents) // 4) * self.chance(0.6)
        shape = None
        while shape is None or not scale.elements // 300 <= self.count(shape, 1) <= scale.elements:
            shape = tuple(random.choices(self.extents + named, k=self.choose(*scale.ranks)))
        self.dims = [dim for dim in DIMS if dim in shape]
        self.extents += tuple(self.dims) * 2
        self.values = [wrapped(self.input(shape, self.choose(*self.types)))]

    def choose(self, *options):
        return self.random.choice(options)

    def chance(self, share):
        return self.random.random() < share

    def largest(self, extent):
        return index.evaluate(extent, self.highest)

    def smallest(self, extent):
        return index.evaluate(extent, self.lowest)

    def count(self, shape, least=0):
        return prod(max(least, self.largest(extent)) for extent in shape)

    def axis(self, x):
        return self.choose(x.rank - 1, *range(x.rank))

    def extent(self, *others):
        """One that makes no tensor too large beside any of these shapes."""
        room = self.scale.elements // max(self.count(shape, 1) for shape in others)
        return self.choose(*[each for each in self.extents if self.largest(each) <= room] or [1])

    def input(self, shape, dtype, low=-DATA_MAGNITUDE, high=DATA_MAGNITUDE, clean=False):
        name = f"x{len(self.declarations)}"
        self.declarations.append(f"{name}: {dtype}{list(shape)}")
        self.makers[name] = _data(low, high, self.has_nan and dtype.is_float and not clean)
        return Value(name, shape, dtype, max(-low, high))

    def constant(self, shape, dtype, low=-DATA_MAGNITUDE, high=DATA_MAGNITUDE):
        name = f"w{len(self.weights)}"
        self.weights[name] = weight(*shape, dtype=dtype, make=_data(low, high, has_nan=False))
        return Value(f'weight("{name}")', shape, dtype, max(-low, high))

    def operand(self, shape, dtype, clean=False):
        """An earlier value of this type, or a new weight or input. A `clean` one has no NaN."""
        earlier = [x for x in self.values if (x.shape, x.dtype) == (shape, dtype)]
        if earlier and self.chance(0.6) and not (clean and self.has_nan):
            return self.choose(*earlier)
        if is_fixed(shape) and self.chance(0.5):
            return self.constant(shape, dtype)
        return self.input(shape, dtype, clean=clean)

    def positions(self, shape, extent):
        return self.input(shape, self.choose(I32, I64), -extent, extent - 1)

    def grow(self):
        x = self.choose(self.values[-1], self.values[-1], self.choose(*self.values))
        step = self.choose(*(STEPS if x.rank else STEPS[:4]))
        if x.rank and self.scale.favoured and self.chance(1 / 3):
            step = getattr(Program, self.choose(*self.scale.favoured))
        inputs, weights, self.noted = len(self.declarations), dict(self.weights), {step.__name__}
        y = step(self, x)
        if y is None or not self._fits(y):
            self.declarations[inputs:], self.weights = [], weights
            return
        y = wrapped(y)
        if y.dtype.is_float and y.bound > (100 if y.dtype == F16 else 20_000):
            y = y.to(self.choose(f"({y}) % 7", f"clip({y}, -6, 6)"), bound=6)
        elif y.dtype == BF16:
            y = replace(y, bound=y.bound + y.bound // 64)  # It may have been rounded up.
        self.values.append(y.to(f"v{len(self.lines)}"))
        self.lines.append(f"{self.values[-1]} = {y}")
        self.features |= self.noted

    def _fits(self, y):
        is_exact = not y.dtype.is_float or y.bound < (60_000 if y.dtype == F16 else 2**23)
        return is_exact and y.rank <= 5 and self.count(y.shape, 1) <= self.scale.elements

    # Elementwise

    def unary(self, x):
        forms = [
            (f"-{x}", x.bound),
            (f"relu({x})", x.bound),
            (f"abs({x})", x.bound),
            (f"{x} * 1 - 0", x.bound),
            (f"{x} * 2 + 1", 2 * x.bound + 1),
            (f"{x} // 3", x.bound),
            (f"{x} % 5", 5),
            (f"square({x})", x.bound**2),
        ]
        floats = [
            (f"floor({x} / 4)", x.bound),
            (f"cast(cast({x}, i32) & 5, {x.dtype})", 5),
            # Costly functions sway fusion. At whole numbers these two are far from a tie.
            (f"round(8 * tanh({x}))", 8),
            (f"round(16 * exp(-abs({x})))", 16),
        ]
        integers = [(f"~{x}", x.bound + 1), (f"{x} ^ 5", x.bound + 8), (f"sign({x})", 1)]
        text, bound = self.choose(*forms, *(floats * 2 if x.dtype.is_float else integers))
        return x.to(text, bound=bound)

    def binary(self, x):
        shape = tuple(self.choose(extent, extent, 1) for extent in x.shape)
        y = self.operand(self.choose(x.shape, shape, shape[1:], x.shape[-1:]), x.dtype)
        if self.chance(0.3):
            return x.to(f"{x} * {y}", bound=x.bound * y.bound)
        text = self.choose("{} + {}", "{1} - {0}", "maximum({}, {})", "where({0} < {1}, {0}, 1)")
        return x.to(text.format(x, y), bound=x.bound + y.bound)

    def cast(self, x):
        dtype = self.choose(*self.types)
        if dtype.is_float and x.bound > 20_000:
            return x.to(f"cast({x} % 7, {dtype})", dtype=dtype, bound=6)
        return x.to(f"cast({x}, {dtype})", dtype=dtype)

    def iota(self, x):
        if x.rank > 1 and self.chance(0.5):
            return x.to(f"{self.choose('tril', 'triu')}({x}, {self.choose(0, 1, -2)})")
        axis = self.axis(x)
        steps = f"cast(arange({x.shape[axis]}) % 5, {x.dtype})[:{', None' * (x.rank - 1 - axis)}]"
        return x.to(f"{x} + {steps}", bound=x.bound + 4)

    # Views

    def transpose(self, x):
        order = self.random.sample(range(x.rank), x.rank)
        return x.to(f"transpose({x}, {order})", tuple(x.shape[d] for d in order))

    def reshape(self, x):
        """Merges up to two axes, then splits the result."""
        axis = self.axis(x)
        size = index.product(x.shape[axis : axis + 2])
        factor = self.choose(*(f for f in (1, 2, 3, 4, 16) if size % f == 0))
        parts = self.choose([size], [factor, size // factor], [size // factor, factor])
        shape = (*x.shape[:axis], *parts, *x.shape[axis + 2 :])
        return x.to(f"reshape({x}, {list(shape)})", shape)

    def slice(self, x):
        axis = self.axis(x)
        extent, step, before = x.shape[axis], self.choose(1, 1, -1, 2, -3), f"{x}[{':, ' * axis}"
        room = self.smallest(extent)
        if room and self.chance(0.15):
            return x.to(f"{before}{self.choose(0, -1, room // 2)}]", changed(x.shape, axis))
        start = min(room // 2, self.choose(0, 1, 2)) if step > 0 else 0
        cut = min(room // 3, self.choose(0, 1, 5)) if step > 0 else 0
        count = index.ceil_div(extent - start - cut, abs(step))
        return x.to(f"{before}{start or ''}:{-cut or ''}:{step}]", changed(x.shape, axis, count))

    def broadcast(self, x):
        axis = self.random.randint(0, x.rank)
        shape = (*x.shape[:axis], self.extent(x.shape), *x.shape[axis:])
        return x.to(f"broadcast_to(expand_dims({x}, {axis}), {list(shape)})", shape)

    def pad(self, x):
        widths = [self.choose([0, 0], [0, 0], [1, 1], [0, 2], [3, 0]) for _ in x.shape]
        shape = tuple(extent + sum(pair) for extent, pair in zip(x.shape, widths, strict=True))
        return x.to(f"pad({x}, {widths}, value={self.choose(0, 1)})", shape, bound=x.bound + 1)

    def concat(self, x):
        axis = self.axis(x)
        lengths = x.shape[axis], self.extent(changed(x.shape, axis))
        shapes = (
            changed(x.shape, axis, self.choose(*lengths)) for _ in range(self.choose(1, 1, 2))
        )
        parts = [x, *(self.operand(shape, x.dtype) for shape in shapes)]
        self.random.shuffle(parts)
        shape = changed(x.shape, axis, sum(part.shape[axis] for part in parts))
        text = f"concat([{', '.join(map(str, parts))}], {axis})"
        return x.to(text, shape, bound=max(part.bound for part in parts))

    # Indexing by data

    def take(self, x):
        axis = self.axis(x)
        if not (extent := self.smallest(x.shape[axis])):
            return None
        shape = changed(x.shape, axis, self.extent(changed(x.shape, axis)))
        if self.chance(0.3):
            return x.to(f"take_along_axis({x}, {self.positions(shape, extent)}, {axis})", shape)
        return x.to(f"take({x}, {self.positions((shape[axis],), extent)}, {axis})", shape)

    def scatter(self, x):
        axis = self.axis(x)
        if not (extent := self.smallest(x.shape[axis])):
            return None
        shape = changed(x.shape, axis, self.extent(changed(x.shape, axis)))
        where, y = self.positions(shape, extent), self.operand(shape, x.dtype)
        how = self.choose("None", '"sum"', '"max"', '"min"')
        bound = x.bound + y.bound * (self.largest(shape[axis]) if how == '"sum"' else 1)
        return x.to(f"scatter({x}, {where}, {y}, {axis}, {how})", bound=bound)

    # Reductions and sweeps

    def reduce(self, x):
        axes = sorted({self.axis(x) for _ in range(self.choose(1, 1, 2, 3))})
        terms = self.count(x.shape[axis] for axis in axes)
        call, dtype, bound = self.choose(
            *[(f"sum({x}, {axes}", total_type(x.dtype), x.bound * terms)] * 4,
            (f"max({x}, {axes}, initial=0", x.dtype, x.bound),
            (f"min({x}, {axes}, initial=2", x.dtype, x.bound + 2),
            (f"prod(sign({x} * 2 + 1), {axes}", total_type(x.dtype), 1),
        )
        if self.chance(0.4):
            text = f"{x} - cast({call}, keepdims=true), {x.dtype})"
            return x.to(text, bound=x.bound + bound)
        shape = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
        return Value(f"{call})", shape, dtype, bound)

    def search(self, x):
        axis = self.axis(x)
        shape, length = changed(x.shape, axis), x.shape[axis]
        if self.smallest(length) and self.chance(0.7):
            text = f"{self.choose('argmax', 'argmin')}({x}, {axis})"
            return Value(text, shape, I64, self.largest(length))
        test = self.choose(f"any({x} > 2, {axis})", f"all({x} < 3, {axis})")
        return x.to(f"cast({test}, {x.dtype})", shape, bound=1)

    def scan(self, x):
        axis, dtype = self.axis(x), total_type(x.dtype)
        if self.chance(0.2):
            return x.to(f"cumprod(sign({x} * 2 + 1), {axis})", dtype=dtype, bound=1)
        bound = x.bound * self.largest(x.shape[axis])
        return x.to(f"cumsum({x}, {axis})", dtype=dtype, bound=bound)

    def sort(self, x):
        axis, flag = self.axis(x), self.choose("true", "false")
        text, shape = f"{{}}({x}, {axis}, {flag})", x.shape
        values, places = text.format("sort"), text.format("argsort")
        if (room := self.smallest(shape[axis])) and self.chance(0.5):
            self.noted = {"top_k"}
            k = min(room, self.choose(1, 2, 5, 40))
            values, places = (f"top_k({x}, {k}, {axis}, {flag})[{n}]" for n in range(2))
            shape = changed(shape, axis, k)
        bound = self.largest(x.shape[axis])
        return self.choose(x.to(values, shape), Value(places, shape, I64, bound))

    def peaks(self, x):
        """A softmax that later steps can read: all but the largest elements underflow to 0."""
        if not x.dtype.is_float:
            return None
        self.noted = {"softmax"}
        return x.to(f"cast(softmax(widen({x}) * 1024, {self.axis(x)}) > 0, {x.dtype})", bound=1)

    # Contractions and windows

    def _product(self, text, x, y, shape, depth):
        sides = self.count(shape[:-1]), self.count(shape[-1:]), self.count(depth)
        if prod(sides) > MOST_PRODUCTS or self.count(y.shape) > self.scale.elements:
            return None
        if min(sides) >= TILE:
            self.noted.add("full tiles")
        return x.to(text, shape, bound=x.bound * y.bound * sides[2])

    def matmul(self, x):
        *outer, inner = x.shape
        batch = self.choose((), tuple(outer[:-1]))
        columns = self.choose(*outer[-1:], *[self.extent(outer, (*batch, inner))] * 3)
        transposed = self.chance(0.5)
        y = self.operand(
            (*batch, columns, inner) if transposed else (*batch, inner, columns), x.dtype
        )
        return self._product(f"{x} @ {y}{'.mT' * transposed}", x, y, (*outer, columns), [inner])

    def einsum(self, x):
        left = "abcde"[: x.rank]
        sizes = dict(zip(left, x.shape, strict=True))
        shared = self.random.sample(left, self.random.randint(0, min(3, x.rank)))
        summed = [letter for letter in shared if self.chance(0.7)]
        kept = [letter for letter in left if letter not in summed]
        sizes["z"] = self.extent(*([sizes[letter] for letter in each] for each in (shared, kept)))
        new = ["z"] * self.chance(0.8)
        right, result = ("".join(self.random.sample(s, len(s))) for s in (shared + new, kept + new))
        y = self.operand(tuple(map(sizes.get, right)), x.dtype)
        text = f'einsum("{left},{right}->{result}", {x}, {y})'
        return self._product(text, x, y, tuple(map(sizes.get, result)), map(sizes.get, summed))

    def quantised(self, x):
        """Bytes less their zero points."""
        if x.dtype.is_float and self.chance(0.6):
            return None
        *outer, inner = x.shape
        columns = self.extent(outer, [inner])
        own, other = (DType(self.choose("u8", "i8")) for _ in range(2))
        make = self.constant if is_fixed((inner, columns)) and self.chance(0.7) else self.input
        y = make((inner, columns), other, *other.limits)
        zero = self.choose(0, 3, self.input(self.choose((), (columns,)), I32))
        text = f"(cast(cast({x}, {own}), i32) - {self.choose(0, 128)}) @ (cast({y}, i32) - {zero})"
        return self._product(text, x.to("", dtype=I32, bound=2**31), y, (*outer, columns), [inner])

    def _window(self, space, padding, dilation):
        """A size and stride that fit, and the positions that they give."""
        room = min(map(self.smallest, space)) + 2 * padding
        size = self.choose(*(k for k in (1, 2, 3, 3, 3, 5) if dilation * (k - 1) < room))
        stride, span = self.choose(1, 1, 2), dilation * (size - 1) + 1
        return size, stride, [(extent + 2 * padding - span) // stride + 1 for extent in space]

    def _groups(self, x):
        """And the output's channels in each."""
        channels = x.shape[1]
        groups = self.choose(1, *(g for g in (1, 2, channels) if channels % g == 0))
        room = max(1, self.scale.elements // self.count(changed(x.shape, 1, groups), 1))
        each = (1, 1, 2) if groups == channels > 2 else (1, 3, 8, 16, 20, 64)
        return groups, min(room, self.choose(*each))

    def _is_image(self, x):
        return x.rank > 2 and is_fixed(x.shape[1:2]) and x.shape[1] > 0

    def conv(self, x):
        if not self._is_image(x):
            return None
        (groups, each), dilation = self._groups(x), self.choose(1, 1, 2)
        padding = self.choose(1, 2, int(min(map(self.smallest, x.shape[2:])) == 0))
        size, stride, space = self._window(x.shape[2:], padding, dilation)
        shape = (x.shape[0], groups * each, *space)
        filters = (groups * each, x.shape[1] // groups, *[size] * len(space))
        how = f"stride={stride}, padding={padding}, dilation={dilation}, groups={groups}"
        if self.chance(0.15) and not self.has_nan:
            self.noted = {"conv gradient"}
            dy = self.operand(shape, x.dtype)
            text = f"conv_grad_weight({x}, {dy}, {list(filters)}, {how})"
            return self._product(text, x, dy, filters, changed(shape, 1))
        w = self.operand(filters, x.dtype, clean=True)
        y = self._product(f"conv({x}, {w}, {how})", x, w, shape, filters[1:])
        if y and x.dtype == F32 and stride == 1 < size and w.text.startswith("weight"):
            # Winograd's method is off by up to 4e-6 of the largest output.
            return y.to(f"round({y})") if y.bound < 100_000 else None
        return y

    def conv_transpose(self, x):
        if not self._is_image(x) or min(map(self.smallest, x.shape[2:])) == 0:
            return None
        (groups, each), size, stride = self._groups(x), self.choose(2, 3, 4), self.choose(1, 2, 2)
        padding = self.choose(0, int(size > 2))
        space = [(extent - 1) * stride + size - 2 * padding for extent in x.shape[2:]]
        w = self.operand((x.shape[1], each, *[size] * len(space)), x.dtype, clean=True)
        text = f"conv_transpose({x}, {w}, stride={stride}, padding={padding}, groups={groups})"
        depth = x.shape[1] // groups, *w.shape[2:]
        y = self._product(text, x, w, (x.shape[0], groups * each, *space), depth)
        if y and x.dtype == F32 and w.text.startswith("weight"):
            return y.to(f"round({y})") if y.bound < 100_000 else None
        return y

    def pool(self, x):
        if x.rank < 3 or min(map(self.smallest, x.shape[2:])) == 0:
            return None
        size, stride, space = self._window(x.shape[2:], padding=0, dilation=1)
        padding = int(size > 1 and self.chance(0.5))
        if padding:
            space = [(extent + 2 - size) // stride + 1 for extent in x.shape[2:]]
        shape, taps = (*x.shape[:2], *space), size ** len(space)
        if x.dtype in (F32, F64) and self.chance(0.4):
            text = f"round(avg_pool({x}, {size}, {stride}, {padding}) * {taps})"
            return x.to(text, shape, bound=x.bound * taps) if x.bound * taps < 2**20 else None
        return x.to(f"max_pool({x}, {size}, {stride}, {padding})", shape)

    # Outputs

    def finish(self, x):
        """A well-conditioned formula of `x`, or None."""
        if not x.dtype.is_float or not x.rank or self.chance(0.5):
            return None
        formula = self.choose(*FORMULAS)
        if text := formula(self, x):
            self.features.add(formula.__name__)
        return text

    def softmax(self, x):
        return f"{self.choose('softmax', 'softmax', 'log_softmax')}({x}, {self.axis(x)})"

    def norm(self, x):
        norm, scale = self.choose("layer_norm", "rms_norm"), self.operand(x.shape[-1:], x.dtype)
        return f"{norm}(clip({x}, -4, 4), {self.choose('None', f'sign({scale})')}, eps=1)"

    def activation(self, x):
        return f"{self.choose('gelu', 'silu', 'sigmoid', 'softplus')}({x})"

    def attention(self, x):
        *outer, size = x.shape
        if x.rank < 2 or self.chance(0.3):
            v = self.operand((size, self.extent(outer, [size])), x.dtype)
            fits = self.count(outer) * self.count(v.shape) < MOST_PRODUCTS
            return f"softmax(widen({x})) @ widen(sign({v}))" if fits else None
        keys = self.extent(outer, (*outer[:-1], size))
        if self.count((*x.shape, keys)) > MOST_PRODUCTS:
            return None
        k, v = (self.operand((*outer[:-1], keys, size), x.dtype) for _ in range(2))
        mask = self.input(self.choose((keys,), (outer[-1], keys)), DType("bool"), 0, 1)
        how = self.choose("", ", causal=true", f", mask={mask}")
        return f"attention(sign({x}), sign({k}), sign({v}), scale=0.25{how})"

    # The whole

    def case(self, steps):
        for _ in range(10 * steps):
            if len(self.lines) < steps:
                self.grow()
        # Returning every value that nothing reads leaves no dead code.
        expressions = (line.partition("=")[2] for line in self.lines)
        readers = Counter(name for text in expressions for name in set(re.findall(r"v\d+", text)))
        ends = [x for x in self.values[1:] if not readers[x.text]]
        ends += [self.choose(*self.values)] * (not ends or self.chance(0.3))
        readers.update(x.text for x in ends)
        names = []
        for x in ends:
            formula = self.finish(x)
            names.append(f"{'rounded' if formula else 'exact'}{len(names)}")
            self.lines.append(f"{names[-1]} = {formula or x}")
        body = "".join(f"  {line}\n" for line in (*self.lines, f"return {', '.join(names)}"))
        runs = self._runs()
        self._note_features(runs, outputs=len(ends), most_readers=max(readers.values()))
        source = f"graph g({', '.join(self.declarations)}) {{\n{body}}}"
        return Case("random", source, OutputTolerance(), self.makers, self.weights, runs)

    def _runs(self):
        names = [dim.name for dim in self.dims]
        between = {n: self.random.randint(self.lowest[n], self.highest[n]) for n in names}
        lowest = {n: self.choose(self.lowest[n], self.lowest[n], between[n]) for n in names}
        ones = {n: max(self.lowest[n], self.choose(1, 1, 2)) for n in names}
        return [{n: self.highest[n] for n in names}, *[between, lowest, ones] * bool(names)]

    def _note_features(self, runs, outputs, most_readers):
        types = {x.dtype for x in self.values}
        fixed = {extent for x in self.values for extent in x.shape if isinstance(extent, int)}
        named = {size for run in runs for size in run.values()}
        found = {
            "f16": F16 in types,
            "bf16": BF16 in types,
            "f32": F32 in types,
            "f64": F64 in types,
            "integer types": not all(dtype.is_float for dtype in types),
            "NaN": self.has_nan and self.values[0].dtype.is_float,
            "named dimension": named,
            "named dimension of 0": 0 in named,
            "named dimension of 1": 1 in named,
            "fixed dimension of 0": 0 in fixed,
            "fixed dimension of 1": 1 in fixed,
            "50,000 elements or more": any(self.count(x.shape) >= 50_000 for x in self.values),
            "weights": self.weights,
            "several outputs": outputs > 1,
            "shared value": most_readers > 1,
        }
        self.features |= {name for name, is_there in found.items() if is_there}


P = Program
STEPS = (
    *(P.unary, P.binary, P.binary, P.cast),  # These take a scalar too.
    *(P.iota, P.transpose, P.transpose, P.reshape, P.slice, P.broadcast, P.pad, P.concat),
    *(P.take, P.scatter, P.reduce, P.reduce, P.search, P.scan, P.sort, P.peaks),
    *(P.matmul, P.matmul, P.einsum, P.quantised, P.conv, P.conv, P.conv, P.conv_transpose),
    *(P.pool, P.pool),
)
FORMULAS = P.softmax, P.norm, P.activation, P.attention, P.attention


def random_cases():
    """A Hypothesis strategy for small graphs that every platform can run."""
    return st.randoms(use_true_random=True).map(
        lambda random: Program(random, SMALL, has_f64=False).case(steps=random.randint(2, 7))
    )

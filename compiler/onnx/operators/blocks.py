"""Operators that move blocks between the channels and the spatial axes."""

from fusec.compiler.builder import elementwise, indexing, views
from fusec.compiler.builder.core import Value, ensure, shape_text
from fusec.compiler.builder.elementwise import cast, widen
from fusec.compiler.onnx.node import Ints, Sizes, operator
from fusec.compiler.onnx.operators.arithmetic import add, mul, trailed
from fusec.compiler.onnx.operators.windows import reached
from fusec.dialects import index
from fusec.dialects.index import Index, Shape
from fusec.dtypes import DType

_DEEP = {"DCR": "nijchw", "CRD": "ncijhw"}
_WIDE = "nchiwj"
"""Orders of axes, where `i` and `j` are the row and the column within a block."""


def _share(x: Value, axis: int, parts: Index) -> Index:
    problem = f"{parts} does not divide axis {axis} of {x}"
    return views.exact_share(x.builder, x.shape[axis], parts, problem)


def _moved(x: Value, extents: Shape, source: str, goal: str) -> Value:
    x = views.reshaped(x, [extents[_WIDE.index(label)] for label in source])
    return views.transpose(x, [source.index(label) for label in goal])


def _check(x: Value, blocksize: int, mode: str) -> None:
    ensure(x.rank == 4, f"{x} is not [batch, channels, height, width]")
    ensure(blocksize > 0, f"blocksize cannot be {blocksize}")
    ensure(mode in _DEEP, f"the mode '{mode}' is unknown")


@operator("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    _check(x, blocksize, mode)
    (n, _, h, w), c = x.shape, _share(x, 1, blocksize**2)
    y = _moved(x, (n, c, h, blocksize, w, blocksize), _DEEP[mode], _WIDE)
    return views.reshaped(y, (n, c, h * blocksize, w * blocksize))


@operator("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    _check(x, blocksize, mode)
    (n, c), h, w = x.shape[:2], _share(x, 2, blocksize), _share(x, 3, blocksize)
    y = _moved(x, (n, c, h, blocksize, w, blocksize), _WIDE, _DEEP[mode])
    return views.reshaped(y, (n, c * blocksize**2, h, w))


@operator("Col2Im")
def columns_to_image(
    x: Value,
    image_shape: Sizes,
    block_shape: Ints,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    """Adds each element to its place in the padded image, and cuts the padding off."""
    rank, builder = len(image_shape), x.builder
    ones, pads = (1,) * rank, pads or (0,) * (2 * rank)
    positive = min(block_shape + strides + dilations) > 0 and min(pads) >= 0
    ensure(positive, "a block, a stride or a dilation is below 1, or a pad below 0")
    padded = [index.total(each) for each in zip(image_shape, pads[:rank], pads[rank:], strict=True)]
    places = elementwise.full(builder, (), 0, DType.I64)
    geometry = zip(padded, block_shape, strides or ones, dilations or ones, strict=True)
    for extent, size, stride, dilation in geometry:
        room = extent - (size - 1) * dilation - 1
        builder.require(room, f"a block does not fit an image of {shape_text(image_shape)}")
        along = reached(builder, room // stride + 1, size, stride, dilation, 0)
        places = add(mul(trailed(places, 2), extent), along)
    places = views.transpose(places, [*range(1, 2 * rank, 2), *range(0, 2 * rank, 2)])
    taps, blocks = index.product(block_shape), index.product(places.shape[rank:])
    x = views.conform(x, (*x.shape[:2], blocks), f"{x} does not hold {blocks} blocks")
    planes = x.shape[0], _share(x, 1, taps)
    updates = views.reshaped(widen(x), (*planes, taps * blocks))
    zeros = elementwise.full(builder, (*planes, index.product(padded)), 0, updates.dtype)
    places = views.broadcast_to(views.flatten(places), updates.shape)
    image = views.reshaped(indexing.scatter(zeros, places, updates, 2, "sum"), (*planes, *padded))
    image = views.strided(image, (0, 0, *pads[:rank]), (1, 1, *ones), (*planes, *image_shape))
    return cast(image, x.dtype)

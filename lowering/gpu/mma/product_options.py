"""The schedules with which one algorithm can run a product on tensor cores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product as combinations
from math import prod

from fusec.dialects.parts import product_in_parts
from fusec.dialects.products import Product
from fusec.dialects.schedule import Fetch, MatrixTiles
from fusec.dialects.target import Target
from fusec.dtypes import DType
from fusec.lowering.gpu.choice import Problem
from fusec.lowering.gpu.mma import accepting, costs
from fusec.lowering.gpu.mma.contraction import scratch_size
from fusec.lowering.gpu.mma.factors import Declined, Factor, terms_of
from fusec.lowering.gpu.mma.options import Option, accepted, staged

GROUP_SHAPES = (
    *((128, 256, 64, 256), (256, 128, 128, 128), (128, 192, 64, 192), (256, 64, 128, 64)),
    *((128, 128, 64, 128), (128, 128, 128, 128), (64, 256, 64, 256), (128, 64, 64, 64)),
    *((64, 128, 64, 128), (64, 64, 64, 64), (128, 32, 64, 32), (64, 32, 64, 32), (64, 16, 64, 16)),
)
WARP_SHAPES = (
    *((128, 256, 64, 64), (128, 128, 64, 64), (128, 128, 32, 64), (128, 64, 32, 64)),
    *((64, 128, 32, 64), (64, 64, 32, 32), (64, 32, 16, 32), (32, 64, 16, 32), (32, 32, 16, 16)),
)
"""A tile's rows and columns, and a block's."""
DEPTH_BYTES = 128, 64, 32
PARTS = 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 24, 32, 48, 64, 128, 256


class ProductOptions:
    def __init__(self, product: Product, target: Target, epilogue: int) -> None:
        self.product, self.target, self.epilogue = product, target, epilogue
        self.left, self.right = terms_of(product)
        self.problem = Problem.of(product)._replace(element_bytes=self.left.dtype.bytes)
        self.samples = self.problem.samples
        self._by_boxes = cache(_by_boxes)
        self._in_parts = cache(partial(product_in_parts, product))

    def of(self, feed: str) -> Iterator[Option]:
        product, grouped = self.product, feed != "simple" and self.target.group_products
        left = accepting.fetch_by_threads(self.left, product.rows, product.depth)
        right = accepting.fetch_by_threads(self.right, product.columns, product.depth)
        depths = [size // self.left.dtype.bytes for size in DEPTH_BYTES]
        shapes = combinations(GROUP_SHAPES if grouped else WARP_SHAPES, depths, (4, 2, 1))
        across = product.columns[-1].name
        candidates = (
            MatrixTiles(
                feed, across, rows, columns, depth, high, wide, 2, grouped, resident, 0, left, right
            )
            for (rows, columns, high, wide), depth, resident in shapes
        )
        for tiles in accepted(candidates, self._accept):
            for chunk in self._chunks(tiles):
                split = replace(tiles, chunk=chunk)
                each = (costs.product(split, x, self.epilogue, self.target) for x in self.samples)
                yield Option(split, prod(each))

    def _accept(self, tiles: MatrixTiles) -> MatrixTiles:
        factors = Factor.pair(self.product, tiles)
        if tiles.feed == "tma":
            left, right = map(self._by_boxes, factors, _ROLES)
            if reason := next((x for x in (left, right) if isinstance(x, str)), None):
                raise Declined(reason)
            tiles = replace(tiles, left=left, right=right)
            factors = Factor.pair(self.product, tiles)
        scratch = scratch_size(tiles) * DType.F32.bytes
        sums = [tiles.rows * tiles.columns // tiles.consumers]
        # The simple algorithm's epilogue takes over the stages.
        return staged(tiles, factors, scratch * (tiles.feed != "simple"), sums, self.target)

    def _chunks(self, tiles: MatrixTiles) -> Iterator[int]:
        """Ways to split the depth. Partial sums take memory, so their number must be known."""
        yield 0
        batch, rows, columns, depth, _ = self.problem
        if not (isinstance(batch, int) and isinstance(rows, int) and isinstance(columns, int)):
            return
        tasks = batch * -(-rows // tiles.rows) * -(-columns // tiles.columns)
        slots = self.target.threads * tiles.resident
        chunks = [1024, 4096] if tasks < slots else []
        if isinstance(depth, int):
            steps = -(-depth // tiles.depth)
            parts = (n for n in PARTS if steps >= 4 * n and tasks * n <= slots)
            chunks = dict.fromkeys(-(-steps // n) * tiles.depth for n in parts)
        for chunk in chunks:
            factors = Factor.pair(self._in_parts(chunk), tiles) if tiles.feed == "tma" else ()
            if all(isinstance(x, Fetch) for x in map(self._by_boxes, factors, _ROLES)):
                yield chunk


_ROLES = "the left factor", "the right factor"


def _by_boxes(factor: Factor, role: str) -> Fetch | str:
    """The reason, in place of an exception, so that it is cached too."""
    try:
        return accepting.fetch_by_boxes(factor, role)
    except Declined as reason:
        return str(reason)

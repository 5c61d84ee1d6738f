"""The schedules with which one algorithm can run an attention on tensor cores."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product as combinations
from math import prod

from fusec.dialects.analysis import typical, volume
from fusec.dialects.index import estimate, round_up
from fusec.dialects.products import Attention
from fusec.dialects.schedule import MatrixSoftmax, MatrixTiles
from fusec.dialects.target import Target
from fusec.dialects.tensor_cores import STEP_BYTES
from fusec.lowering.gpu.choice import Problem
from fusec.lowering.gpu.mma import accepting, costs
from fusec.lowering.gpu.mma.attention import attention_factors
from fusec.lowering.gpu.mma.factors import narrowed, terms_of
from fusec.lowering.gpu.mma.options import Option, accepted, staged
from fusec.lowering.gpu.mma.pipelines import kept_stages

GROUP_SHAPES = (192, 128, 64), (128, 128, 64), (128, 64, 64), (64, 128, 64), (64, 64, 64)
WARP_SHAPES = (128, 64, 32), (64, 64, 16), (64, 32, 16)
"""Queries, keys, and a block's queries."""


def attention_options(found: Attention, target: Target, feed: str) -> Iterator[Option]:
    first, second, grouped = found.first, found.second, feed != "simple" and target.group_products
    (queries, keys), values = terms_of(first), narrowed(second.right)
    assert values is not None
    step = STEP_BYTES // values.dtype.bytes
    depth = estimate(round_up(volume(first.depth), step))
    width = estimate(round_up(min(typical(volume(second.columns)), accepting.WIDEST_HEAD), step))
    left = accepting.fetch_by_threads(queries, first.rows, first.depth)
    right = accepting.fetch_by_threads(keys, first.columns, first.depth)
    mixed = accepting.fetch_by_threads(values, second.columns, second.depth)

    def candidate(shape: tuple[int, int, int], resident: int) -> MatrixSoftmax:
        (rows, columns, block), names = shape, (first.columns[-1].name, second.columns[-1].name)
        both = 2, grouped, resident
        return MatrixSoftmax(
            MatrixTiles(
                feed, names[0], rows, columns, depth, block, columns, *both, 0, left, right
            ),
            MatrixTiles(feed, names[1], rows, width, columns, block, width, *both, right=mixed),
        )

    def accept(schedule: MatrixSoftmax) -> MatrixSoftmax:
        scores, mix = schedule.scores, schedule.mix
        if feed == "tma":
            roles = "the queries' tensor", "the keys' tensor", "the values' tensor"
            q, k, v = map(accepting.fetch_by_boxes, attention_factors(found, schedule), roles)
            scores, mix = replace(scores, left=q, right=k), replace(mix, right=v)
        kept, *streamed = attention_factors(found, MatrixSoftmax(scores, mix))
        sums = [scores.rows * n // scores.consumers for n in (scores.columns, width)]
        scores = staged(scores, streamed, kept.footprint * kept_stages(scores), sums, target)
        return MatrixSoftmax(scores, replace(mix, stages=scores.stages, tasks=scores.tasks))

    shapes = combinations(GROUP_SHAPES if grouped else WARP_SHAPES, (2, 1))
    samples = Problem.of(first).samples
    for schedule in accepted((candidate(*each) for each in shapes), accept):
        yield Option(schedule, prod(costs.attention(schedule, each, target) for each in samples))

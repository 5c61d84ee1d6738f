"""Chooses the tiles of a matrix product or an attention. Costs are in cycles of one core."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product as combinations
from math import prod

from fusec.dialects.analysis import typical
from fusec.dialects.products import Attention, Product
from fusec.dialects.schedule import LocalTiles, OnlineSoftmax
from fusec.dialects.target import Target
from fusec.dialects.tensor_cores import WARP
from fusec.lowering.gpu.attention import local_bytes
from fusec.lowering.gpu.choice import Choice, Problem, lead
from fusec.lowering.gpu.contraction import tile_bytes
from fusec.lowering.gpu.limits import CORE_REGISTERS, power_above

SIDES = 8, 16, 32, 64, 128, 256
BLOCKS = (8, 8), (8, 4), (4, 8), (4, 4), (4, 2), (2, 4), (2, 2)
"""The sums that one thread may keep."""
DEPTHS = 8, 16, 32
ATTENTION_TILES = (64, 64, 16, 4), (64, 32, 8, 4), (32, 32, 8, 2), (16, 16, 8, 2), (8, 8, 8, 2)
"""Queries, keys, depth, and the side of a thread's block. The fastest come first."""

# Fitted to an H100, over products from 256 cubed to 4096 cubed.
WARPS_PER_CYCLE = 4
LOADED_PER_CYCLE, STORED_PER_CYCLE = 30, 100
"""In bytes."""
STEP_OVERHEAD = 72
MEMORY_LATENCY = 540
LAUNCH_CYCLES = 12000

Tiled = LocalTiles | OnlineSoftmax


def choose_tiles(product: Product, target: Target) -> Choice:
    problem, across = Problem.of(product), product.columns[-1].name
    ranked = (replace(tiles, across=across, chunk=n) for tiles, n in _ranking(problem, target))
    return _first_that_fits(ranked, (problem.element_bytes,), target)


@lru_cache(maxsize=64)
def _ranking(problem: Problem, target: Target) -> list[tuple[LocalTiles, int]]:
    """Each tile with each chunk of the depth, best first."""
    samples = problem.samples

    def cost(option: tuple[LocalTiles, int]) -> float:
        return prod(_cycles(*option, sample, target) for sample in samples)

    options = (
        (tiles, chunk) for tiles in candidates() for chunk in _chunks(problem, tiles, target)
    )
    return sorted(options, key=cost)


@lru_cache
def candidates() -> list[LocalTiles]:
    shapes = combinations(SIDES, SIDES, DEPTHS, BLOCKS)
    tiles = (LocalTiles("", rows, columns, depth, *block) for rows, columns, depth, block in shapes)
    return [
        each
        for each in tiles
        if 16 <= each.threads <= 256
        and max(each.rows, each.columns) <= 8 * min(each.rows, each.columns)
        # What a thread has fetched waits in its registers.
        and (each.rows + each.columns) * each.depth <= 24 * each.threads
    ]


def _chunks(problem: Problem, tiles: LocalTiles, target: Target) -> Iterable[int]:
    """Ways to split the depth. Partial sums take memory, so their number must be known."""
    batch, rows, columns, depth, _ = problem
    if not (isinstance(batch, int) and isinstance(rows, int) and isinstance(columns, int)):
        return (0,)
    tasks = batch * -(-rows // tiles.rows) * -(-columns // tiles.columns)
    if tasks >= 4 * target.threads:
        return (0,)
    if not isinstance(depth, int):
        return 0, 1024, 4096
    steps = -(-depth // tiles.depth)
    parts = (n for n in (2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 64, 128, 256) if steps >= 4 * n)
    return 0, *(-(-steps // n) * tiles.depth for n in parts)


def _cycles(tiles: LocalTiles, chunk: int, sample: tuple[int, ...], target: Target) -> float:
    batch, rows, columns, depth, element_bytes = sample
    parts = -(-depth // chunk) if chunk else 1
    steps = -(-min(depth, chunk or depth) // tiles.depth)
    tasks = batch * parts * -(-rows // tiles.rows) * -(-columns // tiles.columns)
    queued = -(-tasks // target.threads)
    resident = max(1, CORE_REGISTERS // (tiles.threads * _registers(tiles, element_bytes)))

    sums = tiles.thread_rows * tiles.thread_columns
    operands = tiles.thread_rows + tiles.thread_columns
    fetched, warps = (tiles.rows + tiles.columns) * tiles.depth, -(-tiles.threads // WARP)
    instructions = tiles.depth * (sums + operands) + 3 * fetched / tiles.threads + STEP_OVERHEAD
    step = max(warps * instructions / WARPS_PER_CYCLE, fetched * element_bytes / LOADED_PER_CYCLE)
    storing = tiles.rows * tiles.columns * element_bytes / STORED_PER_CYCLE

    def wave(groups: int) -> float:
        """Warps cover one another's waits, and groups one another's barriers."""
        idling = 1 + 2 / (groups * warps) + 0.04 / groups
        return max(groups * (steps * step * idling + storing), (steps + 2) * MEMORY_LATENCY)

    waves, rest = divmod(queued, resident)
    partial_sums = 2 * parts * batch * rows * columns * element_bytes
    second = LAUNCH_CYCLES + partial_sums / (STORED_PER_CYCLE * target.threads) if chunk else 0
    return LAUNCH_CYCLES + waves * wave(resident) + (wave(rest) if rest else 0) + second


def _registers(tiles: LocalTiles, element_bytes: int) -> int:
    rows, columns = tiles.thread_rows, tiles.thread_columns
    return (rows * columns + 2 * (rows + columns)) * max(1, element_bytes // 4) + 32


def choose_attention(attention: Attention, target: Target) -> Choice:
    first, second = Problem.of(attention.first), Problem.of(attention.second)
    queries, keys, width = map(typical, (first.rows, first.columns, second.columns))
    names = attention.first.columns[-1].name, attention.second.columns[-1].name

    def is_too_large(tile: tuple[int, ...]) -> bool:
        rows, columns = tile[:2]
        tasks = typical(first.batch) * -(-queries // rows)
        mostly_empty = rows > 16 and (rows >= 2 * queries or columns >= 4 * keys)
        return mostly_empty or (rows > 32 and 2 * tasks <= target.threads)

    def options() -> Iterator[OnlineSoftmax]:
        for rows, columns, depth, block in sorted(ATTENTION_TILES, key=is_too_large):
            wide = columns // block
            own = min(8, power_above(-(-width // wide)))
            yield OnlineSoftmax(
                LocalTiles(names[0], rows, columns, depth, block, block),
                LocalTiles(names[1], rows, wide * own, 8, block, own),
            )

    return _first_that_fits(options(), (first.element_bytes, second.element_bytes), target)


def _first_that_fits(
    ranked: Iterator[Tiled], element_bytes: tuple[int, ...], target: Target
) -> Choice:
    """With the reason against the best schedule that each limit rules out."""
    declined: dict[str, str] = {}
    for schedule in ranked:
        if not (lacking := _lacking(schedule, element_bytes, target)):
            others = (each for each in ranked if not _lacking(each, element_bytes, target))
            return Choice(schedule, tuple(declined.values()), others)
        (what, need, has), tiles = lacking, lead(schedule)
        name = f"{tiles.rows}x{tiles.columns}x{tiles.depth}"
        declined.setdefault(what, f"a tile of {name} needs {need} {what}, and there are {has}")
    return Choice(None, tuple(declined.values()))


def _lacking(
    schedule: Tiled, element_bytes: tuple[int, ...], target: Target
) -> tuple[str, int, int] | None:
    """What the device has too little of, how much is needed, and how much there is."""
    if isinstance(schedule, LocalTiles):
        local, tiles = tile_bytes(schedule, *element_bytes), schedule
    else:
        local, tiles = local_bytes(schedule, *element_bytes), schedule.scores
    needs = (
        ("threads in a group", schedule.threads, target.group_threads),
        ("bytes of local memory", local, target.local_bytes),
        ("registers", _registers(tiles, max(element_bytes)), target.registers),
    )
    return next(((what, need, has) for what, need, has in needs if need > has), None)

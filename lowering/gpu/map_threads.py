"""Gives each kernel its algorithm, its tiles, and a thread for each element."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects.alike import rewrite_alike
from fusec.dialects.analysis import kernels_of
from fusec.dialects.attributes import Texts
from fusec.dialects.nest import ComputeOp, KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.products import Attention, Product
from fusec.dialects.schedule import Fetch, LocalTiles, OnlineSoftmax
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Term
from fusec.lowering.gpu.accesses import best_lanes, largest, reads_of
from fusec.lowering.gpu.arranging import arranged
from fusec.lowering.gpu.choice import Choice
from fusec.lowering.gpu.choose_teams import choose_teams
from fusec.lowering.gpu.choose_tiles import choose_attention, choose_tiles
from fusec.lowering.gpu.mma.accepting import suits_tensor_cores
from fusec.lowering.gpu.mma.choose import choose_matrix_softmax, choose_matrix_tiles
from fusec.lowering.gpu.stages import lone_reduction


@dataclass(frozen=True)
class MapThreads(Pass):
    name = "map-threads"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        kernels = kernels_of(module)
        rewrite_alike(kernels, lambda kernel: schedule_kernel(kernel, compilation.target))
        statistics.nodes_modified += len(kernels)


def schedule_kernel(kernel: KernelOp, target: Target) -> None:
    """Tensor cores come first. Teams can run any kernel, so they take what all others decline."""
    choices = list[Choice]()
    for choice in _choices(kernel, target):
        choices.append(choice)
        if choice.schedule:
            break
    tiled = choices[-1].preferred(kernel.prefer) if choices else None
    kernel.schedule = tiled or choose_teams(kernel, target)
    declined = tuple(reason for choice in choices for reason in choice.declined)
    kernel.declined = Texts(declined) if declined else None
    choose_fetches(kernel)


def _choices(kernel: KernelOp, target: Target) -> Iterator[Choice]:
    if attention := Attention.of(kernel):
        yield choose_matrix_softmax(attention, target)
        yield choose_attention(attention, target)
    elif (stage := lone_reduction(kernel)) and (product := Product.match(stage.nest)):
        by_operands = suits_tensor_cores(product, target)
        product = arranged(stage, product, by_operands)
        yield choose_matrix_tiles(kernel, product, target)
        yield choose_tiles(arranged(stage, product) if by_operands else product, target)


def products_of(kernel: KernelOp) -> list[tuple[ComputeOp, Product]]:
    """Those that its schedule multiplies in local tiles."""
    schedule = kernel.schedule
    if isinstance(schedule, OnlineSoftmax) and (found := Attention.of(kernel)):
        return [(found.scores, found.first), (found.mix, found.second)]
    stage = lone_reduction(kernel)
    product = (
        isinstance(schedule, LocalTiles) and stage and Product.across(stage.nest, schedule.across)
    )
    return [(stage, product)] if stage and product else []


def choose_fetches(kernel: KernelOp) -> None:
    schedule, products = kernel.schedule, [product for _, product in products_of(kernel)]
    if isinstance(schedule, LocalTiles):
        kernel.schedule = _with_fetches(schedule, products[0])
    elif isinstance(schedule, OnlineSoftmax):
        mix = replace(_with_fetches(schedule.mix, products[1]), left=Fetch())
        kernel.schedule = OnlineSoftmax(_with_fetches(schedule.scores, products[0]), mix)


def _with_fetches(tiles: LocalTiles, product: Product) -> LocalTiles:
    def fetch(operand: Term, side: Axes, size: int) -> Fetch:
        reads = reads_of(operand)
        lead = largest(reads)
        along_depth = lead is not None and lead.step(product.depth[-1]) < lead.step(side[-1])
        axes, length = (product.depth, tiles.depth) if along_depth else (side, size)
        # Narrower runs are better than idle threads.
        most = max(1, min(length, size * tiles.depth // tiles.threads))
        return Fetch(best_lanes(reads, axes, min(most, 8)), along_depth)

    left = fetch(product.left, product.rows, tiles.rows)
    return replace(tiles, left=left, right=fetch(product.right, product.columns, tiles.columns))

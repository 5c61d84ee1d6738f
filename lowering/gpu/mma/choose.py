"""Chooses the algorithm and the tiles of a product or an attention on tensor cores."""

from collections.abc import Callable, Iterable
from functools import partial

from fusec.dialects.analysis import cost
from fusec.dialects.nest import KernelOp
from fusec.dialects.products import Attention, Product
from fusec.dialects.target import Target
from fusec.lowering.gpu.choice import Choice
from fusec.lowering.gpu.mma import accepting
from fusec.lowering.gpu.mma.attention_options import attention_options
from fusec.lowering.gpu.mma.factors import Declined
from fusec.lowering.gpu.mma.options import Option
from fusec.lowering.gpu.mma.product_options import ProductOptions


def choose_matrix_tiles(kernel: KernelOp, product: Product, target: Target) -> Choice:
    epilogue = sum(cost(stage.nest.body) for stage in kernel.stages) - cost(product.reduction)
    return _choose(
        partial(accepting.require_types, product, target),
        ProductOptions(product, target, epilogue).of,
        target,
    )


def choose_matrix_softmax(found: Attention, target: Target) -> Choice:
    return _choose(
        partial(accepting.require_attention, found, target),
        partial(attention_options, found, target),
        target,
    )


def _choose(
    require: Callable[[], None], options_of: Callable[[str], Iterable[Option]], target: Target
) -> Choice:
    """The cheapest schedule of any algorithm or, if the user names one, of the first that can."""
    options, declined, feeds = list[Option](), list[str](), accepting.algorithms_for(target)
    try:
        require()
    except Declined as reason:
        return Choice(None, (f"tensor cores: {reason}",) if feeds else ())
    for feed in feeds:
        try:
            accepting.require_algorithm(feed, target)
            options += options_of(feed)
        except Declined as reason:
            declined.append(f"{feed}: {reason}")
        if options and target.algorithm:
            break
    ranked = [option.schedule for option in sorted(options, key=lambda each: each.cycles)]
    return Choice(ranked[0] if ranked else None, tuple(declined), ranked[1:])

"""Decides which side of a product is its columns, and in what order each side counts its axes."""

from fusec.dialects.analysis import is_constant
from fusec.dialects.nest import ComputeOp
from fusec.dialects.products import Product
from fusec.lowering.gpu.accesses import in_order, largest, reads_of, store_of
from fusec.lowering.reductions import reordered


def arranged(stage: ComputeOp, product: Product, by_operands: bool = False) -> Product:
    """Let the columns follow the result in memory, and the rows and the depth the operands.

    Tensor cores wait for their operands, so for them the columns' order is `by_operands` too.
    """
    store, nest = store_of(stage), stage.nest
    if (fastest := store.fastest(product.rows + product.columns)) in product.rows:
        product = Product.across(nest, fastest.name) or product
    # A weight can be laid out to suit, so the other operand decides.
    left, right = ([] if is_constant(x) else reads_of(x) for x in (product.left, product.right))
    # Windows can be copied in one order only, and a filter in any once it is laid out.
    windows = [x for x in left + right if by_operands and x.is_window]
    depth = in_order(product.depth, largest(windows or left + right, product.depth))
    rows = in_order(product.rows, largest(reads_of(product.left), product.rows))
    columns = in_order(product.columns, (by_operands and largest(right, product.columns)) or store)
    stage.nest = reordered(nest, product.batch + rows + columns, depth)
    found = Product.across(stage.nest, columns[-1].name)
    assert found is not None
    return found

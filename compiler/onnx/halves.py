"""Spelled-out formulas on half types round once, as the functions of std.fg do.

Arithmetic is done in f32. A result that only one node reads reaches it unrounded, if that node is
arithmetic too. So the squares of a norm do not overflow, and attention's scores keep their digits.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from onnx import NodeProto

from fusec.compiler.builder.core import Value
from fusec.compiler.builder.elementwise import cast, widen
from fusec.compiler.onnx.context import Context
from fusec.compiler.onnx.model import domain_of
from fusec.compiler.onnx.node import Item, Result
from fusec.compiler.onnx.ordering import reads

_NAMES = (
    "Abs Add Clip Div Erf Exp IsNaN Log LogSoftmax MatMul Max Min Mul Neg Pow Reciprocal ReduceL1 "
    "ReduceL2 ReduceMean ReduceSum ReduceSumSquare Sigmoid Softmax Sqrt Sub Sum Tanh Where"
)
_ARITHMETIC = frozenset(_NAMES.split())
_PASSING = frozenset(("Cast", "Identity"))
"""These may give their input as their result."""
_BLIND_FROM = {"CastLike": 1, "IsNaN": 0, "Shape": 0, "Size": 0}
"""The first input from which an operator cannot tell whether a value was rounded."""


def read_once(nodes: Iterable[NodeProto], outputs: Iterable[str]) -> set[str]:
    """By one of the operators above. A function or a branch might read its input many times."""
    counts, others = Counter[str](), set(outputs)
    for node in nodes:
        names = set(reads(node)[: _BLIND_FROM.get(node.op_type)])
        is_plain = not domain_of(node.domain) and node.op_type in _ARITHMETIC | _PASSING
        (counts if is_plain else others).update(names)
    return {name for name, count in counts.items() if count == 1} - others


class Halves:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unrounded: dict[Item, Value] = {}

    def compute(
        self,
        op_type: str,
        inputs: Sequence[Item | None],
        invoke: Callable[[Sequence[Item | None]], Result],
        *,
        is_read_once: bool,
    ) -> Result:
        floats = [x for x in inputs if op_type in _ARITHMETIC and x and x.dtype.is_float]
        if op_type == "Pow":  # Its exponent may have another type.
            floats = [x for x in floats if x.dtype is floats[0].dtype]
        types = {each.dtype for each in floats}
        by_weights = op_type == "MatMul" and not all(map(self._context.varies, floats))
        if len(types) != 1 or not floats[0].dtype.is_half or by_weights:
            result = invoke(inputs)
            if not is_read_once and isinstance(result, Item):
                self._unrounded.pop(result, None)
            return result
        wide = {x: self._unrounded.get(x) or widen(self._context.tensor(x)) for x in floats}
        exact = invoke([x and wide.get(x, x) for x in inputs])
        assert isinstance(exact, Value)
        if not exact.dtype.is_float:
            return exact
        rounded = cast(exact, floats[0].dtype)
        if is_read_once:
            self._unrounded[rounded] = exact
        return rounded

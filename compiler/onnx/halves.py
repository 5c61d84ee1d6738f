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
from fusec.compiler.onnx.node import Item, Result
from fusec.compiler.onnx.ordering import reads

_NAMES = (
    "Abs Add Div Erf Exp IsNaN Log LogSoftmax MatMul Mul Neg Pow Reciprocal ReduceMean ReduceSum "
    "Sigmoid Softmax Sqrt Sub Tanh Where"
)
_ARITHMETIC = frozenset(_NAMES.split())
_BLIND_FROM = {"CastLike": 1, "IsNaN": 0, "Shape": 0, "Size": 0}
"""The first input from which an operator cannot tell whether a value was rounded."""


def read_once(nodes: Iterable[NodeProto], outputs: Iterable[str]) -> set[str]:
    counts = Counter(x for node in nodes for x in set(reads(node)[: _BLIND_FROM.get(node.op_type)]))
    return {name for name, count in counts.items() if count == 1}.difference(outputs)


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
        by_weights = op_type == "MatMul" and not all(map(self._varies, floats))
        if (
            not floats
            or not all(each.dtype is floats[0].dtype and each.dtype.is_half for each in floats)
            or by_weights
        ):
            result = invoke(inputs)
            if not is_read_once and isinstance(result, Item):  # A node may pass its input on.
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

    def _varies(self, x: Item) -> bool:
        return isinstance(x, Value) and bool(self._context.builder.inputs_behind[x.ssa])

"""A small ONNX builder: `graph.Relu(graph.Gemm("x", "w", "bias"))`."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

OPSETS = {"": 23, "com.microsoft": 1}
IR_VERSION = 11

Operand = str | NDArray[Any]


class OnnxGraph:
    """An operand is an array, or the name of an input, a weight or an earlier result."""

    def __init__(
        self, inputs: Mapping[str, NDArray[Any]], weights: Mapping[str, NDArray[Any]]
    ) -> None:
        self.inputs = inputs
        self.weights = dict(weights)
        self.nodes: list[Any] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return partial(self.add, "", operator)

    def fused(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """One of ONNX Runtime's own operators."""
        return self.add("com.microsoft", operator, *operands, **attributes)

    def add(self, domain: str, operator: str, *operands: Operand, **attributes: Any) -> str:
        from onnx.helper import make_node

        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        result = f"{operator}{len(self.nodes)}"
        self.nodes.append(make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def constant(self, value: NDArray[Any]) -> str:
        name = f"constant{len(self.weights)}"
        self.weights[name] = np.asarray(value)
        return name

    def save(self, path: Path, outputs: Mapping[str, NDArray[Any]]) -> None:
        """Write the model with every shape static, which is the peer's best case."""
        from onnx import helper, numpy_helper, save

        def declare(arrays: Mapping[str, NDArray[Any]]) -> list[Any]:
            return [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
                )
                for name, array in arrays.items()
            ]

        used = {name for node in self.nodes for name in node.input}
        weights = [
            numpy_helper.from_array(array, name)
            for name, array in self.weights.items()
            if name in used
        ]
        graph = helper.make_graph(
            self.nodes, "row", declare(self.inputs), declare(outputs), weights
        )
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        save(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), path)

"""fusec behind ONNX's own interface for back ends, `onnx.backend.base.Backend`.

    from fusec import onnx_backend
    outputs = onnx_backend.prepare(model).run(inputs)

Keyword arguments of `prepare` are those of `fusec.compile`.
"""

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any, cast

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper, shape_inference
from onnx.backend import base

from fusec import api
from fusec.compiler import onnx
from fusec.errors import FusecError

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    def __init__(self, executable: api.Executable, outputs: Sequence[str]) -> None:
        self.executable, self._outputs = executable, list(outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list, or a dict by name. Outputs are found by position or name."""
        if not isinstance(inputs, Mapping):
            values = cast(Sequence[Any], inputs if isinstance(inputs, list | tuple) else [inputs])
            names = [each.name for each in self.executable.inputs]
            if len(values) != len(names):
                raise FusecError(f"got {len(values)} inputs, but the model takes {len(names)}")
            inputs = dict(zip(names, values, strict=True))
        results = self.executable.run(cast(Mapping[str, object], inputs))
        record: Any = base.namedtupledict("Outputs", self._outputs)
        return record(*(results[name] for name in self._outputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        """`target=` chooses what runs a model, and "CPU" is where its inputs and outputs are."""
        return device.upper().partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether it imports, now or once a call has decided its shapes."""
        try:
            onnx.build(onnx.from_proto(model))
        except FusecError as error:
            if not isinstance(error, onnx.Undecided):
                return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise FusecError(f"the device must be 'CPU', not '{device}'; pass target= for a GPU")
        # ONNX's test runner passes its tolerances this way too.
        known = signature(api.compile).parameters
        if unknown := kwargs.keys() - known.keys() - {"rtol", "atol"}:
            raise FusecError(f"there is no option named '{min(unknown)}'")
        executable = api.compile(model, **{key: kwargs[key] for key in kwargs if key in known})
        return BackendRep(executable, [each.name for each in model.graph.output])

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        names = list(filter(None, node.input))
        given = cast(
            Any, inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=False))
        )
        arrays = {name: np.asarray(given[name]) for name in names if name in given}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = kwargs.pop("opset_version", 1 if node.domain else defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[helper.make_opsetid(node.domain, version)],
        )
        return cls.prepare(shape_inference.infer_shapes(model), device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

"""A model's function, and the names of its inputs and outputs. They stay through every level."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from fusec.dialects.attributes import Texts
from fusec.dialects.base import check


def make_model(
    name: str,
    body: Block,
    inputs: Sequence[str],
    outputs: Sequence[tuple[str, SSAValue]],
) -> ModuleOp:
    """Close `body` with a return of `outputs`, and wrap it up as a model."""
    values = [value for _, value in outputs]
    body.add_op(ReturnOp(*values))
    function = FuncOp(name, (body.arg_types, [value.type for value in values]), Region(body))
    function.attributes["inputs"] = Texts(tuple(inputs))
    function.attributes["outputs"] = Texts(tuple(output for output, _ in outputs))
    return ModuleOp([function])


def model_of(module: ModuleOp) -> FuncOp:
    """The model's function. It is the last one, after any kernels."""
    function = module.body.block.last_op
    check(isinstance(function, FuncOp), "the module does not end with a func.func")
    assert isinstance(function, FuncOp)
    return function


def _named(function: FuncOp, key: str, values: Sequence[SSAValue]) -> dict[str, SSAValue]:
    names = function.attributes.get(key)
    if isinstance(names, Texts):
        return dict(zip(names.data, values, strict=True))
    return {f"{key[:-1]}{position}": value for position, value in enumerate(values)}


def inputs_of(function: FuncOp) -> dict[str, SSAValue]:
    return _named(function, "inputs", function.args)


def outputs_of(function: FuncOp) -> dict[str, SSAValue]:
    terminator = function.body.block.last_op
    assert terminator is not None
    return _named(function, "outputs", terminator.operands)

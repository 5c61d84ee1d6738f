"""The verifier that skips repeats must find whatever xDSL's own does."""

import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import DiagnosticException

from fusec.dialects import kernel
from fusec.dialects.kernel import INDEX, Lanes
from fusec.dialects.verifying import verify
from fusec.dtypes import DType
from tests.llvm.harness import Kernel

F32 = Lanes(DType.F32)


def erased(k, x):
    k.make(kernel.ApplyOp, [gone := k.constant(2.0, F32), x], F32, op="add")
    k.block.erase_op(gone.owner, safe_erase=False)


FAULTS = {
    "an operand's type": lambda k, x: k.make(kernel.ApplyOp, [x, 1], F32, op="add"),
    "the operands' number": lambda k, x: k.make(kernel.ApplyOp, [x], F32, op="add"),
    "the result's type": lambda k, x: k.make(kernel.ApplyOp, [x, x], INDEX, op="add"),
    "a property": lambda k, x: k.make(kernel.ApplyOp, [x, x], F32, op="and"),
    "the kind": lambda k, x: k.make(kernel.TaskOp, [], F32),
    "a buffer's type": lambda k, x: k.make(kernel.LoadOp, [k.buffers[1], 0, 1], F32),
    "an erased operand": erased,
}


def module_with(fault):
    k = Kernel("k", DType.F32, DType.I32)
    x = k.make(kernel.LoadOp, [k.buffers[0], 0, 1], F32)
    for _ in range(2):
        k.make(kernel.ApplyOp, [k.constant(1.0, F32), x], F32, op="add")
        k.make(kernel.ApplyOp, [x, x], F32, op="add")
    module = ModuleOp([k.finish()])
    end = k.block.detach_op(k.block.last_op)
    fault(k, x)
    k.block.add_op(end)
    return module


@pytest.mark.parametrize("name", FAULTS)
def test_an_operation_that_differs_from_a_good_one_in(name):
    verify(module_with(lambda k, x: None))
    module = module_with(FAULTS[name])
    for verifier in ModuleOp.verify, verify:
        with pytest.raises((DiagnosticException, ValueError)):
            verifier(module)


def test_a_repeat_that_ends_a_block():
    module = module_with(lambda k, x: None)
    block = module.body.block.first_op.body.block
    block.erase_op(block.last_op)
    with pytest.raises(DiagnosticException, match="is not a terminator"):
        verify(module)

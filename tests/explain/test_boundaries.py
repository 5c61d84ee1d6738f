"""Each boundary between kernels carries the reason that fusion itself had."""

import pytest

import fusec
from fusec.runtime.plan import Boundary
from tests.e2e.cases import CASES

CPU = {"arch": "x86-64-v3", "threads": 4}
GPU = {"target": "cuda", "arch": "sm_90a"}
SQUARE = "f32[1024, 1024]"


def kernels(inputs, body, **options):
    return fusec.compile(fusec.parse(f"graph g({inputs}) {{\n{body}\n}}"), **options).kernels


@pytest.mark.parametrize(
    ("inputs", "body", "options", "reasons"),
    [
        (f"x: {SQUARE}", "return exp(x) + 1", CPU | {"opt_level": 0}, ["fusion is off"]),
        (f"x: {SQUARE}", "return x @ x @ x", CPU, ["its reader has one", "pack a large operand"]),
        (f"x: {SQUARE}", "y = exp(x)\nreturn y, y.T * y", CPU, ["an output", "share no axis"]),
        (f"x: {SQUARE}", "return exp(cumsum(x, axis=1))", CPU, ["a whole line", "to itself"]),
        (f"x: {SQUARE}", "return x - sum(x, axis=0)[::-1]", CPU, ["1,024 times over"]),
        (f"x: {SQUARE}", "return argsort(exp(x))", CPU, ["every comparison of a sort"]),
        ("x: f32[4096, 4096]", "return softmax(x @ x)", GPU, ["would lose its tiles"]),
        ("x: f32[16777216]", "return sum(x)", GPU, ["steps of one operation"]),
        ("x: f32[16777216]", "return sum(x)", CPU, ["steps of one operation"]),
    ],
)
def test_the_reason_is_given(inputs, body, options, reasons):
    first, second = kernels(inputs, body, **options)
    (boundary,) = second.boundaries
    assert (first.boundaries, boundary.kernel, boundary.tensors) == ((), 0, first.outputs)
    assert [reason for reason in reasons if reason not in boundary.reason] == []


def test_kernels_that_pass_nothing_have_one_too():
    _, unrelated = kernels(f"x: {SQUARE}, y: f32[7]", "return exp(x), exp(y)", **CPU)
    assert unrelated.boundaries == (Boundary(0, (), "they share no tensor"),)
    _, sibling = kernels(f"x: {SQUARE}", "return x @ x, exp(x)", **CPU)
    (boundary,) = sibling.boundaries
    assert boundary.tensors == ("x",)
    assert "a product shares a kernel only" in boundary.reason


def test_each_reader_of_a_tensor_has_its_own_reason():
    found = kernels(f"x: {SQUARE}", "y = x @ x\nreturn cumsum(y, axis=1), y @ x", **CPU)
    reasons = {kernel.pattern: kernel.boundaries[0].reason for kernel in found[1:]}
    assert "scan needs a kernel" in reasons["scan"]
    assert "scan" not in reasons["matmul"]


@pytest.mark.sampled(every=24)
@pytest.mark.parametrize("case", CASES[::3], ids=lambda case: case.name)
@pytest.mark.parametrize("options", [CPU, GPU], ids=["cpu", "cuda"])
def test_every_tensor_between_kernels_is_accounted_for(case, options):
    found = fusec.compile(fusec.parse(case.source), weights=case.weight_data(), **options).kernels
    writers = {name: kernel.id for kernel in found for name in kernel.outputs}
    for kernel in found:
        named = {(x.kernel, name) for x in kernel.boundaries for name in x.tensors}
        assert named >= {
            (writers[x], x) for x in kernel.inputs if writers.get(x, kernel.id) < kernel.id
        }
        assert bool(kernel.boundaries) == (kernel.id > 0)
        assert not any("parted them" in boundary.reason for boundary in kernel.boundaries)

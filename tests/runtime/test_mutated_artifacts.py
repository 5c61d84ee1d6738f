"""Whatever is wrong with an `.fgx` file, each use of it gives a result or a `FusecError`."""

import re
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import event, given, note
from hypothesis import strategies as st
from numpy.testing import assert_equal

import fusec
from fusec import FusecError
from fusec.runtime import artifact
from fusec.runtime.cpu import pool
from fusec.runtime.executable import plan_of
from fusec.runtime.gpu.opencl import OpenCLDevice
from fusec.runtime.sizes import Sizes
from tests.custom.test_registry import SoftCap
from tests.fuzzing import seeded
from tests.runtime.mutations import damaged, misdescribed, with_description

STORED = Path(__file__).with_name("artifacts")
MODEL = """graph mixed(x: f32[n, 4], ids: i64[m]) {
  y = softmax(x @ reshape(cast(arange(16), f32) / 9, [4, 4]))
  return take(3 * tanh(y / 3) + 1, ids, axis=0), max_pool(y[None], 2)
}"""
FILES = (
    *sorted(path.stem for path in STORED.glob("*.fgx")),
    *("cpu", "cpu_python", "opencl", "opencl_python"),
)


@contextmanager
def soft_cap_registered():
    fusec.register(SoftCap)
    try:
        yield
    finally:
        fusec.unregister(SoftCap.name)


@cache
def contents_of(name):
    if name.startswith("version"):
        return (STORED / f"{name}.fgx").read_bytes()
    target, _, python = name.partition("_")
    with soft_cap_registered() if python else ExitStack():
        return artifact.dumps(plan_of(fusec.compile(fusec.parse(MODEL), target=target)))


def inputs_for(plan):
    sizes = Sizes.example(plan, {})
    shapes = [sizes.shape(each) for each in plan.inputs]
    if any(len(shape) > 8 or max(shape, default=0) > 2000 for shape in shapes):
        raise FusecError("too large to try")
    return [
        np.resize([0, 1, 2], shape).astype(each.dtype.numpy)
        for each, shape in zip(plan.inputs, shapes, strict=True)
    ]


def told_to_kernels(plan):
    """If any of this is wrong but well formed, they may touch any memory."""
    tensors = [[(x.dtype, x.sizes) for x in side] for side in (plan.inputs, plan.outputs)]
    weights = [(each.dtype, each.tobytes()) for each in plan.weights]
    return plan.dims, plan.formulas, tensors, weights, plan.arena_bytes, plan.launches


@contextmanager
def kernels_skipped():
    """All else happens: binding sizes, allocating, loading code, setting arguments, and Python."""
    with (
        patch.object(pool, "runner", lambda code: lambda table, bases: 0),
        patch.object(OpenCLDevice, "launch", lambda self, grids: None),
    ):
        yield


@contextmanager
def devices_for(name):
    """The mock of CUDA's driver takes the launches, and runs nothing."""
    with ExitStack() as stack:
        if "python" in name:
            stack.enter_context(soft_cap_registered())
        if "cuda" in name:
            from tests.runtime.mock_cuda import mocked

            stack.enter_context(mocked())._recorded = lambda *launch: lambda: None
        yield


@cache
def expected(name):
    plan = artifact.loads(contents_of(name))
    return plan, fusec.Executable(plan)(*inputs_for(plan))


def call(executable, name):
    plan, (original, results) = plan_of(executable), expected(name)
    inputs = inputs_for(plan)
    if "cuda" in name or told_to_kernels(plan) != told_to_kernels(original):
        with kernels_skipped():
            executable(*inputs)
        return "called without its kernels"
    assert_equal(executable(*inputs), results)
    with suppress(FusecError):  # A kernel reports an index out of range.
        executable(*(each + 99 if each.dtype.kind == "i" else each for each in inputs))
    return "gave the right result"


def outcomes(contents, name):
    """Of loading, calling, saving and exporting. Any other error is let through."""
    with tempfile.TemporaryDirectory() as folder, devices_for(name):
        (path := Path(folder, "model.fgx")).write_bytes(contents)
        try:
            executable = fusec.load(path)
        except FusecError:
            return ["refused by load"]
        repr((executable, executable.inputs, executable.outputs, executable.kernels))
        executable.save(path)
        assert artifact.dumps(artifact.read(path)) == path.read_bytes()
        if not same_code(plan_of(executable), expected(name)[0]):
            return ["saved, and has other bytes for code"]
        try:
            called = call(executable, name)
        except FusecError:
            called = "refused by the call"
        try:
            fusec.export(executable, Path(folder, "export"))
        except FusecError:
            return [called, "refused by export"]
        return [called, "exported"]


def same_code(plan, original):
    """Code is trusted as a program is, so a part of it or other bytes are not run."""

    def stored(code):
        pool = getattr(code, "pool", None) or getattr(original.code, "pool", None)
        return getattr(code, "text", None) or getattr(code, "object", None), pool and pool.object

    return stored(plan.code) == stored(original.code)


@pytest.mark.parametrize("name", FILES)
@seeded(20)
@given(st.randoms(use_true_random=True))
def test_damaged_bytes_are_refused(name, random):
    contents = damaged(contents_of(name), random)
    if contents != contents_of(name):
        assert outcomes(contents, name) == ["refused by load"]


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("name", FILES)
@seeded(12)
@given(st.randoms(use_true_random=True))
def test_a_faulty_description_gives_a_result_or_an_error(name, random):
    contents, changes = misdescribed(contents_of(name), random)
    note(changes)
    for outcome in outcomes(contents, name):
        event(outcome)


def changed(name, path, value):
    *way, last = (int(part) if part.isdigit() else part for part in path.split("."))
    return with_description(
        contents_of(name), lambda each: reduce(getitem, way, each).__setitem__(last, value)
    )


@pytest.mark.parametrize(
    ("name", "path", "value", "fault"),
    [
        ("version1", "name", 5, "plan.name is 5, not of type str"),
        ("version1", "arena_bytes", True, "is True, not the position of a formula"),
        ("version1", "steps.0.state.tasks", -1, "plan.launches[0].tasks is -1, not the position"),
        ("version1", "formulas.0", ["pow", 0, 0], "plan.formulas[0][0] is pow, not one of"),
        ("version1", "formulas.0", ["add", 0, 0], "operands in range for formula 0"),
        ("version1", "steps.0.buffers.0", ["output", 2], "buffers[0] needs a position in range"),
        ("version1", "steps.0.state.symbol", "", "a name as its symbol"),
        ("version1", "inputs.1.name", "x", "names that are distinct"),
        ("version1", "dims", ["k"], "each named dimension in the shape of an input"),
        ("version1", "weights.0.data", [-4096, 16], "bad extent"),
        ("version1", "code", {}, "it has no 'kind'"),
        ("version1_opencl", "platform", "os", "opencl as the platform"),
        ("version1_opencl", "steps.0.state.dims", [1], "dimensions that the plan has"),
        ("version1_python", "steps.0.reads", 99, "each buffer that it uses"),
        ("version2_cuda", "steps.0.state.maps.0.box", [48, 8], "rows of 32, 64 or 128 bytes"),
        ("version2_stablehlo", "platform", "cpu", "stablehlo as the platform"),
    ],
)
def test_loading_names_the_faulty_part(name, path, value, fault):
    with soft_cap_registered(), pytest.raises(FusecError, match=re.escape(fault)):
        artifact.loads(changed(name, path, value))


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cpu", "failed with the code 1"),
        ("opencl", "failed with the code 1"),
        ("version2_stablehlo", "does not return what its plan describes"),
    ],
)
def test_a_failure_whose_message_is_missing(name, message):
    plan = artifact.loads(changed(name, "failures", []))
    x, ids = inputs_for(plan)
    with pytest.raises(FusecError, match=message):
        fusec.Executable(plan)(x, ids + 99)


def test_a_triple_on_which_llvm_would_abort_is_not_exported(tmp_path):
    plan = artifact.loads(changed("version1", "code.triple", "x86_64-unknown-linux-gnu-macho"))
    with pytest.raises(FusecError, match="libraries are for Linux"):
        fusec.export(fusec.Executable(plan), tmp_path)

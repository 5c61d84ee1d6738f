"""Whatever is done to a program, it gives the reference's result or a `FusecError`.

tests/fuzzing.py says how to draw more, and `--hypothesis-show-statistics` counts the outcomes.
"""

import math
import resource
import signal
from contextlib import contextmanager
from pathlib import Path
from random import Random
from unittest.mock import patch

import numpy as np
from hypothesis import event, given, note
from hypothesis import strategies as st

import fusec
from fusec.comparing import compare, tolerance_for
from fusec.compiler import fg, reference
from fusec.dialects import graph, index
from fusec.dialects.attributes import tensor_of
from fusec.dtypes import DType
from tests.e2e.case import Case
from tests.e2e.cases import CASES
from tests.frontend.mutations import mutated
from tests.fuzzing import seeded

ROOT = Path(__file__).parents[2]
FILES = sorted([*ROOT.glob("examples/**/*.fg"), *ROOT.glob("tests/lit/**/*.fg")])
PROGRAMS = [*CASES, *(Case(path.name, path.read_text()) for path in FILES)]

SIZES = [0, 1, 2, 3, 5, 8, 8, 17, 32]
MOST_ELEMENTS = 2**21
"""In all the tensors of a mutant that is run."""
HANG_SECONDS, BLOW_UP_KIB = 120, 2**20


@contextmanager
def bounded():
    """The clock counts this process's own work, so a busy machine does not run it down."""

    def stop(*_):
        raise SystemExit("the mutant hangs")  # No handler of fusec's takes this for its own.

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < BLOW_UP_KIB


def small_inputs(module, rng):
    """None if the model is too large to run."""
    arguments = graph.inputs_of(graph.model_of(module))
    tensors = {name: tensor_of(argument) for name, argument in arguments.items()}
    extents = [extent for tensor in tensors.values() for extent in tensor.shape]
    dims = {each.name: int(rng.choice(SIZES)) for each in extents if isinstance(each, index.Dim)}

    def numbers(shape):
        return [max(0, index.evaluate(extent, dims)) for extent in shape]

    def data(tensor):
        shape = numbers(tensor.shape)
        values = rng.standard_normal(shape) if tensor.dtype.is_float else rng.integers(0, 2, shape)
        return np.asarray(values).astype(tensor.dtype.numpy)

    shapes = [each.shape for each in tensors.values()]
    for op in tensor_ops(module):
        shapes.append(op.tensor.shape + (op.window.data if isinstance(op, graph.PoolOp) else ()))
    if sum(math.prod(extent or 1 for extent in numbers(each)) for each in shapes) > MOST_ELEMENTS:
        return None
    return {name: data(tensor) for name, tensor in tensors.items()}


def tensor_ops(module):
    return [op for op in module.walk() if isinstance(op, graph.TensorOp)]


def differing(actual, expected, module):
    tolerance = tolerance_for(op.tensor.dtype for op in tensor_ops(module))
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
    return {
        name for name in expected if not compare(actual[name], expected[name], tolerance).matches
    }


def with_other_rounding(module, weights, inputs, rng):
    """The reference, with the operands of every operation off by a part of the tolerance."""
    exact = reference.evaluate_op

    def nudged(x):
        if not DType.of(x.dtype).is_float:
            return x
        errors = tolerance_for([DType.of(x.dtype)]) / 8 * rng.uniform(-1, 1, x.shape)
        return np.asarray(x.astype(np.float64) * (1 + errors)).astype(x.dtype)

    def inexact(op, operands, dims):
        return exact(op, [nudged(each) for each in operands], dims)

    with patch.object(reference, "evaluate_op", inexact), np.errstate(all="ignore"):
        return reference.evaluate(module, weights, inputs)


def outcome_of(text, weights, rng):
    stage = "the parser"
    try:
        source = fusec.parse(text)
        stage = "the interpreter"
        module, data = fg.build(source, None, weights)
        stage = "a pass"
        executable = fusec.compile(source, weights=weights, opt_level=int(rng.choice([0, 2, 2, 2])))
        if (inputs := small_inputs(module, rng)) is None:
            return "compiled, and too large to run"
        stage = "the reference's call"
        expected = reference.evaluate(module, data, inputs)
    except fusec.FusecError:
        return f"refused by {stage}"
    try:
        wrong = differing(executable.run(inputs), expected, module)
    except fusec.FusecError as error:
        assert "does not fit in 64 bits" in str(error)  # The reference's sizes have no limit.
        return "refused by the call"
    if not wrong:
        return "agrees with the reference"
    is_transposed = any(isinstance(op, graph.ConvGradInputOp) for op in tensor_ops(module))
    if is_transposed and not any(np.isfinite(expected[name]).all() for name in wrong):
        return "differs where an infinite weight meets a transposed convolution's border"
    # Such as sin(1e38 * x * y), for which no two ways of rounding agree.
    for _ in range(4):
        wrong -= differing(with_other_rounding(module, data, inputs, rng), expected, module)
    assert not wrong
    return "differs where rounding decides"


def mutant(seed):
    rng = Random(seed)
    program = rng.choice(PROGRAMS)
    return mutated(rng, program.source), program.weight_data()


@seeded(8)
@given(st.integers(0, 2**32))
def test_a_mutant_gives_a_result_or_an_error(seed):
    text, weights = mutant(seed)
    note(ascii(text))
    with bounded():
        event(outcome_of(text, weights, np.random.default_rng(seed)))

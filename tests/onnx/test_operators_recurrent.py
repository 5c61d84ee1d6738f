"""What ONNX's node cases leave out of RNN, GRU and LSTM."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import fusec
from fusec.compiler.onnx.operators.recurrent import MAX_STEPS
from tests.onnx.text_models import Compiled, assert_matches, model, normal


@pytest.mark.slow
@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("LSTM", 4)])
def test_each_sequence_of_a_batch_runs_as_it_would_alone(op, gates):
    weights = {"w": normal(2, gates * 2, 3), "r": normal(2, gates * 2, 2)}
    node = f'{op}<direction="bidirectional", hidden_size=2'
    alone = f'g (x, h) => (y, last) {{ y, last = {node}>(x, w, r, "", "", h) }}'
    judge = ReferenceEvaluator(model(alone, **weights))
    batched = f"""g (float[n, 3, 3] x, int32[n] lengths, float[n, 2, 2] h) => (y, last) {{
        y, last = {node}, layout=1>(x, w, r, "", lengths, h)
    }}"""
    compiled = Compiled(model(batched, **weights))
    for lengths in [2], [1, 3, 2]:
        x, h = normal(len(lengths), 3, 3), normal(len(lengths), 2, 2)
        y, last = compiled(x, lengths, h)
        for row, length in enumerate(lengths):
            expected = judge.run(None, {"x": x[row, :length, None], "h": h[row, :, None]})
            assert_matches(y[row, :length], expected[0][:, :, 0])
            assert_matches(last[row], expected[1][:, 0])
            assert not y[row, length:].any()
    assert compiled.variants == 0


def test_activations_take_their_parameters_in_turn_after_the_clip():
    text = """g (float[t, 1, 1] x) => (float[t, 2, 1, 1] y) {
        y = RNN<direction="bidirectional", clip=2.0, activations=["LeakyRelu", "Affine"],
                activation_alpha=[0.5, 3.0], activation_beta=[1.0]>(x, w, w)
    }"""
    compiled = Compiled(model(text, 7, w=np.ones((2, 1, 1), np.float32)))
    compiled.check([[[[-5]], [[0.5]]]], [np.reshape([-1, -5, -0.25, 2.5], (2, 2, 1, 1))])


def test_too_many_steps_are_refused():
    text = f"g (float[{MAX_STEPS + 1}, 1, 1] x) => (y) {{ y = RNN(x, w, w) }}"
    with pytest.raises(fusec.FusecError, match=f"limit of {MAX_STEPS}"):
        fusec.compile(model(text, w=normal(1, 1, 1)))

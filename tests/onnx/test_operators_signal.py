"""Fourier transforms of named lengths, against NumPy's."""

import numpy as np
import pytest

import fusec
from fusec.compiler.onnx.operators.signal import MAX_LENGTH
from tests.onnx.text_models import Compiled, model, normal


def parts(z):
    return np.stack([z.real, z.imag], -1)


def test_stft_of_a_named_length():
    text = "g (float[n, samples, 1] x) => (float[n, ?, 201, 2] y) { y = STFT(x, step, window) }"
    window = np.hanning(400).astype(np.float32)
    compiled = Compiled(model(text, 17, step=160, window=window))
    for x in normal(1, 400), normal(2, 1001):
        frames = np.lib.stride_tricks.sliding_window_view(x, 400, 1)[:, ::160]
        compiled.check([x[..., None]], [parts(np.fft.rfft(frames * window))], rtol=0)
    assert compiled.variants == 0


def test_dft_of_a_named_length_and_back():
    compiled = Compiled(
        model("""g (float[n, 1] x) => (float[?, 2] y, float[n, 1] back) {
            y = DFT<onesided=1>(x)
            length = Size(x)
            back = DFT<onesided=1, inverse=1>(y, length)
        }""")
    )
    for x in normal(1, 1), normal(6, 1), normal(1001, 1):
        compiled.check([x], [parts(np.fft.rfft(x[:, 0].astype(float))), x], rtol=0)
    assert compiled.variants == 0


def test_a_long_transform_is_refused():
    with pytest.raises(fusec.FusecError, match=f"limit of {MAX_LENGTH}"):
        fusec.compile(model(f"g (float[{MAX_LENGTH + 1}, 1] x) => (y) {{ y = DFT(x) }}"))

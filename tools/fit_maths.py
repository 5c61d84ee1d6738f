"""Fits the polynomials of the transcendental functions, and writes lowering/maths/coefficients.py.

Usage: python tools/fit_maths.py
It needs the `tools` extra, and prints each fit's worst relative error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.prec = 300
OUTPUT = Path(__file__).parents[1] / "lowering/maths/coefficients.py"
TYPES = {"F32": np.float32, "F64": np.float64}
POINTS = 400


@dataclass(frozen=True)
class Fit:
    name: str
    formula: str
    terms: dict[str, int]
    interval: tuple[float, float] | dict[str, tuple[float, float]]
    sample: Callable
    """From x to P's argument, P's ideal value, and the result's relative error per unit of P's."""


def exp(x):
    return x, mp.expm1(x) / x, x / mp.exp(x)


def expm1(x):
    return x, (mp.expm1(x) - x) / x**2, x**2 / mp.expm1(x)


def tanh(x):
    return x**2, (mp.tanh(x) - x) / x**3, x**3 / mp.tanh(x)


def erf(x):
    y = mp.erf(x) / mp.sqrt(mp.erfc(x) * (1 + mp.erf(x)))
    return x**2, y / x - 1, x / (y * (1 + y**2))


def small_erf(x):
    return x**2, mp.erf(x) / x, x / mp.erf(x)


def erfc(x):
    """The weight is above the true 4 P^3 / erf where erfc is small: GELU needs those last bits."""
    root = mp.root(mp.erfc(x), 4)
    return x - 1, root, 3 * root**2


def log(x):
    return x**2, 2 * (mp.atanh(x) - x) / x**3, x**3 / (2 * mp.atanh(x))


def long_log(x):
    return x**2, 2 * (mp.atanh(x) - x - x**3 / 3) / x**5, x**5 / (2 * mp.atanh(x))


def sin(x):
    return x**2, (mp.sin(x) - x) / x**3, x**3 / mp.sin(x)


def cos(x):
    return x**2, (mp.cos(x) - 1) / x**2, x**2 / mp.cos(x)


FITS = [
    Fit("EXP", "exp(x) = 1 + x P(x)", {"F32": 5, "F64": 11}, (-0.3467, 0.3467), exp),
    Fit("EXPM1", "expm1(x) = x + x^2 P(x)", {"F32": 5, "F64": 11}, (-0.3467, 0.3467), expm1),
    Fit("TANH", "tanh(x) = x + x^3 P(x^2)", {"F32": 2, "F64": 6}, (0, 0.1734), tanh),
    Fit("ERF", "erf(x) = y / sqrt(1 + y^2), y = x + x P(x^2)", {"F32": 9, "F64": 28}, (0, 6), erf),
    Fit("LOG", "2 atanh(x) = 2x + x^3 P(x^2)", {"F32": 3, "F64": 7}, (0, 0.1716), log),
    Fit(
        "LONG_LOG",
        "2 atanh(x) = 2x + 2x^3/3 + x^5 P(x^2)",
        {"F32": 3, "F64": 8},
        (0, 0.1716),
        long_log,
    ),
    Fit("SIN", "sin(x) = x + x^3 P(x^2)", {"F32": 3, "F64": 6}, (0, 0.7855), sin),
    Fit("COS", "cos(x) = 1 + x^2 P(x^2)", {"F32": 4, "F64": 7}, (0, 0.7855), cos),
    # For shaders, whose division is too inexact for the formulas of TANH and ERF.
    Fit("SMALL_TANH", "tanh(x) = x + x^3 P(x^2), up to 1", {"F32": 7, "F64": 15}, (0, 1), tanh),
    Fit("SMALL_ERF", "erf(x) = x P(x^2), up to 1", {"F32": 7, "F64": 12}, (0, 1), small_erf),
    Fit(
        "ERFC",
        "1 - erf(x) = P(x - 1)^4, from 1 until erf rounds to 1",
        {"F32": 9, "F64": 24},
        {"F32": (1, 4), "F64": (1, 6)},
        erfc,
    ),
]


ERF_PIECES, ERF_DEGREE, ERF_END = 16, 5, 4
ERF_STEP = float(np.float32(ERF_END / (ERF_PIECES - 1)))


def erf_piece(number):
    """Its centre, and erf about that. The centre is moved to where erf is all but an exact f32."""
    centre, last = np.float32(number * ERF_STEP), number == ERF_PIECES - 1
    if last:
        centre, middle = np.float32(ERF_END), 1
    else:
        nearby = centre + np.float32(2**-10) * np.arange(-32, 33, dtype=np.float32) * (number > 0)
        exact = {each: mp.erf(float(each)) for each in nearby}
        centre = min(exact, key=lambda each: abs(exact[each] - float(np.float32(exact[each]))))
        middle = float(np.float32(exact[centre]))

    def sample(x):
        t = x - float(centre)
        return t, (mp.erf(x) - mp.erf(float(centre))) / t, t / mp.erf(x)

    ends = max(0, (number - 0.501) * ERF_STEP), min(ERF_END, (number + 0.501) * ERF_STEP)
    fit = Fit(f"erf piece {number}", "", {"F32": ERF_DEGREE}, ends, sample)
    return [centre, np.float32(middle), *solve(fit, "F32")]


def minimax(basis, target):
    """Lawson's iteration: least squares, with ever more weight where the error is large."""
    q, r = np.linalg.qr(basis)
    weights = np.ones(len(target))
    for _ in range(100):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(q * root[:, None], target * root)[0]
        weights *= np.abs(q @ solution - target)
        if not weights.any():  # The fit is exact at every point that still had a weight.
            break
        weights /= weights.sum()
    return np.linalg.solve(r, solution)


def solve(fit, type):
    """Rounds one coefficient at a time, and lets the later ones make up for it."""
    low, high = fit.interval[type] if isinstance(fit.interval, dict) else fit.interval
    nodes = (1 - np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)) / 2
    samples = [fit.sample(mp.mpf(low + (high - low) * node)) for node in nodes]
    if fit.name == "ERF":
        # Past the point where erf rounds to 1, any large y will do.
        epsilon = float(np.finfo(TYPES[type]).eps)
        samples = [each for each in samples if mp.erfc(mp.sqrt(each[0])) > epsilon / 4]
    terms = fit.terms[type]
    basis = np.array([[float(weight * z**k) for k in range(terms)] for z, _, weight in samples])
    coefficients = [mp.mpf(0)] * terms

    def errors():
        """Exact, so that solving again in doubles refines the solution."""
        highest_first = coefficients[::-1]
        return np.array([float(w * (p - mp.polyval(highest_first, z))) for z, p, w in samples])

    for first in range(terms):
        for _ in range(3 if first == 0 else 1):
            for k, change in enumerate(minimax(basis[:, first:], errors()), first):
                coefficients[k] += change
        coefficients[first] = mp.mpf(float(TYPES[type](coefficients[first])))
    print(f"{fit.name} {type}: {np.abs(errors()).max() / np.finfo(TYPES[type]).eps:.3f} epsilon")
    return [TYPES[type](each) for each in coefficients]


def main():
    lines = [
        '"""Minimax polynomials P, lowest power first. Written by tools/fit_maths.py."""\n',
        "from fusec.dtypes import DType",
    ]
    for fit in FITS:
        lines.append(f"\n{fit.name} = {{")
        for type in fit.terms:
            numbers = [f"        {each!s}," for each in solve(fit, type)]
            lines += [f"    DType.{type}: (", *numbers, "    ),"]
        lines += ["}", f'"""{fit.formula}"""']
    lines.append("\nERF_PIECES = (")
    for table in zip(*map(erf_piece, range(ERF_PIECES)), strict=True):
        lines += ["    (", *(f"        {each!s}," for each in table), "    ),"]
    lines += [
        ")",
        '"""erf(x) = P(x - c) in f32, piece by piece: a table of c, and one for each power."""',
    ]
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()

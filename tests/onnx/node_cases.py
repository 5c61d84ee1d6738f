"""Runs the node cases of the installed `onnx` package.

    python -m tests.onnx.node_cases [-t TARGET] [-k PATTERN] [--every N] [-v]

A case passes, or is refused with a `FusecError`. Any other outcome fails the command.
"""

import multiprocessing
import re
import sys
import warnings
from collections import Counter
from functools import cache, partial

import click
import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import fusec
from fusec import onnx_backend


@cache
def cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return {case.name: case for case in load_model_tests(kind="node")}


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _compare(actual, expected, case):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{actual.dtype}{actual.shape} should be {expected.dtype}{expected.shape}"
    )
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    # As in ONNX's own runner, bfloat16 is allowed two units in the last place.
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    wide = (each.astype(np.float64) for each in (actual, expected))
    np.testing.assert_allclose(*wide, rtol=rtol, atol=case.atol)


def outcome(name, target="cpu"):
    """One of "passed", "refused", "wrong" and "crashed", and the message."""
    case = cases()[name]
    try:
        prepared = onnx_backend.prepare(case.model, target=target)
        for inputs, expected in case.data_sets:
            outputs = prepared.run([_array(each) for each in inputs])
            try:
                for actual, wanted in zip(outputs, expected, strict=True):
                    _compare(actual, _array(wanted), case)
            except AssertionError as error:
                return "wrong", str(error)
    except fusec.FusecError as error:
        causes = [error]
        while causes[-1].__cause__:
            causes.append(causes[-1].__cause__)
        # A valid model must not trip an operator's own code, even if the error is a clean one.
        return "refused" if isinstance(causes[-1], fusec.FusecError) else "crashed", str(error)
    except Exception as error:
        return "crashed", repr(error)
    return "passed", ""


@click.command()
@click.option("-t", "--target", default="cpu")
@click.option("-k", "pattern", default="", help="Only the cases whose names match.")
@click.option("--every", default=1, help="Only every Nth case.")
@click.option("-j", "jobs", type=int, help="Processes. [default: one for each core]")
@click.option("-v", "verbose", is_flag=True, help="Print why each case is refused.")
def main(target, pattern, every, jobs, verbose):
    names = [name for name in sorted(cases()) if re.search(pattern, name)][::every]
    counts = Counter()
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        outcomes = pool.imap(partial(outcome, target=target), names, chunksize=4)
        for name, (kind, message) in zip(names, outcomes, strict=True):
            counts[kind] += 1
            if kind in ("wrong", "crashed") or (verbose and kind == "refused"):
                click.echo(f"{kind} {name}: {' '.join(message.split())[:400]}")
    kinds = ("passed", "refused", "wrong", "crashed")
    click.echo(f"{len(names)} cases: " + ", ".join(f"{counts[kind]} {kind}" for kind in kinds))
    sys.exit(counts["wrong"] + counts["crashed"] > 0)


if __name__ == "__main__":
    main()

"""One problem at one size: its data, its right answer, and the calls that candidates make."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from fusec.comparing import compare
from fusec.dtypes import Array, DType
from fusec.errors import FusecError
from fusec.runtime import memory
from fusec.runtime.executable import Runner
from fusec.runtime.plan import Plan
from fusec.runtime.sizes import Shape, Sizes
from fusec.tuning.machine import Machine
from fusec.tuning.sizes import Sample

SHORTEST_CALL = 1e-3
"""In seconds. A shorter call would time the host, so its launches are repeated."""
MOST_REPEATS = 256
INTEGER_LIMITS = 100, 8, 2, 1
"""Integers may be indices, so they lie below the first limit at which the call succeeds."""
FLOAT_RANGES = (-2.0, 2.0), (0.1, 0.9), (1.1, 2.0)
"""The later ones are for functions such as `log`, since NaN agrees with any other NaN."""
POISON = 0x7F
"""In every byte, this makes a float huge or NaN."""
HUGE = 1e4


@dataclass(frozen=True)
class Agreement:
    """How closely two results must agree."""

    tolerance: float
    """For floats, relative to the largest element."""
    row_lengths: Mapping[str, int] = field(default_factory=dict[str, int])
    """For each output whose rows are padded, the elements that count."""


class Bench:
    def __init__(
        self, machine: Machine, reference: Plan, sample: Sample, agreement: Agreement
    ) -> None:
        self._machine, self._agreement = machine, agreement
        sizes = Sizes(reference, sample)
        self._input_forms = [(sizes.shape(each), each.dtype) for each in reference.inputs]
        self._output_forms = {x.name: (sizes.shape(x), x.dtype) for x in reference.outputs}
        forms = [*self._input_forms, *self._output_forms.values()]
        self.bytes = 2 * sum(dtype.bytes * int(np.prod(shape)) for shape, dtype in forms)
        memory.require(2 * self.bytes, sizes.description)

        runner = machine.load(reference)
        self._expected = self._choose_data(runner)
        self._repeats = 1
        while self._repeats < MOST_REPEATS:
            seconds = min(self.seconds(runner) for _ in range(2)) * self._repeats
            if 2 * seconds >= SHORTEST_CALL:
                break
            self._repeats = min(MOST_REPEATS, int(self._repeats * SHORTEST_CALL / seconds))
            runner = self.load(reference)

    def load(self, plan: Plan) -> Runner:
        return self._machine.load(replace(plan, launches=plan.launches * self._repeats))

    def seconds(self, runner: Runner) -> float:
        """Of one pass through the plan that `load` was given."""
        start = perf_counter()
        runner.execute_into(self._inputs, self._outputs)
        runner.synchronize()
        return max(perf_counter() - start, 1e-9) / self._repeats

    def check(self, runner: Runner) -> None:
        for name, actual in self._results(runner).items():
            expected = self._expected[name]
            if np.array_equal(actual, expected):  # as most are, and it is far quicker to tell
                continue
            # A mask's huge values would excuse any error in the others.
            is_huge = np.abs(expected.astype(np.float64)) > HUGE
            for part in (~is_huge, is_huge) if is_huge.any() else (...,):
                found = compare(actual[part], expected[part], self._agreement.tolerance)
                if not found.matches:
                    raise FusecError(
                        f"its result differs by {found.error:.2g}, "
                        f"and {found.allowed:.2g} is allowed"
                    )

    def _results(self, runner: Runner) -> dict[str, Array]:
        poisoned = [_poison(*form) for form in self._output_forms.values()]
        placed = self._machine.place(poisoned, runner)
        self._outputs = dict(zip(self._output_forms, placed, strict=True))
        runner.execute_into(self._inputs, self._outputs)
        lengths = self._agreement.row_lengths
        results = {name: np.array(output, ndmin=1) for name, output in self._outputs.items()}
        return {name: array[..., : lengths.get(name)] for name, array in results.items()}

    def _choose_data(self, runner: Runner) -> dict[str, Array]:
        """Keeps the inputs that give the most finite results, and returns those."""
        best = None
        for expected in self._attempts(runner):
            share = min(map(_finite_share, expected.values()))
            if best is None or share > best[0]:
                best = share, self._inputs, expected
            if share > 0.9:
                break
        if not (best and best[0]):
            raise FusecError("random data gives no finite result to check others against")
        _, self._inputs, expected = best
        return expected

    def _attempts(self, runner: Runner) -> Iterator[dict[str, Array]]:
        for floats in FLOAT_RANGES:
            for limit in INTEGER_LIMITS:
                random = np.random.default_rng(0)
                data = [_random(random, *form, floats, limit) for form in self._input_forms]
                self._inputs = self._machine.place(data, runner)
                try:
                    yield self._results(runner)
                    break
                except FusecError as error:
                    if limit == INTEGER_LIMITS[-1] or str(error) not in runner.plan.failures:
                        raise


def _random(
    random: np.random.Generator, shape: Shape, dtype: DType, floats: tuple[float, float], limit: int
) -> Array:
    if dtype.is_float:
        low, high = floats
        return np.asarray(random.random(shape, np.float32) * (high - low) + low, dtype.numpy)
    return np.asarray(random.integers(2 if dtype is DType.BOOL else limit, size=shape), dtype.numpy)


def _poison(shape: Shape, dtype: DType) -> Array:
    array = np.empty(shape, dtype.numpy)
    array.reshape(-1).view(np.uint8).fill(POISON)
    return array


def _finite_share(array: Array) -> float:
    return float(np.count_nonzero(np.isfinite(array)) / array.size) if array.size else 1.0

"""The `tune` pass: searches each distinct kernel's schedules, one decision at a time."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from xdsl.dialects.builtin import ModuleOp

from fusec.comparing import tolerance_for
from fusec.dialects.alike import likeness
from fusec.dialects.analysis import kernels_of, work
from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import evaluate
from fusec.dialects.locations import merge_locations, short_name
from fusec.dialects.nest import KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.preferences import Preferences
from fusec.dtypes import Array
from fusec.planning import make_plan
from fusec.runtime.plan import Plan
from fusec.tuning.bench import Agreement
from fusec.tuning.excerpt import (
    anonymous_text,
    dims_in,
    excerpt,
    output_name,
    weights_of,
    without_places,
)
from fusec.tuning.machine import Machine
from fusec.tuning.sizes import Sample, samples_for
from fusec.tuning.tuner import Tuner
from fusec.tuning.unfused import RememberNests, Unfused

Move = tuple[str, int] | None
"""Another rank for one decision. None is the unfused fallback."""

CPU_MOVES: Sequence[Move] = (
    *(("columns", 1), ("registers", 1), ("tile", 1), ("lanes", 2), ("depth", 2), ("prefetch", 1)),
    *(None, ("height", 1), ("columns", 2), ("columns", 3), ("lanes", 1), ("lanes", 4)),
    *(("depth", 1), ("tile", 2), ("registers", 2), ("orientation", 1), ("winograd", 1)),
)
GPU_MOVES: Sequence[Move] = (
    *(("tile", 1), ("team", 1), ("split", 1), ("team", 2), ("registers", 1), ("depth", 1), None),
    *(("algorithm", 1), ("algorithm", 2)),
    *(("tile", 2), ("threads", 1), ("threads", 2), ("lanes", 1), ("split", 2), ("tile", 3)),
    *(("team", 3), ("team", 4), ("registers", 2), ("depth", 2), ("split", 3), ("tile", 4)),
)
"""The most promising come first. A kernel passes over those that change nothing in it."""

_SCHEDULING = "vectorize", "correct-layouts", "map-threads"
"""The first of these passes, and all after it, run again for each candidate."""
DEFAULT, UNFUSED = "the default", "no fusion"


@dataclass(frozen=True)
class Tune(Pass):
    name = "tune"
    takes = "nest.kernel"
    machine: Machine
    originals: RememberNests
    scheduling: Sequence[Pass]
    lowering: Sequence[Pass]

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        tuning = self.machine.options.tune
        assert tuning is not None
        samples = samples_for(module, tuning.sizes, compilation.target)
        groups: dict[Hashable, list[tuple[KernelOp, Unfused | None]]] = defaultdict(list)
        for kernel in kernels_of(module):
            unfused = self.originals.unfused(kernel)
            groups[likeness(kernel), unfused].append((kernel, unfused))
        searches = [_Search(self, compilation, dict(group)) for group in groups.values()]
        searches.sort(key=lambda search: search.work(samples[-1]), reverse=True)

        moves = GPU_MOVES if compilation.target.is_gpu else CPU_MOVES
        with Tuner(self.machine, tuning, samples) as tuner:
            tuner.expected = len(moves) * len(searches)
            for move in moves:
                for search in searches:
                    search.attempt(move, tuner)
        compilation.is_repeatable &= tuner.is_complete
        statistics.nodes_modified += sum(search.apply() for search in searches)


def with_tuning(fused: Sequence[Pass], lowering: Sequence[Pass], machine: Machine) -> list[Pass]:
    """The passes that lead to scheduled kernels, with those that tune them."""
    names, originals = [step.name for step in fused], RememberNests()
    nests = names.index("graph-to-nest") + 1
    kernels = next(n for n, name in enumerate(names) if name in _SCHEDULING)
    tune = Tune(machine, originals, fused[kernels:], lowering)
    return [*fused[:nests], originals, *fused[nests:kernels], tune, *fused[kernels:]]


class _Search:
    """Coordinate descent for a group of kernels that are alike, both fused and unfused."""

    def __init__(
        self, tune: Tune, compilation: Compilation, kernels: Mapping[KernelOp, Unfused | None]
    ) -> None:
        self._tune, self._compilation, self._kernels = tune, compilation, kernels
        kernel = self._kernel = next(iter(kernels))
        self._unfused = kernels[kernel]
        self._key = anonymous_text(kernel) + without_places(str(self._unfused), kernel)
        self._dims = [dim.name for dim in dims_in(kernel)]
        self._title, self._agreement = _title(kernel, len(kernels)), _agreement(kernel)
        self._choices: dict[str, Preferences | Unfused] = {DEFAULT: Preferences()}
        self._outlines: dict[str, Hashable] = {}
        self._winner, self._best_fused = DEFAULT, Preferences()

    def work(self, sample: Sample) -> int:
        each = sum(evaluate(work(stage.nest), sample) for stage in self._kernel.stages)
        return each * len(self._kernels)

    def attempt(self, move: Move, tuner: Tuner) -> None:
        if move:
            prefer = self._best_fused.with_rank(*move)
            self._choices[f"[{prefer}]"] = prefer
        elif self._unfused:
            self._choices[UNFUSED] = self._unfused
        candidates = {label: partial(self._plan, label) for label in self._choices}
        self._winner = tuner.fastest(
            self._key, self._title, candidates, self._agreement, self._dims
        )
        if isinstance(choice := self._choices[self._winner], Preferences):
            self._best_fused = choice

    def apply(self) -> int:
        """Returns how many kernels it changed."""
        if self._winner == DEFAULT:
            return 0
        choice = self._choices[self._winner]
        for kernel, unfused in self._kernels.items():
            # The fallbacks are equal, but each knows its own places in the source.
            self._impose(unfused if unfused and self._winner == UNFUSED else choice, kernel)
        return len(self._kernels)

    def _impose(self, choice: Preferences | Unfused, kernel: KernelOp) -> None:
        if isinstance(choice, Unfused):
            choice.replace(kernel, self._compilation.target)
        else:
            kernel.prefer = choice

    def _scheduled(self, label: str, weights: dict[str, Array]) -> tuple[ModuleOp, Compilation]:
        module, copy = excerpt(self._kernel)
        self._impose(self._choices[label], copy)
        compilation = Compilation(self._compilation.target, weights)
        for step in self._tune.scheduling:
            step.apply(compilation, module)
        return module, compilation

    def _outline(self, label: str) -> Hashable:
        """Equal for choices that come to the same schedule. It needs no weight to be packed."""
        if label not in self._outlines:
            kernels = kernels_of(self._scheduled(label, {})[0])
            for kernel in kernels:
                kernel.prefer = Preferences()
            self._outlines[label] = tuple(kernel.structure() for kernel in kernels)
        return self._outlines[label]

    def _is_repeat(self, label: str) -> bool:
        outline = self._outline(label)
        for earlier in takewhile(lambda other: other != label, self._choices):
            with suppress(Exception):  # Its own turn has reported that.
                if self._outline(earlier) == outline:
                    return True
        return False

    def _plan(self, label: str) -> Plan | None:
        if self._is_repeat(label):
            return None
        weights = weights_of(self._kernel, self._compilation.weights)
        module, compilation = self._scheduled(label, weights)
        for step in self._tune.lowering:
            step.apply(compilation, module)
        return make_plan(module, compilation.weights, self._tune.machine.options.backend())


def _title(kernel: KernelOp, copies: int) -> str:
    name = short_name(merge_locations(stage.location for stage in kernel.stages)) or "copy"
    return f"{name} {tensor_of(kernel.results[-1])}" + f" x{copies}" * (copies > 1)


def _agreement(kernel: KernelOp) -> Agreement:
    dtypes = {node.dtype for stage in kernel.stages for node in stage.nest.nodes}
    row_lengths = {
        output_name(position): evaluate(tensor.shape[tensor.memory_order[-1]], {})
        for position, tensor in enumerate(map(tensor_of, kernel.results))
        if tensor.pitch
    }
    return Agreement(tolerance_for(dtypes), row_lengths)

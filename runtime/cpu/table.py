"""The table of launches that the pool runs. See `%Table` in pool.ll."""

from collections.abc import Callable, Sequence

import numpy as np

from fusec.runtime.memory import address
from fusec.runtime.plan import Launch, Plan, Size
from fusec.runtime.sizes import Sizes

# The base addresses of a call: its workspace, null (for weights), its inputs, its outputs.
_WORKSPACE, _ABSOLUTE, FIRST_INPUT = range(3)


class Table:
    """It is written once, with blanks for the few distinct numbers that depend on the sizes."""

    def __init__(
        self, plan: Plan, launches: Sequence[Launch], address_of: Callable[[str], int]
    ) -> None:
        words = [0, 0, len(launches), len(plan.dims), *(0 for _ in plan.dims)]
        tasks: dict[int, Size] = {}
        offsets: dict[int, Size] = {}
        for launch in launches:
            tasks[len(words) + 1] = launch.tasks
            words += address_of(launch.symbol), 0, len(launch.buffers)
            for buffer in launch.buffers:
                match buffer.space:
                    case "arena":
                        offsets[len(words) + 1] = buffer.position
                        words += _WORKSPACE, 0
                    case "weight":
                        words += _ABSOLUTE, address(plan.weights[buffer.position])
                    case "input":
                        words += FIRST_INPUT + buffer.position, 0
                    case "output":
                        words += FIRST_INPUT + len(plan.inputs) + buffer.position, 0
        self._tasks, self._offsets = sorted(set(tasks.values())), sorted(set(offsets.values()))
        self._words = np.array(words, np.int64)

        # For each blank, where it is, and its place among the numbers that `filled` lists.
        header = [0, 1, *range(4, 4 + len(plan.dims))]
        self._blanks = np.array([*header, *tasks, *offsets], np.intp)
        self._choices = np.concatenate(
            [
                np.arange(len(header)),
                np.searchsorted(self._tasks, list(tasks.values())) + len(header),
                np.searchsorted(self._offsets, list(offsets.values()))
                + len(header)
                + len(self._tasks),
            ]
        )

    def filled(self, sizes: Sizes, threads: int, scratch_stride: int) -> bytes:
        """The arena follows the threads' scratch in the workspace."""
        arena = threads * scratch_stride
        numbers = [threads, scratch_stride, *sizes.dims.values()]
        numbers += [sizes[each] for each in self._tasks]
        numbers += [arena + sizes[each] for each in self._offsets]
        words = self._words.copy()
        words[self._blanks] = np.array(numbers, np.int64)[self._choices]
        return words.tobytes()

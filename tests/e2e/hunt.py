"""A long hunt for wrong results: `python -m tests.e2e.hunt cpu --count 2000`.

Each seed gives one graph and one way to compile it, so `--first SEED --count 1` repeats a failure.
The graphs run in a process of their own, and a crash or a hang fails only the graph at hand.
"""

import argparse
import faulthandler
import re
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import product
from random import Random
from unittest.mock import patch

from fusec import pipeline
from fusec.compiler import fg
from fusec.dialects.graph import model_of
from fusec.dialects.schedule import ScheduleAttr
from fusec.lowering.cpu.winograd import choose as winograd
from fusec.runtime.executable import Executable
from fusec.runtime.sizes import sizes_for
from tests.e2e import cpus, gpus
from tests.e2e.guarded import guarded_runner
from tests.e2e.isolated import isolated_runner
from tests.e2e.random_graphs import SCALES, Program

SECONDS_FOR_A_GRAPH = 300
CHIPS = {
    "cpu": [None] * 4 + list(cpus.TARGETS),
    "opencl": [None, "sm_90", "sm_90", "portable", "tiny"],
}
"""Whose schedules a graph gets. None is the device's own."""
SCHEDULES = re.compile(r"\w{4,}(?=\()|\b(?:band|bypass_from|chunk|elastic|slides|streams|turned)\b")
"""Algorithms, and their notable options. A shorter name before a bracket is `min` or `max`."""


class Trial:
    def __init__(self, target, seed):
        random = Random(seed)
        program = Program(random, random.choice(SCALES))
        self.target, self.case = target, program.case(steps=random.randint(2, 8))
        self.level, self.threads = random.choice([0, 1, 2, 2, 2, 2]), random.choice([1, 2, 3, 4])
        self.chip = random.choice(CHIPS[target])
        self.favours_winograd = random.random() < 0.7
        self.module, self.schedules = None, ""
        self.features = program.features | {f"-O{self.level}", f"chip: {self.chip or 'this one'}"}

    def __str__(self):
        weights = {name: f"{x.dtype}{list(x.shape)}" for name, x in self.case.weight_data().items()}
        how = f"-O{self.level}, chip {self.chip}, {self.threads} threads, sizes {self.case.runs}"
        return f"# {how}\n# weights {weights}\n{self.case.source}"

    def plan(self):
        if self.target == "opencl":
            return gpus.plan_for(self.case, self.chip, self.level, self._observe)
        if self.chip:
            return cpus.plan_for(self.case, self.chip, self.level, self._observe)
        weights = self.case.weight_data()
        options = pipeline.Options(weights=weights, opt_level=self.level, threads=self.threads)
        return pipeline.compile_plan(fg.parse(self.case.source), options, self._observe)

    def _observe(self, stage):
        module = self.module = stage.module
        attributes = (x for op in model_of(module).walk() for x in op.properties.values())
        if texts := [x.text() for x in attributes if isinstance(x, ScheduleAttr)]:
            self.schedules = " ".join(texts)

    def check(self):
        """Runs it as a user would, and with each tensor fenced off."""
        # Few of these convolutions are large enough to get Winograd's method on merit.
        with patch.object(
            winograd, "LEAST_GAIN", 0.01 if self.favours_winograd else winograd.LEAST_GAIN
        ):
            plan = self.plan()
        self.features |= {f"schedule: {name}" for name in SCHEDULES.findall(self.schedules)}
        if self.target == "cpu":
            executable = Executable(plan, self.threads, None)
            ways = product((True, False), (None, self.module))
            fenced = [guarded_runner(plan, at_end, module) for at_end, module in ways]
        else:
            executable, fenced = Executable(plan, None, None), [isolated_runner(plan)]

        def run(inputs):
            sizes = sizes_for(plan, [inputs[each.name].shape for each in plan.inputs])
            if any(sizes[launch.tasks] > 1 for launch in plan.launches):
                self.features.add("several tasks")
                if self.target == "cpu" and self.threads > 1:
                    self.features.add("several threads")
            return executable.run(inputs)

        self.case.check(*fenced, run)


def attempt(target, seed):
    """The graph's features, and what went wrong."""
    faulthandler.enable()
    faulthandler.dump_traceback_later(SECONDS_FOR_A_GRAPH, exit=True)
    try:
        trial = Trial(target, seed)
        trial.check()
        return trial.features, None
    except Exception:
        return set(), traceback.format_exc(limit=-4)
    finally:
        faulthandler.cancel_dump_traceback_later()


def outcomes(target, seeds):
    worker = ProcessPoolExecutor(1)
    for seed in seeds:
        try:
            yield seed, *worker.submit(attempt, target, seed).result()
        except BrokenProcessPool:
            worker = ProcessPoolExecutor(1)
            yield seed, set(), "The process crashed or hung.\n"
    worker.shutdown()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=CHIPS)
    parser.add_argument("--count", type=int, default=2000, help="how many graphs")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    options = parser.parse_args(arguments)
    seeds = range(options.first, options.first + options.count)
    counts, failed = Counter(), []
    for done, (seed, features, fault) in enumerate(outcomes(options.target, seeds), 1):
        counts.update(features)
        if fault:
            failed.append(seed)
            print(f"# seed {seed}\n{Trial(options.target, seed)}\n{fault}", flush=True)
        if done % 50 == 0:
            print(f"{done} graphs, {len(failed)} failed", file=sys.stderr, flush=True)
    print(f"{len(seeds) - len(failed)} of {len(seeds)} graphs passed on {options.target}, with:")
    print(*(f"{count:7} {name}" for name, count in sorted(counts.items())), sep="\n")
    if failed:
        sys.exit(f"These seeds failed: {failed}")


if __name__ == "__main__":
    main()

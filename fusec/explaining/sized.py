"""A plan's estimates at one size of each named dimension."""

from collections.abc import Mapping
from dataclasses import replace

from fusec.explaining.estimates import estimate_steps
from fusec.runtime.arguments import unknown_name
from fusec.runtime.plan import Plan
from fusec.runtime.sizes import EXAMPLE_SIZES, evaluate


def count_operations(plan: Plan) -> int:
    """Of the source. Kernels that end with the same operation are its steps, and count once."""
    steps = plan.workloads.steps if plan.workloads else ()
    ends = [step.operations[-1:] for step in steps] or [()] * len(plan.kernels)
    last = {end or kernel.id: kernel for end, kernel in zip(ends, plan.kernels, strict=True)}
    return sum(len(kernel.operations) for kernel in last.values())


class Sized:
    """A dimension that is not given has the size that the cost models assumed."""

    def __init__(self, plan: Plan, given: Mapping[str, int]) -> None:
        if unknown := [name for name in given if name not in plan.dims]:
            raise unknown_name("run-time dimension", unknown[0], plan.dims)
        workloads = plan.workloads
        typical = dict(zip(plan.dims, workloads.typical if workloads else (), strict=False))
        self.dims = {x: given.get(x, typical.get(x, EXAMPLE_SIZES[0])) for x in plan.dims}
        dims = list(self.dims.values())
        self.sizes = evaluate(plan.formulas, dims)
        self.arena_bytes = max(0, self.sizes[plan.arena_bytes])
        self.counts = evaluate(workloads.formulas, dims) if workloads else []
        """The values of the workloads' formulas."""
        self.kernels = plan.kernels
        estimates = estimate_steps(workloads, dims) or []
        self.seconds = sum(each.seconds for each in estimates)
        self.unfused_seconds = sum(each.unfused_seconds or 0.0 for each in estimates)
        if workloads and estimates:
            self.kernels = tuple(
                replace(
                    kernel,
                    estimated_speedup=round(estimate.speedup, 2),
                    estimated_seconds=estimate.seconds,
                    bound=estimate.bound,
                    memory_savings=0 if step.saved is None else max(0, self.counts[step.saved]),
                )
                for kernel, step, estimate in zip(
                    plan.kernels, workloads.steps, estimates, strict=True
                )
            )

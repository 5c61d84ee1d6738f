"""A plan's kernels and a compilation's passes, as text."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import click

from fusec.cli import console
from fusec.errors import FusecError
from fusec.explaining.sized import Sized, count_operations
from fusec.runtime.memory import describe_bytes
from fusec.runtime.plan import Boundary, FusedKernel, Plan, SourceOperation, StableHloCode
from fusec.runtime.sizes import Sizes

if TYPE_CHECKING:  # A plan from the cache needs no xDSL.
    from fusec.dialects.passes import Statistics

_LABEL_WIDTH = 14


def show_table(plan: Plan) -> None:
    """A row for each kernel."""
    if isinstance(plan.code, StableHloCode):
        _show_module(plan)
        return
    rows = (
        (k.id, k.name, k.pattern, describe_bytes(k.memory_savings), _counted(k.operations))
        for k in plan.kernels
    )
    console.table(("id", "kernel", "pattern", "saves", "operations"), rows, numbers=("id", "saves"))
    if plan.dims:
        click.echo("(savings at typical sizes of the named dimensions)")
    click.echo(f"\n{_summary(plan)}\nmemory: {_weights(plan)}, {_example_arena(plan)}")


def show_details(plan: Plan, dims: Mapping[str, int], passes: "Sequence[Statistics]") -> None:
    """A paragraph for each kernel, then the passes and the totals."""
    is_module = isinstance(plan.code, StableHloCode)
    sized = Sized(plan, dims)
    for kernel in () if is_module else sized.kernels:
        click.echo(f"kernel {kernel.id}: {kernel.name} ({kernel.pattern})")
        for label, text in _fields(kernel):
            _show_field(label, text)
        click.echo()
    if passes:
        show_passes(passes, err=False)
    if is_module:
        _show_module(plan)
        return
    click.echo(_summary(plan))
    at = "".join(
        f"{', ' if n else ' at '}{x}={size}" for n, (x, size) in enumerate(sized.dims.items())
    )
    if sized.seconds:
        speedup = f"{sized.unfused_seconds / sized.seconds:.2f}x as fast as -O0"
        click.echo(f"estimate{at}: {console.duration(sized.seconds)}, {speedup}")
    click.echo(f"memory: {_weights(plan)}, {describe_bytes(sized.arena_bytes)} of arena{at}")


def show_passes(passes: "Sequence[Statistics]", *, err: bool) -> None:
    headings = ("pass", "fused", "modified", "removed", "time")
    rows = (
        (s.name, s.nodes_fused, s.nodes_modified, s.nodes_removed, console.duration(s.seconds))
        for s in passes
    )
    console.table(headings, rows, numbers=headings[1:], err=err)
    click.echo(err=err)


def _fields(kernel: FusedKernel) -> Iterator[tuple[str, str]]:
    yield "operations", _placed(kernel.operations) or "none"
    yield "inputs", ", ".join(kernel.inputs) or "none"
    yield "outputs", ", ".join(kernel.outputs)
    for number, part in enumerate(kernel.schedule.split("; ") if kernel.schedule else ()):
        yield "" if number else "schedule", part
    for reason in kernel.declined:
        yield "declined", reason
    gain = (
        f"speed-up {kernel.estimated_speedup:.2f}x, saves {describe_bytes(kernel.memory_savings)}"
    )
    if kernel.estimated_seconds is not None:
        gain = f"{console.duration(kernel.estimated_seconds)}, bound by {kernel.bound}; {gain}"
    yield "estimate", gain
    for boundary in kernel.boundaries:
        yield "not fused", _boundary(boundary)


def _show_field(label: str, text: str) -> None:
    """In a pipe, a field is always one line."""
    first, later = f"  {label}".ljust(_LABEL_WIDTH), " " * _LABEL_WIDTH
    lines = textwrap.wrap(
        console.printable(text),
        console.width(),
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
    )
    click.echo("\n".join(lines))


def _boundary(boundary: Boundary) -> str:
    tensors = f", at {', '.join(boundary.tensors)}" if boundary.tensors else ""
    return f"with kernel {boundary.kernel}{tensors}: {boundary.reason}"


def _placed(operations: Iterable[SourceOperation]) -> str:
    """Neighbours on one line of the source share its mention."""
    places: dict[str, list[SourceOperation]] = {}
    for each in operations:
        place = f"{each.file}:{each.line}" if each.node is None else each.node
        places.setdefault(place, []).append(each)
    return ", ".join(f"{_counted(ops)} ({x})" if x else _counted(ops) for x, ops in places.items())


def _counted(operations: Iterable[SourceOperation]) -> str:
    counts = Counter(operation.name for operation in operations)
    return ", ".join(name if times == 1 else f"{name} x{times}" for name, times in counts.items())


def _show_module(plan: Plan) -> None:
    click.echo(f"{_heading(plan)} in one module for {plan.platform}, which XLA fuses")
    click.echo(f"operations: {_counted(plan.kernels[0].operations) or 'none'}")
    click.echo(f"memory: {_weights(plan)}")


def _heading(plan: Plan) -> str:
    operations = console.count(count_operations(plan), "operation")
    return f"{console.printable(plan.name)}: {operations}"


def _summary(plan: Plan) -> str:
    fusions = console.count(sum(len(k.operations) > 1 for k in plan.kernels), "fusion")
    kernels = console.count(len(plan.kernels), "kernel")
    return f"{_heading(plan)} in {kernels} ({fusions}) for {plan.platform}"


def _weights(plan: Plan) -> str:
    return f"{describe_bytes(sum(weight.nbytes for weight in plan.weights))} of weights"


def _example_arena(plan: Plan) -> str:
    try:
        sizes = Sizes.example(plan, {})
    except FusecError:
        return "and an arena that is sized by each call"
    at = f" at {sizes.bindings}" if plan.dims else ""
    return f"{describe_bytes(sizes[plan.arena_bytes])} of arena{at}"

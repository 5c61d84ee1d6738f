"""All that the page shows, as plain data for its script."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING, Any

from xdsl.ir import SSAValue

from fusec.compiler import fg
from fusec.dialects import index
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import model_of, outputs_of
from fusec.dialects.locations import Origin
from fusec.explaining.sized import Sized, count_operations
from fusec.options import Options
from fusec.profiling.figures import Profile
from fusec.profiling.peaks import Peaks
from fusec.report.levels import levels_of, operations_of, steps_of
from fusec.report.recording import Recording
from fusec.runtime.plan import FusedKernel, Plan

if TYPE_CHECKING:
    from fusec.pipeline import Source

Record = dict[str, Any]


def describe(
    plan: Plan, recording: Recording, source: "Source", options: Options, profile: Profile | None
) -> Record:
    sized = Sized(plan, profile.dims if profile else {})
    operations = operations_of(plan, recording)
    texts: dict[str, int] = {}  # Layers share their code.
    kernels = [
        {
            **_kernel(kernel, plan, sized, profile),
            "nodes": list(_nodes(numbers, recording)),
            "levels": {name: texts.setdefault(text, len(texts)) for name, text in levels.items()},
        }
        for kernel, numbers, levels in zip(
            sized.kernels,
            operations,
            levels_of(plan, recording, options),
            strict=True,
        )
    ]
    roofline = plan.workloads and plan.workloads.roofline
    return {
        "name": plan.name,
        "platform": plan.platform,
        "optLevel": options.opt_level,
        "dims": list(sized.dims.items()),
        "operations": count_operations(plan),
        "inputs": [each.name for each in plan.inputs],
        "outputs": [each.name for each in plan.outputs],
        "reads": _reads(plan, recording),
        "weightBytes": sum(weight.nbytes for weight in plan.weights),
        "arenaBytes": sized.arena_bytes,
        "estimate": {"seconds": sized.seconds, "unfused": sized.unfused_seconds},
        "measured": profile
        and {"seconds": profile.call_seconds, "unfused": profile.unfused_call_seconds},
        "roof": roofline and Peaks.of(roofline)._asdict(),
        "measuredRoof": profile
        and not profile.device
        and profile.peaks
        and profile.peaks._asdict(),
        "kernels": kernels,
        "texts": list(texts),
        "files": list(_files(source, recording, operations)),
        "passes": [asdict(each) | {"changes": runs} for each, runs in recording.passes],
        "arena": list(_arena(plan, recording, sized)),
    }


def _kernel(kernel: FusedKernel, plan: Plan, sized: Sized, profile: Profile | None) -> Record:
    record = asdict(kernel)
    del record["code"]
    if plan.workloads:
        workload = plan.workloads.steps[kernel.id]
        record["flops"] = None if workload.flops is None else sized.counts[workload.flops]
        record["bytes"] = sized.counts[workload.bytes]
    if profile:
        row = profile.launches[kernel.id]
        record |= {"seconds": row.figures.seconds, "speedup": row.speedup}
    return record


def _nodes(numbers: Sequence[int], recording: Recording) -> Iterator[Record]:
    """A kernel's source operations, each with the positions of those that it reads."""
    positions: dict[int, int] = {}
    runs = groupby(numbers, key=lambda number: recording.graph[number].origins[:1])
    for position, (origins, run) in enumerate(runs):
        own, origin = list(run), next(iter(origins), None)
        read = (positions.get(x) for number in own for x in recording.graph[number].operands)
        reads = sorted({each for each in read if each is not None})
        yield {"name": origin.name if origin else "copy", "at": str(origin or ""), "reads": reads}
        positions.update(dict.fromkeys(own, position))


def _reads(plan: Plan, recording: Recording) -> list[list[int]]:
    """For each input, kernel and output in turn, the positions of those that it reads."""
    model, count = model_of(recording.module), len(plan.inputs)
    reads: list[list[int]] = [[] for _ in plan.inputs]
    if plan.workloads is None:
        return [*reads, list(range(count)), *([count] for _ in plan.outputs)]
    writers: dict[SSAValue, int] = {value: n for n, value in enumerate(model.args)}
    for step in steps_of(recording):
        reads.append(sorted({writers[value] for value in step.read if value in writers}))
        writers.update(dict.fromkeys(step.written, len(reads) - 1))
    return [*reads, *([writers[value]] for value in outputs_of(model).values())]


def _files(
    source: "Source", recording: Recording, operations: Sequence[Sequence[int]]
) -> Iterator[Record]:
    """Each line has its text and its kernels. An ONNX model is listed as a node on each line."""
    found: dict[Origin | tuple[str, int], dict[int, None]] = defaultdict(dict)
    for kernel, numbers in enumerate(operations):
        for node in map(recording.graph.__getitem__, numbers):
            for place in (*node.origins, *node.lines):
                found[place][kernel] = None
    if not isinstance(source, fg.Source):
        nodes = (each for each in recording.origins if each.file and not each.line)
        lines = [(f"{each.name:<22} {each.file}", [*found[each]]) for each in nodes]
        yield {"name": f"the nodes of {source.name}", "lines": lines}
        return
    for each in source.with_imports():
        name, texts = each.place.file
        yield {"name": name, "lines": [(x, [*found[name, n]]) for n, x in enumerate(texts, 1)]}


def _arena(plan: Plan, recording: Recording, sized: Sized) -> Iterator[Record]:
    tensors: dict[SSAValue, Record] = {}
    for kernel, op, step in zip(plan.kernels, steps_of(recording), plan.launches, strict=False):
        names = dict(zip(op.written, kernel.outputs, strict=True))
        for value, buffer in zip(op.buffers, step.buffers, strict=True):
            if buffer.space == "arena" and value not in tensors:
                tensors[value] = {
                    "name": names.get(value, "a fallback's tensor"),
                    "type": str(tensor_of(value)),
                    "offset": sized.sizes[buffer.position],
                    "bytes": index.evaluate(tensor_of(value).bytes, sized.dims),
                    "first": kernel.id,
                }
            if value in tensors:
                tensors[value]["last"] = kernel.id
    return (each for each in tensors.values() if each["bytes"] > 0)

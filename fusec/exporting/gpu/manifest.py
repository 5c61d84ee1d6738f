"""The launch plan as JSON. docs/export.md defines every field."""

import json
from collections.abc import Mapping, Sequence

from fusec.dtypes import DType
from fusec.exporting.gpu.languages import LANGUAGES, Operands
from fusec.exporting.gpu.languages import Json as Json
from fusec.exporting.gpu.scratch import share_scratch
from fusec.exporting.gpu.sizes import Program
from fusec.runtime.gpu.arrays import WIDEST_ACCESS
from fusec.runtime.gpu.call import NARROW_INDEX_LIMIT
from fusec.runtime.gpu.device import STATUS_BYTES
from fusec.runtime.plan import Argument, Buffer, Dispatch, GpuCode, Plan, TensorMap

FORMAT = "fusec launch plan"
VERSION = 1
"""It rises when a host that ignores unknown fields would go wrong."""

_LARGEST_INDEX = NARROW_INDEX_LIMIT - 1


def describe(
    plan: Plan, launches: Sequence[Dispatch], files: Mapping[str, Json], offsets: Sequence[int]
) -> Json:
    """The `offsets` are those of the weights in their file."""
    code = plan.code
    assert isinstance(code, GpuCode)
    language, parts = LANGUAGES[code.language], _Parts(plan, launches, offsets)
    described = [
        {
            "entry": each.symbol,
            "tasks": parts.sizes.of(each.tasks),
            "threads": each.threads,
            "local_bytes": each.local_bytes,
            "arguments": language.arguments(parts.operands(time, each)),
        }
        for time, each in enumerate(launches)
    ]
    reach = parts.reach(launches)
    if not language.has_wide_indices:
        parts.require_narrow(reach, "a size or an index")
    return {
        "format": FORMAT,
        "version": VERSION,
        "name": plan.name,
        "target": code.language,
        "source": {**files["source"], "options": language.options},
        "weights": files["weights"],
        "needs": {
            "f64": code.uses_f64,
            "arch": code.needs,
            "threads": max((each.threads for each in launches), default=0),
            "local_bytes": max((each.local_bytes for each in launches), default=0),
            "buffers": max((len(each.buffers) + each.fails for each in launches), default=0),
            "block_bytes": max(map(_block_bytes, described), default=0),
        },
        "dims": [dim(plan, name) for name in plan.dims],
        "inputs": parts.inputs,
        "outputs": parts.outputs,
        "requirements": parts.requirements,
        "reach": reach,
        "buffers": parts.buffers,
        "status": parts.status,
        "launches": described,
        "sizes": parts.sizes.steps,
    }


def _block_bytes(launch: Json) -> int:
    numbers = (number for each in launch["arguments"] for number in each.get("block", ()))
    return sum(DType(each["type"]).bytes for each in numbers)


def text(manifest: Json) -> str:
    """With a line for each element of a list, so that people can read it and compare two."""

    def field(name: str) -> str:
        if not (isinstance(manifest[name], list) and manifest[name]):
            return f'  "{name}": {json.dumps(manifest[name])}'
        elements = ",\n".join(f"    {json.dumps(each)}" for each in manifest[name])
        return f'  "{name}": [\n{elements}\n  ]'

    return "{\n" + ",\n".join(map(field, manifest)) + "\n}\n"


def dim(plan: Plan, name: str) -> Json:
    number, shape = next((n, x.shape) for n, x in enumerate(plan.inputs) if name in x.shape)
    return {"name": name, "input": number, "axis": shape.index(name)}


class _Parts:
    """The lists that launches refer to by position."""

    def __init__(self, plan: Plan, launches: Sequence[Dispatch], offsets: Sequence[int]) -> None:
        sizes = self.sizes = Program(plan.formulas)
        self._dims = [sizes.dim(position) for position in range(len(plan.dims))]
        self.requirements: list[Json] = [
            {"nonnegative": sizes.of(each.nonnegative), "message": each.message}
            for each in plan.requirements
        ]
        self.buffers: list[Json] = []
        self.inputs = [self._tensor("input", each) for each in plan.inputs]
        self.outputs = [self._tensor("output", each) for each in plan.outputs]
        self._numbers = {
            "input": [each["buffer"] for each in self.inputs],
            "output": [each["buffer"] for each in self.outputs],
            "weight": [
                self._buffer("weight", [sizes.constant(weight.nbytes)], offset=offset)
                for weight, offset in zip(plan.weights, offsets, strict=True)
            ],
        }
        scratch = share_scratch(plan, launches)
        shared = [self._buffer("scratch", [*map(sizes.of, each)]) for each in scratch.buffers]
        self._scratch = {use: shared[number] for use, number in scratch.numbers.items()}
        self.status: Json | None = None
        if any(each.fails for each in launches):
            buffer = self._buffer("status", [sizes.constant(STATUS_BYTES)])
            self.status = {"buffer": buffer, "messages": plan.failures}

    def _buffer(self, kind: str, contents: Sequence[int], **fields: int) -> int:
        """Kernels may touch a whole vector at its end, and the first element of an empty tensor."""
        size = self.sizes.rounded_up(self.sizes.largest(contents, 1), WIDEST_ACCESS)
        self.buffers.append({"kind": kind, "bytes": size, **fields})
        return len(self.buffers) - 1

    def _tensor(self, kind: str, argument: Argument) -> Json:
        shape = [*map(self.sizes.of, argument.sizes)]
        size = self.sizes.product([self.sizes.constant(argument.dtype.bytes), *shape])
        return {
            "name": argument.name,
            "type": str(argument.dtype),
            "declared": argument.shape,
            "shape": shape,
            "bytes": size,
            "buffer": self._buffer(kind, [size]),
        }

    def operands(self, time: int, launch: Dispatch) -> Operands:
        def number(position: int, buffer: Buffer) -> int:
            if buffer.space == "arena":
                return self._scratch[time, position]
            return self._numbers[buffer.space][buffer.position]

        numbers = [number(*each) for each in enumerate(launch.buffers)]
        reads = 0 if launch.writes is None else len(numbers) - launch.writes
        status = [self.status["buffer"]] if self.status and launch.fails else []
        return Operands(
            buffers=[{"buffer": x, "writes": n >= reads} for n, x in enumerate(numbers)],
            status=[{"buffer": x, "writes": True} for x in status],
            maps=[{"tensor_map": self._map(x, numbers[x.buffer])} for x in launch.maps],
            offsets=len(launch.offsets),
            dims=[self._dims[position] for position in launch.dims],
            tasks=self.sizes.of(launch.tasks),
            zero=self.sizes.constant(0),
        )

    def _map(self, form: TensorMap, buffer: int) -> Json:
        """A map cannot be empty, and kernels give it signed 32-bit coordinates."""
        sizes = self.sizes
        extents = [sizes.largest([sizes.of(each)], 1) for each in form.sizes]
        self.require_narrow(sizes.largest(extents, 1), "an extent of a tensor map (TMA)")
        return {
            "buffer": buffer,
            "element_bytes": form.element_bytes,
            "extents": extents,
            "strides": [*map(sizes.of, form.strides)],
            "box": form.box,
            "lower": form.lower,
            "upper": form.upper,
            "steps": form.steps,
        }

    def reach(self, launches: Sequence[Dispatch]) -> int:
        """Only launches that have tasks count."""
        sizes, one = self.sizes, self.sizes.constant(1)
        running = (
            sizes.apply("mul", sizes.of(x.reach), sizes.apply("min", sizes.of(x.tasks), one))
            for x in launches
        )
        return sizes.largest([*self._dims, *running], 0)

    def require_narrow(self, size: int, subject: str) -> None:
        margin = self.sizes.margin(size, _LARGEST_INDEX)
        requirement = {"nonnegative": margin, "message": f"{subject} is past {_LARGEST_INDEX:,}"}
        if requirement not in self.requirements:
            self.requirements.append(requirement)

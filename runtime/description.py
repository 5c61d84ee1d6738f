"""A plan as the plain values in an `.fgx` file, and back.

Every key is spelled out: files outlive the names of classes and fields. See docs/artifacts.md.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from fusec.dtypes import Array, DType
from fusec.errors import FusecError
from fusec.runtime import registry
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.operation import FusedOperation, Unfused
from fusec.runtime.plan import (
    Argument,
    Boundary,
    Code,
    Dispatch,
    FusedKernel,
    GpuCode,
    Invocation,
    KernelStep,
    Launch,
    NativeCode,
    Plan,
    PoolCode,
    PythonStep,
    Requirement,
    Roofline,
    SourceOperation,
    StableHloCode,
    Step,
    Workload,
    Workloads,
    buffers_from,
    buffers_state,
)

Record: TypeAlias = dict[str, Any]
Type: TypeAlias = np.dtype[Any]
Extent: TypeAlias = tuple[int, int]
"""A start and a length, in the file's data."""
Store: TypeAlias = Callable[[bytes | Array], Extent]
Fetch: TypeAlias = Callable[[Extent, tuple[int, ...], Type], Array]

_NATIVE_CODE, _STABLEHLO_CODE = "native", "stablehlo"
_ROOFLINE_KEYS = (
    "cores",
    "instructions_per_second",
    "bytes_per_second",
    "cached_bytes_per_second",
    "cache_bytes",
    "launch_seconds",
    "sharing_seconds",
)


def describe(plan: Plan, store: Store) -> Record:
    @cache  # the launches of one kernel share its text
    def store_text(text: str) -> Extent:
        return store(_valid(text).encode())

    return {
        "needs": [],
        "name": plan.name,
        "platform": plan.platform,
        "dims": plan.dims,
        "formulas": plan.formulas,
        "requirements": [
            {"nonnegative": requirement.nonnegative, "message": _valid(requirement.message)}
            for requirement in plan.requirements
        ],
        "inputs": [_describe_argument(argument) for argument in plan.inputs],
        "outputs": [_describe_argument(argument) for argument in plan.outputs],
        "weights": [
            {"dtype": str(DType.of(weight.dtype)), "shape": weight.shape, "data": store(weight)}
            for weight in plan.weights
        ],
        "arena_bytes": plan.arena_bytes,
        "code": _describe_code(plan.code, store, store_text),
        "steps": [_describe_step(step) for step in plan.launches],
        "failures": [_valid(message) for message in plan.failures],
        "kernels": [_describe_kernel(kernel, store_text(kernel.code)) for kernel in plan.kernels],
        "workloads": plan.workloads and _describe_workloads(plan.workloads),
    }


def restore(record: Record, fetch: Fetch) -> Plan:
    def fetch_bytes(extent: Extent) -> bytes:
        return fetch(extent, (extent[1],), np.dtype(np.uint8)).tobytes()

    if record["needs"]:
        raise _unknown("the extension", record["needs"][0])
    code = _restore_code(record["code"], fetch_bytes)
    return Plan(
        name=record["name"],
        platform=record["platform"],
        dims=tuple(record["dims"]),
        formulas=tuple((kind, a, b) for kind, a, b in record["formulas"]),
        requirements=tuple(
            Requirement(entry["nonnegative"], entry["message"]) for entry in record["requirements"]
        ),
        inputs=tuple(map(_restore_argument, record["inputs"])),
        outputs=tuple(map(_restore_argument, record["outputs"])),
        weights=tuple(
            fetch(entry["data"], tuple(entry["shape"]), DType(entry["dtype"]).numpy)
            for entry in record["weights"]
        ),
        arena_bytes=record["arena_bytes"],
        code=code,
        launches=tuple(
            _restore_step(step, record, len(kernel["operations"]))
            for step, kernel in zip(record["steps"], record["kernels"], strict=True)
        ),
        failures=tuple(record["failures"]),
        kernels=tuple(
            _restore_kernel(entry, fetch_bytes(entry["code"]).decode())
            for entry in record["kernels"]
        ),
        workloads=_restore_workloads(record["workloads"]) if record.get("workloads") else None,
    )


def _valid(text: str) -> str:
    """CBOR text is UTF-8, and the name of a source file need not be."""
    return text.encode(errors="replace").decode()


def _unknown(what: str, name: str) -> FusecError:
    return FusecError(f"it uses {what} '{name}', which this fusec does not have")


def _describe_argument(argument: Argument) -> Record:
    return {
        "name": argument.name,
        "dtype": str(argument.dtype),
        "shape": argument.shape,
        "sizes": argument.sizes,
    }


def _restore_argument(record: Record) -> Argument:
    dtype = DType(record["dtype"])
    return Argument(record["name"], dtype, tuple(record["shape"]), tuple(record["sizes"]))


def _describe_code(code: Code, store: Store, store_text: Callable[[str], Extent]) -> Record:
    if isinstance(code, StableHloCode):
        return {"kind": _STABLEHLO_CODE, "text": store_text(code.text)}
    if isinstance(code, GpuCode):
        text = store(_valid(code.text).encode())
        return {"kind": code.language, "text": text, "uses_f64": code.uses_f64, "chip": code.needs}
    return {
        "kind": _NATIVE_CODE,
        "triple": code.triple,
        "features": code.features,
        "object": store(code.object),
        "pool": code.pool and {"edition": code.pool.edition, "object": store(code.pool.object)},
    }


def _restore_code(record: Record, fetch: Callable[[Extent], bytes]) -> Code:
    if record["kind"] == _NATIVE_CODE:
        triple, features, pool = record["triple"], tuple(record["features"]), record.get("pool")
        pool = pool and PoolCode(pool["edition"], fetch(pool["object"]))
        return NativeCode(triple, features, fetch(record["object"]), pool)
    if record["kind"] == _STABLEHLO_CODE:
        return StableHloCode(fetch(record["text"]).decode())
    if record["kind"] in PLATFORMS:
        text = fetch(record["text"]).decode()
        return GpuCode(record["kind"], text, record["uses_f64"], record.get("chip"))
    raise _unknown("code of the kind", record["kind"])


def _describe_step(step: Step | FusedOperation) -> Record:
    operation = step.operation if isinstance(step, PythonStep) else step
    record: Record = {
        "operation": operation.name,
        "fused": operation.num_ops_fused,
        "dimensions": operation.dimensions,
    }
    if isinstance(step, KernelStep):
        state = step.to_state()
        return record | {"buffers": state.pop("buffers"), "state": state}
    assert isinstance(step, PythonStep)
    return record | {
        "buffers": buffers_state(step.buffers),
        "state": registry.encoded_state(operation),
        "tensors": [_describe_argument(tensor) for tensor in step.tensors],
        "buffer_bytes": step.buffer_bytes,
        "reads": step.reads,
        "writes": step.writes,
        "kernel": step.kernel and _describe_step(step.kernel),
        "fallbacks": [
            {"name": x.name, "steps": [*map(_describe_step, x.launches)], "results": x.results}
            for x in step.fallbacks
        ],
    }


def _restore_step(record: Record, plan: Record, fused: int = 1) -> Step:
    """Files that lack `fused` and `dimensions` get the kernel's count, and the plan's names."""
    name, state = record["operation"], record["state"]
    if isinstance(state, dict):
        state = {**record["state"], "buffers": record["buffers"]}
    dimensions = tuple(record.get("dimensions", plan["dims"]))
    fused = record.get("fused", fused)
    if plan["code"]["kind"] == _STABLEHLO_CODE:
        if name != Invocation.name:
            raise _unknown("the operation", name)
        invocation = Invocation.from_state(plan["platform"], state)
        return replace(invocation, num_ops_fused=fused, dimensions=dimensions)
    operation = registry.restored(name, plan["platform"], state, fused, dimensions)
    if isinstance(operation, Launch | Dispatch):
        if isinstance(operation, Launch) != (plan["code"]["kind"] == _NATIVE_CODE):
            raise _unknown("the operation", name)
        return operation

    def launch(record: Record) -> FusedOperation:
        if not isinstance(step := _restore_step(record, plan), KernelStep):
            raise ValueError(f"'{record['operation']}' is not a kernel")
        return step

    return PythonStep(
        operation=operation,
        buffers=buffers_from(record["buffers"]),
        tensors=tuple(map(_restore_argument, record["tensors"])),
        buffer_bytes=tuple(record["buffer_bytes"]),
        reads=record["reads"],
        writes=record["writes"],
        kernel=launch(record["kernel"]) if record["kernel"] else None,
        fallbacks=tuple(
            Unfused(each["name"], tuple(map(launch, each["steps"])), tuple(each["results"]))
            for each in record["fallbacks"]
        ),
    )


def _describe_workloads(workloads: Workloads) -> Record:
    steps = [
        {
            "flops": each.flops,
            "bytes": each.bytes,
            "dtype": str(each.dtype),
            "shape": each.shape,
            "effort": each.effort,
            "operations": each.operations,
            "saved": each.saved,
        }
        for each in workloads.steps
    ]
    roofline = workloads.roofline
    return {
        "formulas": workloads.formulas,
        "steps": steps,
        "unfused": [(number, *effort) for number, effort in workloads.unfused],
        "typical": workloads.typical,
        "roofline": roofline and {key: getattr(roofline, key) for key in _ROOFLINE_KEYS},
    }


def _restore_workloads(record: Record) -> Workloads:
    steps = tuple(
        Workload(
            each["flops"],
            each["bytes"],
            DType(each["dtype"]),
            tuple(each["shape"]),
            tuple(each["effort"]) if each.get("effort") else None,
            tuple(each.get("operations", ())),
            each.get("saved"),
        )
        for each in record["steps"]
    )
    roofline = record.get("roofline")
    return Workloads(
        tuple((kind, a, b) for kind, a, b in record["formulas"]),
        steps,
        tuple((number, (a, b, c)) for number, a, b, c in record.get("unfused", ())),
        tuple(record.get("typical", ())),
        Roofline(*(roofline[key] for key in _ROOFLINE_KEYS)) if roofline else None,
    )


def _describe_kernel(kernel: FusedKernel, code: Extent) -> Record:
    return {
        "id": kernel.id,
        "name": kernel.name,
        "pattern": kernel.pattern,
        "operations": [
            {"name": op.name, "file": _valid(op.file), "line": op.line, "column": op.column}
            for op in kernel.operations
        ],
        "inputs": kernel.inputs,
        "outputs": kernel.outputs,
        "estimated_speedup": kernel.estimated_speedup,
        "memory_savings": kernel.memory_savings,
        "platform": kernel.platform,
        "code": code,
        "schedule": kernel.schedule,
        "declined": kernel.declined,
        "estimated_seconds": kernel.estimated_seconds,
        "bound": kernel.bound,
        "boundaries": [
            {"kernel": each.kernel, "tensors": each.tensors, "reason": each.reason}
            for each in kernel.boundaries
        ],
    }


def _restore_kernel(record: Record, code: str) -> FusedKernel:
    return FusedKernel(
        id=record["id"],
        name=record["name"],
        pattern=record["pattern"],
        operations=tuple(
            SourceOperation(op["name"], op["file"], op["line"], op["column"])
            for op in record["operations"]
        ),
        inputs=tuple(record["inputs"]),
        outputs=tuple(record["outputs"]),
        estimated_speedup=record["estimated_speedup"],
        memory_savings=record["memory_savings"],
        platform=record["platform"],
        code=code,
        schedule=record.get("schedule"),
        declined=tuple(record.get("declined", ())),
        estimated_seconds=record.get("estimated_seconds"),
        bound=record.get("bound"),
        boundaries=tuple(
            Boundary(each["kernel"], tuple(each["tensors"]), each["reason"])
            for each in record.get("boundaries", ())
        ),
    )

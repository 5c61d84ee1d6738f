"""A plan as the plain values in an `.fgx` file, and back.

Every key is spelled out: files outlive the names of classes and fields. See docs/artifacts.md.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from fusec.dtypes import Array, DType
from fusec.errors import FusecError
from fusec.runtime.plan import (
    Argument,
    Buffer,
    FusedKernel,
    Launch,
    NativeCode,
    Plan,
    Requirement,
    SourceOperation,
)

Record: TypeAlias = dict[str, Any]
Type: TypeAlias = np.dtype[Any]
Extent: TypeAlias = tuple[int, int]
"""A start and a length, in the file's data."""
Store: TypeAlias = Callable[[bytes | Array], Extent]
Fetch: TypeAlias = Callable[[Extent, tuple[int, ...], Type], Array]

_NATIVE_CODE = "native"
_LAUNCH = "fusec.launch"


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
        "code": {
            "kind": _NATIVE_CODE,
            "triple": plan.code.triple,
            "features": plan.code.features,
            "object": store(plan.code.object),
        },
        "steps": [
            {
                "operation": _LAUNCH,
                "buffers": [(buffer.space, buffer.position) for buffer in launch.buffers],
                "state": {
                    "symbol": launch.symbol,
                    "tasks": launch.tasks,
                    "scratch_bytes": launch.scratch_bytes,
                },
            }
            for launch in plan.launches
        ],
        "failures": [_valid(message) for message in plan.failures],
        "kernels": [_describe_kernel(kernel, store_text(kernel.code)) for kernel in plan.kernels],
    }


def restore(record: Record, fetch: Fetch) -> Plan:
    def fetch_bytes(extent: Extent) -> bytes:
        return fetch(extent, (extent[1],), np.dtype(np.uint8)).tobytes()

    if record["needs"]:
        raise _unknown("the extension", record["needs"][0])
    if (code := record["code"])["kind"] != _NATIVE_CODE:
        raise _unknown("code of the kind", code["kind"])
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
        code=NativeCode(code["triple"], tuple(code["features"]), fetch_bytes(code["object"])),
        launches=tuple(map(_restore_step, record["steps"])),
        failures=tuple(record["failures"]),
        kernels=tuple(
            _restore_kernel(entry, fetch_bytes(entry["code"]).decode())
            for entry in record["kernels"]
        ),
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


def _restore_step(record: Record) -> Launch:
    if record["operation"] != _LAUNCH:
        raise _unknown("the operation", record["operation"])
    state = record["state"]
    buffers = tuple(Buffer(space, position) for space, position in record["buffers"])
    return Launch(state["symbol"], buffers, state["tasks"], state["scratch_bytes"])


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
    )

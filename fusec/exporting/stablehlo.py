"""Describes a call of a StableHLO module, for any PJRT host. docs/stablehlo.md has the fields."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from fusec.dtypes import DType
from fusec.exporting.gpu import Bundle, bundle, manifest
from fusec.exporting.gpu.manifest import Json
from fusec.runtime.gpu.stablehlo import COMPILE_OPTIONS
from fusec.runtime.plan import Argument, Invocation, Plan


def export(plan: Plan, directory: Path, name: str) -> Bundle:
    return bundle(plan, "mlir", partial(_describe, plan), directory, name)


def _describe(plan: Plan, files: Mapping[str, Json], offsets: Sequence[int]) -> Json:
    (invocation,) = plan.launches
    assert isinstance(invocation, Invocation)
    return {
        "format": manifest.FORMAT,
        "version": manifest.VERSION,
        "name": plan.name,
        "target": plan.platform,
        "source": {**files["source"], "options": COMPILE_OPTIONS},
        "weights": files["weights"],
        "entry": invocation.symbol,
        "dims": [manifest.dim(plan, name) for name in plan.dims],
        "inputs": [*map(_tensor, plan.inputs)],
        "constants": [
            {"type": str(DType.of(x.dtype)), "extents": x.shape, "offset": at}
            for x, at in zip(plan.weights, offsets, strict=True)
        ],
        "outputs": [*map(_tensor, plan.outputs)],
        "requirements": [
            {"nonnegative": each.nonnegative, "message": each.message} for each in plan.requirements
        ],
        "status": {"messages": plan.failures} if plan.failures else None,
        # All of them, in their own order: the module's blanks name their positions.
        "sizes": [each[:2] if each[0] in ("const", "dim") else each for each in plan.formulas],
    }


def _tensor(argument: Argument) -> Json:
    return {
        "name": argument.name,
        "type": str(argument.dtype),
        "declared": argument.shape,
        "shape": argument.sizes,
    }

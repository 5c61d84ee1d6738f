"""A whole model to a module: its inputs, its outputs, and one report of what stands in the way."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from fusec.compiler.builder.core import BuildError, Value
from fusec.compiler.fg.diagnostics import alternatives, suggestion
from fusec.compiler.onnx.assuming import with_solution
from fusec.compiler.onnx.context import Context, Known
from fusec.compiler.onnx.errors import DependsOnData, Undecided, Unsupported
from fusec.compiler.onnx.importer import Entry, Importer, Missing, Problem, Scope
from fusec.compiler.onnx.lengths import long_dims
from fusec.compiler.onnx.model import Model
from fusec.compiler.onnx.operators.elementwise import formulas
from fusec.compiler.onnx.signature import Declared
from fusec.compiler.onnx.tensors import text
from fusec.compiler.weights import WeightSource, open_weights
from fusec.dialects.index import NOMINAL_EXTENT, Dim, Index
from fusec.dialects.locations import Origin
from fusec.dtypes import Array
from fusec.errors import FusecError

_FEW = 8
"""An example of a size that gets unrolled."""


def build(
    model: Model, dims: Mapping[str, int] | None = None, weights: WeightSource | None = None
) -> tuple[ModuleOp, dict[str, Array]]:
    """The model, and the data of each `graph.weight` in it.

    `dims` fixes named dimensions. `weights` replaces initializers, and makes inputs constant.
    Raises `Undecided` if the graph depends on more than is fixed.
    """
    constants = _with_given(model, model.constants(), weights)
    names = list(dict.fromkeys(dim for each in model.inputs.values() for dim in each.dims))
    for name in dims or ():
        if name not in names:
            hint = alternatives(name, names)
            raise FusecError(f"{model.label} has no dimension named '{name}'{hint}")
    fixed: dict[Dim, Index] = {Dim(name): size for name, size in (dims or {}).items()}
    attempt = _settled_attempt(model, constants, fixed)
    if not attempt.problems:
        builder = attempt.context.builder
        return builder.finish(model.name, attempt.outputs), builder.weights
    if refusals := [each for each in attempt.problems if isinstance(each[1], Unsupported)]:
        raise FusecError(_refusal(model, refusals))
    for origin, error in attempt.problems:
        if isinstance(error, BuildError):
            # The fault may be ours: a size grew too intricate, or two assumptions clashed.
            named = attempt.named_dims
            for size in (NOMINAL_EXTENT, 1) if named else ():
                example = _settled_attempt(model, constants, dict.fromkeys(named, size) | fixed)
                if all(isinstance(each, Undecided) for _, each in example.problems):
                    raise _undecided(model, [(origin, Undecided(dims=(d.name for d in named)))])
            raise FusecError(f"{model.label}: {origin}: {error}") from error
    need = _undecided(model, attempt.problems)
    if need.dims and not model.shapes:
        # What follows an open dimension is not built, and might never compile.
        sizes = fixed | dict.fromkeys(map(Dim, need.dims), _FEW)
        problems = _settled_attempt(model, constants, sizes).problems
        if refusals := [each for each in problems if isinstance(each[1], DependsOnData)]:
            raise FusecError(_refusal(model, refusals))
    raise need


def _with_given(
    model: Model, initializers: Mapping[str, Array], source: WeightSource | None
) -> Mapping[str, Array]:
    if source is None:
        return initializers
    weights, known = open_weights(source), [*initializers, *model.inputs]
    for name in weights.names:
        if name not in known:
            raise FusecError(
                f"'{name}' in {weights.description} is no initializer or input of {model.label}"
                + suggestion(name, known)
            )
    arrays = {name: weights.load(name) for name in weights.names}
    for name, array in arrays.items():
        old = initializers.get(name)
        dtype = model.inputs[name].dtype.numpy if old is None else old.dtype
        shape = model.inputs[name].shape if old is None else old.shape
        shape = array.shape if shape is None else shape
        pairs = zip(shape, array.shape, strict=False)
        fits = len(shape) == array.ndim and all(isinstance(a, str) or a == b for a, b in pairs)
        if array.dtype != dtype or not fits:
            raise FusecError(
                f"'{name}' in {weights.description} is {array.dtype}{list(array.shape)}, "
                f"but {model.label} needs {dtype}[{', '.join(map(str, shape))}]"
            )
    return {**initializers, **arrays}


@dataclass
class _Attempt:
    context: Context
    outputs: list[tuple[str, Value]]
    problems: list[Problem]
    named_dims: list[Dim]


def _settled_attempt(
    model: Model, constants: Mapping[str, Array], sizes: Mapping[Dim, Index]
) -> _Attempt:
    """Starts again when names turn out to be long, or tied: each size should have one spelling."""
    while True:
        attempt = _attempt(model, constants, sizes)
        builder = attempt.context.builder
        if not (changes := long_dims(builder.inputs_behind) or builder.solved):
            return attempt
        sizes = with_solution(sizes, changes)


def _attempt(model: Model, constants: Mapping[str, Array], sizes: Mapping[Dim, Index]) -> _Attempt:
    inputs = {name: each for name, each in model.inputs.items() if name not in constants}
    context = Context(model, formulas(), inputs)
    importer, builder = Importer(context), context.builder
    names: dict[str, Entry] = {name: Known(array, name) for name, array in constants.items()}
    named: dict[Dim, None] = {}
    for name, declared in inputs.items():
        try:
            dtype, shape = declared.dtype, _shape(declared, model.shapes.get(name), sizes)
            names[name] = builder.input(name, dtype, shape)
            named |= {Dim(extent.name): None for extent in shape if isinstance(extent, Dim)}
            if name in model.values:
                names[name] = Known(model.values[name], name)
        except (BuildError, Undecided) as error:
            importer.problems.append((Origin(f"input '{name}'", "", 0, 0), error))
            names[name] = Missing()

    outputs: list[tuple[str, Value]] = []
    wanted = {text(info.name): info.name for info in model.graph.output}
    try:
        scope = Scope(ChainMap(names), model.opsets)
        results = importer.run(model.graph.node, list(wanted.values()), scope)
    except FusecError as error:
        raise FusecError(f"{model.label}: {error}") from error
    for name, result in zip(wanted, results, strict=True):
        builder.origin = Origin(f"output '{name}'", "", 0, 0)
        try:
            if result is None:
                raise BuildError("it has no value")
            if not isinstance(result, Missing):
                outputs.append((name, context.tensor(result)))
        except BuildError as error:
            importer.problems.append((builder.origin, error))
    return _Attempt(context, outputs, importer.problems, list(named))


def _shape(
    declared: Declared, called: Sequence[int | None] | None, sizes: Mapping[Dim, Index]
) -> tuple[Index, ...]:
    if declared.shape is None:
        if called is None:
            raise Undecided("its rank is not declared")
        return tuple(extent or 0 for extent in called)
    extents = [sizes.get(Dim(x), Dim(x)) if isinstance(x, str) else x for x in declared.shape]
    pairs = zip(extents, called or [None] * len(extents), strict=True)
    return tuple(extent if actual is None else actual for extent, actual in pairs)


def _refusal(model: Model, problems: Sequence[Problem]) -> str:
    alike: dict[tuple[str, str], dict[Origin, None]] = {}
    for origin, error in problems:
        alike.setdefault((origin.name, str(error)), {})[origin] = None
    lines = [f"{model.label} uses what fusec cannot compile:"]
    for (_, reason), (first, *others) in alike.items():
        more = f" and {len(others)} more" if others else ""
        lines.append(f"  {first}{more}: {reason}")
    return "\n".join(lines)


def _undecided(model: Model, problems: Sequence[Problem]) -> Undecided:
    errors = [error for _, error in problems if isinstance(error, Undecided)]
    values = sorted({name for error in errors for name in error.values})
    dims = sorted({name for error in errors for name in error.dims})
    needs = [
        f"{what} {_listed(names)} ({how})"
        for what, names, how in (
            ("the size of", dims, "fix it with --dim or dims="),
            ("the value of input", values, "fix it with --weights or weights="),
        )
        if names
    ]
    needs += [f"the shape of {origin}, as {error}" for origin, error in problems if str(error)]
    message = f"{model.label}: {problems[0][0]} can only be compiled given {' and '.join(needs)}"
    return Undecided(message, values, dims)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)

"""A graph's inputs, and the named dimensions that their shapes introduce."""

from collections.abc import Mapping

from fusec.compiler.builder import views
from fusec.compiler.builder.core import checked_size
from fusec.compiler.fg import natives, syntax
from fusec.compiler.fg.diagnostics import SourceError, alternatives, suggestion
from fusec.compiler.fg.interpreter import Interpreter
from fusec.compiler.fg.objects import Function, Scope
from fusec.dialects import index
from fusec.dialects.index import Dim, Expr, Index, Shape
from fusec.dtypes import DType
from fusec.errors import FusecError


def declare_inputs(
    interpreter: Interpreter, graph: syntax.Graph, file: Scope, fixed: Mapping[str, int]
) -> Scope:
    """The scope of the graph's body. Named dimensions join `file`, so its `fn`s see them too."""
    builder = interpreter.builder
    names = _dimension_names(graph, file)
    _check_fixed(graph, names, fixed)
    dims = Scope(
        file.parent, {name: int(fixed[name]) if name in fixed else Dim(name) for name in names}
    )
    file.parent = dims

    def extent_of(node: syntax.Expression) -> Index:
        if (size := interpreter.evaluate(node, file)) in (None, -1):
            raise SourceError(node.place, "an extent that varies needs a name, as in f32[batch, 4]")
        arguments = builder, size, int | Expr, "it"
        return interpreter.perform(node.place, "dimension", natives.convert, *arguments)

    shapes = [tuple(map(extent_of, each.shape)) for each in graph.inputs]
    measured, solved = _solve(shapes, {name: names[name] for name in names if name not in fixed})
    dims.names |= {dim.name: value for dim, value in solved.items()}

    def declare(node: syntax.Input, dtype: DType, shape: Shape) -> None:
        declared = tuple(checked_size(index.substitute(extent, solved)) for extent in shape)
        passed = tuple(measured.get(old, new) for old, new in zip(shape, declared, strict=True))
        for dim, size in solved.items():
            if any(dim in index.symbols(extent) for extent in shape):
                builder.require(size, f"the shape of '{node.name}' makes {dim} negative")
        value = builder.input(node.name, dtype, views.checked_shape(builder, passed))
        problem = f"the shape of '{node.name}' does not have the form {list(shape)}"
        body.names[node.name] = views.conform(value, declared, problem)

    body = Scope(file)
    for node, shape in zip(graph.inputs, shapes, strict=True):
        if node.name in names:
            raise SourceError(node.place, f"'{node.name}' names both an input and a dimension")
        interpreter.perform(node.place, "input", declare, node, _dtype(node.dtype, file), shape)
    return body


def _dtype(node: syntax.Name, file: Scope) -> DType:
    for meaning in file.meanings(node.name):
        if isinstance(meaning, DType):
            return meaning
    hint = suggestion(node.name, DType) or f"; the types are {' '.join(DType)}"
    raise SourceError(node.place, f"unknown type '{node.name}'{hint}")


def _dimension_names(graph: syntax.Graph, file: Scope) -> dict[str, syntax.Name]:
    """The names in the inputs' shapes that are not constants, each with its first use."""
    found: dict[str, syntax.Name] = {}
    pending = [extent for each in graph.inputs for extent in each.shape][::-1]
    while pending:
        match node := pending.pop():
            case syntax.Name() if not any(node.name in scope.constants for scope in file.chain()):
                if isinstance(file.names.get(node.name), Function):
                    raise SourceError(node.place, f"'{node.name}' names both a fn and a dimension")
                found.setdefault(node.name, node)
            case syntax.Binary():
                pending += node.right, node.left
            case syntax.Unary():
                pending.append(node.operand)
            case syntax.Call():
                pending += node.positional[::-1]
            case _:
                pass
    return found


def _check_fixed(
    graph: syntax.Graph, names: Mapping[str, syntax.Name], fixed: Mapping[str, int]
) -> None:
    for name in fixed:
        if name not in names:
            hint = alternatives(name, names)
            raise FusecError(f"the graph '{graph.name}' has no dimension '{name}'{hint}")


def _solve(
    shapes: list[Shape], names: Mapping[str, syntax.Name]
) -> tuple[dict[Index, Index], dict[Dim, Index]]:
    """Find the dimensions that stand alone on no axis, which is where a call reads them.

    An axis such as `past + seq` gets a name of its own, and `past` becomes that minus `seq`.
    Returns the new name of each such axis, and the value of each such dimension.
    """
    extents = [extent for shape in shapes for extent in shape]
    unknown = [Dim(name) for name in names if Dim(name) not in extents]
    measured: dict[Index, Index] = {}
    solved: dict[Dim, Index] = {}
    while unknown:
        solvable = (
            (dim, extent, slope)
            for dim in unknown
            for extent in extents
            if [each for each in unknown if each in index.symbols(extent)] == [dim]
            and isinstance(slope := index.stride(extent, dim), int)
        )
        if (found := next(solvable, None)) is None:
            message = (
                f"a call cannot tell '{unknown[0]}' from the shapes of its inputs; "
                "let it stand alone in one, or fix it with --dim"
            )
            raise SourceError(names[unknown[0].name].place, message)
        dim, extent, slope = found
        measured[extent] = Dim(f"({extent})")
        solved[dim] = (measured[extent] - index.substitute(extent - slope * dim, solved)) // slope
        unknown.remove(dim)
    return measured, solved

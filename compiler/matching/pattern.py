"""A `fn` as something to look for. Its graph depends on the types that it is called with."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.compiler import fg
from fusec.compiler.builder.core import Builder, Value
from fusec.compiler.fg import syntax
from fusec.compiler.fg.interpreter import Interpreter
from fusec.compiler.fg.linking import file_scope
from fusec.compiler.fg.objects import Closure
from fusec.dialects.attributes import Tensor, tensor_of
from fusec.dialects.graph import model_of, outputs_of
from fusec.dialects.locations import Origin
from fusec.dialects.walks import upstream_of, varying_among
from fusec.dtypes import Array, DType
from fusec.errors import FusecError

MOST_OPERATIONS = 200
_PROBE_RANKS, _PROBE_EXTENT = (2, 1, 3, 4), 48

Normalise = Callable[[ModuleOp, dict[str, Array]], None]
"""Does to a pattern what has been done to the model."""


class Instance(NamedTuple):
    """A pattern's graph, for some types of its parameters."""

    parameters: Sequence[SSAValue]
    results: Sequence[SSAValue]
    root: SSAValue
    """The result that the others lead to."""
    values: Sequence[SSAValue]
    """What its operations give, in order."""
    varying: set[SSAValue]
    """The values that depend on a parameter."""
    weights: dict[str, Array]


class Pattern:
    """Parameters with a default keep it. The others match any tensor or number."""

    def __init__(self, text: str, example: str | None, normalise: Normalise) -> None:
        self._source, self._normalise = fg.parse(text, "<pattern>"), normalise
        declarations = self._source.declarations
        functions = [each for each in declarations if isinstance(each, syntax.Function)]
        if not functions or not all(
            isinstance(x, syntax.Function | syntax.Const) for x in declarations
        ):
            raise FusecError("a pattern is a `fn`, with only `fn`s and `const`s beside it")
        self._function = functions[-1]
        self._names = [each.name for each in self._function.parameters if each.default is None]
        if not self._names:
            raise FusecError(f"'{self._function.name}' has no parameter without a default")
        self._instances: dict[tuple[Tensor, ...], Instance | None] = {}
        self.sketch = self._probed() if example is None else self._built(_types_in(example))
        """An instance for made-up types. Others differ from it in views, casts and constants."""
        for name, parameter in zip(self._names, self.sketch.parameters, strict=True):
            if not parameter.uses:
                raise FusecError(f"'{self._function.name}' does not use the elements of '{name}'")

    def instance(self, types: tuple[Tensor, ...]) -> Instance | None:
        """None if the function does not take such arguments."""
        if types not in self._instances:
            self._instances[types] = None
            with suppress(FusecError):
                self._instances[types] = self._built(types)
        return self._instances[types]

    def _probed(self) -> Instance:
        errors: list[FusecError] = []
        for rank in _PROBE_RANKS:
            try:
                return self._built([Tensor(DType.F32, (_PROBE_EXTENT,) * rank)] * len(self._names))
            except FusecError as error:
                errors.append(error)
        advice = 'if it needs other arguments, give them: example = "x: f32[4, 8], keep: bool[8]"'
        raise FusecError(f"{errors[0]}\n{advice}")

    def _built(self, types: Sequence[Tensor]) -> Instance:
        name = self._function.name
        if len(types) != len(self._names):
            raise FusecError(f"the example must have a type for each of: {', '.join(self._names)}")
        builder = Builder(Origin(name, "", 0, 0))
        interpreter = Interpreter(builder)
        function = file_scope(interpreter, self._source).names[name]
        assert isinstance(function, Closure)
        pairs = zip(self._names, types, strict=True)
        arguments = {each: builder.input(each, x.dtype, x.shape) for each, x in pairs}
        returned = interpreter.call(self._function.place, function, (), arguments)
        items = returned if isinstance(returned, tuple) else (returned,)
        values = [each for each in items if isinstance(each, Value)]
        if not values or len(values) != len(items):
            raise FusecError(f"'{name}' must return a tensor, or several")
        module = builder.finish(name, [(f"output{n}", x) for n, x in enumerate(values)])
        self._normalise(module, builder.weights)
        model = model_of(module)
        results = list(outputs_of(model).values())
        root, varying = _root(name, results, model.args), varying_among(model.body.ops, model.args)
        defined = [value for op in model.body.ops for value in op.results]
        return Instance(model.args, results, root, defined, varying, builder.weights)


def _root(name: str, results: Sequence[SSAValue], parameters: Sequence[SSAValue]) -> SSAValue:
    if len({*results, *parameters}) < len(results) + len(parameters):
        raise FusecError(f"'{name}' returns a parameter, or one tensor twice")
    for result in results:
        if len(ops := upstream_of([result])) > MOST_OPERATIONS:
            raise FusecError(f"'{name}' is past the limit of {MOST_OPERATIONS} operations")
        if all(each.owner in ops for each in results):
            return result
    raise FusecError(f"one result of '{name}' must depend on all the others")


def _types_in(example: str) -> list[Tensor]:
    module, _ = fg.build(fg.parse(f"graph example({example}) {{ return 0 }}", "<example>"))
    return [tensor_of(argument) for argument in model_of(module).args]

"""Times a user's operation beside what the compiler would make of its segment."""

import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from hashlib import sha256
from io import StringIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.printer import Printer

from fusec.comparing import tolerance_for
from fusec.compiler.matching.cut import Excerpt, copy_into
from fusec.compiler.nest_passes.from_graph import GraphToNest
from fusec.custom.matching import Choose, Decision
from fusec.custom.segments import Choice
from fusec.dialects.attributes import Tensor, TensorType, tensor_of
from fusec.dialects.graph import FusedOp, TensorOp, WeightOp, make_model
from fusec.dialects.index import Dim, symbols
from fusec.dialects.passes import Compilation
from fusec.dtypes import Array, DType
from fusec.runtime.operation import Segment
from fusec.runtime.plan import Plan
from fusec.tuning.bench import Agreement
from fusec.tuning.machine import Machine
from fusec.tuning.sizes import samples_for
from fusec.tuning.tuner import Tuner

Compile = Callable[[ModuleOp, dict[str, Array], int, Decision | None], Plan]
"""Takes a graph, its weights, a level of optimisation, and what its `graph.fused` stands for."""

GENERATED, UNFUSED = "generated kernels", "no fusion"


class Timing:
    def __init__(self, machine: Machine, compile: Compile) -> None:
        self._machine, self._compile = machine, compile
        self._faulty: set[str] = set()
        """Operations that have failed a check, and so get no segment without one."""

    @contextmanager
    def chooser(self, module: ModuleOp, compilation: Compilation) -> Generator[Choose]:
        """The tuner starts at the first match, if there is one."""
        tuning = self._machine.options.tune
        assert tuning is not None
        with ExitStack() as stack:

            @cache
            def tuner() -> Tuner:
                GraphToNest().apply(Compilation(compilation.target), nests := module.clone())
                samples = samples_for(nests, tuning.sizes, compilation.target)
                return stack.enter_context(Tuner(self._machine, tuning, samples))

            yield lambda offers, segment, excerpt: self._fastest(tuner(), offers, segment, excerpt)

    def _fastest(
        self, tuner: Tuner, offers: Sequence[Choice], segment: Segment, excerpt: Excerpt
    ) -> Choice | None:
        """The generated kernels come first, since theirs is the result that others must give."""
        name, alone = offers[0].name, _Alone(segment, excerpt)
        labels = {f"{name} #{n}" if len(offers) > 1 else name: x for n, x in enumerate(offers, 1)}

        def plan(choice: Choice | None, level: int = self._machine.options.opt_level) -> Plan:
            return self._compile(*alone.model(choice), level, choice and Decision(choice, excerpt))

        candidates = {
            GENERATED: partial(plan, None),
            **{label: partial(plan, choice) for label, choice in labels.items()},
            UNFUSED: partial(plan, None, 0),
        }
        key = "\n".join([alone.text(), *map(_identity, offers)])
        title, dims = f"{name} {segment.outputs[-1]}", [dim.name for dim in alone.dims]
        is_stored = not any(each.runs_python for each in offers)  # No key can cover Python.
        tuner.fastest(key, title, candidates, Agreement(alone.tolerance), dims, is_stored)
        standing = tuner.standing(key)
        for label in labels.keys() & standing.faults.keys():
            warnings.warn(f"tuning dropped {label}: {standing.faults[label]}", stacklevel=2)
            self._faulty.add(name)
        if standing.waiting == len(candidates) - 1 and name not in self._faulty:
            return offers[0]
        return labels.get(standing.winner)


def _identity(choice: Choice) -> str:
    return repr((choice, choice.kernel and choice.kernel.source))


class _Alone:
    """A segment as a model. Constants stay so, since the user's code may count on their values."""

    def __init__(self, segment: Segment, excerpt: Excerpt) -> None:
        self._excerpt, self._values = excerpt, [each.value for each in segment.inputs]
        ops = [op for op in excerpt.body.ops if isinstance(op, TensorOp)]
        tensors = [*map(tensor_of, excerpt.body.args), *(op.tensor for op in ops)]
        sizes = [*(n for x in tensors for n in x.shape), *(n for op in ops for n in op.sizes)]
        dims = {symbol for size in sizes for symbol in symbols(size) if isinstance(symbol, Dim)}
        self.dims = sorted(dims, key=lambda dim: dim.name)
        self.tolerance = tolerance_for({tensor.dtype for tensor in tensors})

    def model(self, choice: Choice | None) -> tuple[ModuleOp, dict[str, Array]]:
        block, excerpt, weights = Block(), self._excerpt, dict(self._excerpt.weights)
        copies: dict[SSAValue, SSAValue] = {}
        for argument, value in zip(excerpt.body.args, self._values, strict=True):
            if value is None:
                copies[argument] = block.insert_arg(argument.type, len(block.args))
            else:
                weights[key := f"argument#{argument.index}"] = value
                block.add_op(weight := WeightOp.of((), tensor_of(argument), key=key))
                copies[argument] = weight.result
        for dim in self.dims:  # A call reads each off an input in which it stands alone.
            block.insert_arg(TensorType(Tensor(DType.U8, (0, dim))), len(block.args))
        if choice is None:
            copy_into(block, excerpt.body.ops, copies)
            results = [copies[result] for result in excerpt.results]
        else:
            types = [result.type for result in excerpt.results]
            block.add_op(fused := FusedOp.of(list(copies.values()), types, choice.name, 0))
            fused.location, results = excerpt.location, list(fused.results)
        inputs = [f"in{position}" for position in range(len(block.args))]
        outputs = [(f"out{position}", value) for position, value in enumerate(results)]
        return make_model("segment", block, inputs, outputs), weights

    def text(self) -> str:
        """The same for equal segments with equal constants, whatever their tensors are called."""
        stream, (module, weights) = StringIO(), self.model(None)
        Printer(stream).print_op(module.clone(clone_name_hints=False))
        stream.writelines(sha256(each.tobytes()).hexdigest() for each in weights.values())
        return stream.getvalue()

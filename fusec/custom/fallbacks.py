"""Compiles each source operation of a segment alone, so that Python can fall back on it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.compiler.matching.cut import Excerpt, SourceStep, copy_into
from fusec.dialects.attributes import Text, tensor_of
from fusec.dialects.graph import WeightOp, make_model, model_of, outputs_of
from fusec.dialects.kernel import AllocOp, LaunchOp, ResultsOp
from fusec.dialects.passes import Compilation, Pass
from fusec.dialects.walks import upstream_of

_PREFIX = "unfused_"


class _Piece(NamedTuple):
    """A source operation in the model of pieces. No two share a tensor, so none fuse."""

    reads: dict[SSAValue, SSAValue]
    """Its arguments, for each value of the excerpt that it reads."""
    writes: dict[SSAValue, str]
    """The names of its outputs, for each value of the excerpt that it defines."""


class Fallbacks:
    """All go through the passes together, so that equal kernels are compiled once."""

    def __init__(
        self, excerpts: Sequence[Excerpt], passes: Sequence[Pass], compilation: Compilation
    ) -> None:
        self._body, self._outputs = Block(), dict[str, SSAValue]()
        self._pieces = {
            step.ops[0]: self._add(step, excerpt, compilation)
            for excerpt in excerpts
            for step in excerpt.steps
        }
        self._module = make_model("fallbacks", self._body, [], list(self._outputs.items()))
        model_of(self._module).attributes.pop("inputs")
        for each in passes:
            each.apply(Compilation(compilation.target, compilation.weights), self._module)
        self._outputs = outputs_of(model_of(self._module))
        launches = [op for op in self._body.ops if isinstance(op, LaunchOp)]
        self._writers = {value: op for op in launches for value in op.written}
        self._times = {op: time for time, op in enumerate(launches)}

    def _add(self, step: SourceStep, excerpt: Excerpt, compilation: Compilation) -> _Piece:
        varying = {op.results[0] for each in excerpt.steps for op in each.ops}
        defined = [op.results[0] for op in step.ops]
        outside = varying.union(excerpt.body.args).difference(defined)
        reads = dict.fromkeys(x for op in step.ops for x in op.operands if x in outside)
        copies: dict[SSAValue, SSAValue] = {}
        for value in reads:
            copies[value] = self._body.insert_arg(value.type, len(self._body.args))
            copies[value].name_hint = value.name_hint
        piece = _Piece(dict(copies), {})
        needed = upstream_of(defined, reads)
        for op in copy_into(self._body, (x for x in excerpt.body.ops if x in needed), copies):
            if isinstance(op, WeightOp):
                op.key = Text(compilation.add_weight(op.key.data, excerpt.weights[op.key.data]))
        for value in defined:
            if value in excerpt.results or any(x.operation not in needed for x in value.uses):
                piece.writes[value] = name = f"output{len(self._outputs)}"
                self._outputs[name] = copies[value]
        return piece

    def move_kernels(self, module: ModuleOp) -> None:
        for function in [op for op in self._module.ops if isinstance(op, FuncOp)][:-1]:
            function.detach()
            function.sym_name = type(function.sym_name)(_PREFIX + function.sym_name.data)
            Rewriter.insert_op(function, InsertPoint.before(model_of(module)))

    def block(
        self, step: SourceStep, tensors: dict[SSAValue, SSAValue], before: Operation
    ) -> Block:
        """Its launches. `tensors` has the model's for the excerpt's values, and gains new ones."""
        piece, block = self._pieces[step.ops[0]], Block()
        own = {argument: tensors[value] for value, argument in piece.reads.items()}

        def placed(op: Operation) -> SSAValue:
            Rewriter.insert_op(op, InsertPoint.before(before))
            return op.results[0]

        for value, name in piece.writes.items():
            if value not in tensors:
                tensors[value] = placed(AllocOp.of((), tensor_of(value)))
            own[self._outputs[name]] = tensors[value]
        for launch in self._launches([self._outputs[name] for name in piece.writes.values()]):
            for value in launch.buffers:
                if value not in own:
                    assert isinstance(value.owner, AllocOp | WeightOp)
                    own[value] = placed(value.owner.clone())
            (copy,) = copy_into(block, [launch], own)
            copy.properties["kernel"] = Text(_PREFIX + launch.kernel.data)
        block.add_op(results := ResultsOp.make([tensors[value] for value in piece.writes]))
        results.location = step.origin.location
        return block

    def _launches(self, outputs: list[SSAValue]) -> list[LaunchOp]:
        writers: Mapping[SSAValue, LaunchOp] = self._writers
        found: set[LaunchOp] = set()
        for value in outputs:
            if (launch := writers.get(value)) and launch not in found:
                found.add(launch)
                outputs += launch.read
        return sorted(found, key=self._times.__getitem__)

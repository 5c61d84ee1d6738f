"""The `nest` dialect: each tensor is an iteration domain and a term.

`nest.compute` defines a tensor. `nest.kernel` gathers some of them to run as one kernel: they
share its axes, and read one another only at their own position along those axes. A tensor that
the kernel does not yield is *staged*: only a tile of it ever exists. Its leading dimensions are
the shared ones.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Self

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Dialect, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from fusec.dialects import syntax, term
from fusec.dialects.attributes import Plain, Size, Sizes, Tensor, TensorType, Texts, tensor_of
from fusec.dialects.base import PlainOp, check, parse_optional_value
from fusec.dialects.index import Axis, Index, Shape, axes_of, product, unflatten
from fusec.dialects.memo import cached_property
from fusec.dialects.preferences import Preferences, PreferencesAttr
from fusec.dialects.schedule import Schedule, ScheduleAttr
from fusec.dialects.term import Axes, Change, Read, Reduce, Slot, Sweep, Term
from fusec.dialects.term_syntax import TermParser, axes_text, parse_axes, term_lines


def is_shared(axis: Axis) -> bool:
    """Axes are named by role: `r` shared by a kernel, `i` parallel, `k` reduced, `j` looked up."""
    return axis.name.startswith("r")


@dataclass(frozen=True)
class Nest:
    """`result[store] = body` for all `axes`. The store reaches each element exactly once."""

    axes: Axes
    store: Shape
    body: Term

    @cached_property
    def nodes(self) -> list[Term]:
        return term.walk(self.body)

    @cached_property
    def reads(self) -> list[Read]:
        return [node for node in self.nodes if isinstance(node, Read)]

    @cached_property
    def reduction(self) -> Reduce | None:
        """A nest has at most one."""
        return next((node for node in self.nodes if isinstance(node, Reduce)), None)

    @cached_property
    def answers(self) -> dict[object, Any]:
        """What analyses have found out about it, by analysis."""
        return {}

    @property
    def reduced(self) -> Axes:
        return self.reduction.binds if self.reduction else ()

    @cached_property
    def bound(self) -> Axes:
        return tuple(dict.fromkeys(axis for node in self.nodes for axis in node.binds))

    @cached_property
    def size(self) -> Index:
        return product(axis.extent for axis in self.axes)

    def changed(self, change: Change) -> Nest:
        axes, store = change.of_axes(self.axes), change.of_indices(self.store)
        return Nest(axes, store, change.of_term(self.body))

    def replaced(self, replacement: Callable[[Term], Term | None]) -> Nest:
        body = term.replace(self.body, replacement, self.nodes)
        return self if body is self.body else Nest(self.axes, self.store, body)

    def with_reduction(self, new: Term) -> Nest:
        """With `new` where its reduction was, and the axes numbered again."""
        return self.replaced(lambda node: new if node is self.reduction else None).canonical()

    def coordinates(self, indices: Shape) -> dict[Axis, Index]:
        """The point of the domain that stores the element at `indices`.

        Holds until axes are merged or reordered: until then, each dimension is a row-major
        count over axes of its own.
        """
        point: dict[Axis, Index] = {}
        for stored, index in zip(self.store, indices, strict=True):
            digits = [axis for axis in self.axes if axis in axes_of(stored)]
            values = [index] if len(digits) == 1 else unflatten(index, [a.extent for a in digits])
            point.update(zip(digits, values, strict=True))
        return point

    def canonical(self) -> Nest:
        """With axes numbered in order, so that equal nests are identical."""
        looked_up = {node.axis for node in self.nodes if isinstance(node, term.Lookup)}
        numbers = {prefix: count() for prefix in "ijk"}
        names: dict[Axis, Axis] = {}
        for axis in (*self.axes, *self.bound):
            if not is_shared(axis):
                prefix = "i" if axis in self.axes else "j" if axis in looked_up else "k"
                names[axis] = Axis(f"{prefix}{next(numbers[prefix])}", axis.extent)
        change = Change.renaming(names)
        return self.changed(change) if change.values else self

    def header(self) -> str:
        over = f" over {axes_text(self.bound)}" if self.bound else ""
        store = "" if self.store == self.axes else f" at {syntax.indices_text(self.store)}"
        return axes_text(self.axes) + over + store

    @staticmethod
    def parse(parser: AttrParser, source: Callable[[], SSAValue | Slot | None]) -> Nest:
        axes = parse_axes(parser)
        bound = parse_axes(parser) if parser.parse_optional_keyword("over") else ()
        terms = TermParser(parser, axes + bound, source)
        store: Shape = axes
        if parser.parse_optional_keyword("at"):
            store = syntax.parse_indices(parser, terms.scope)
        with parser.in_braces():
            return Nest(axes, store, terms.body())


@irdl_attr_definition
class NestAttr(Plain[Nest]):
    """A nest that reads `Slot`s, written `in 0 f32[...]`."""

    name = "nest.nest"

    def text(self) -> str:
        lines = term_lines(self.data.body, lambda slot: f"in {slot.number} {slot.dtype}")
        return f"{self.data.header()} {{{' '.join(lines)}}}"

    @classmethod
    def parse_text(cls, parser: AttrParser) -> Nest:
        def slot() -> Slot | None:
            if not parser.parse_optional_keyword("in"):
                return None
            return Slot(parser.parse_integer(), syntax.parse_dtype(parser))

        return Nest.parse(parser, slot)


@irdl_attr_definition
class AxesAttr(Plain[Axes]):
    name = "nest.axes"

    def text(self) -> str:
        return axes_text(self.data)

    @classmethod
    def parse_text(cls, parser: AttrParser) -> Axes:
        return parse_axes(parser)


def _with_sources(nest: Nest, sources: Mapping[SSAValue | Slot, SSAValue | Slot]) -> Nest:
    return nest.replaced(
        lambda node: Read(sources[node.source], node.indices) if isinstance(node, Read) else None
    )


@irdl_op_definition
class ComputeOp(IRDLOperation):
    name = "nest.compute"
    sources = var_operand_def(TensorType)
    result = result_def(TensorType)
    definition = prop_def(NestAttr)
    saved = prop_def(Size)
    """Bytes of the tensors that were inlined into this one."""
    plan = opt_prop_def(ScheduleAttr, prop_name="schedule")
    traits = traits_def(Pure())

    def __post_init__(self) -> None:
        super().__post_init__()
        self._bound: tuple[Nest, tuple[SSAValue, ...], Nest] | None = None

    @classmethod
    def of(cls, nest: Nest, tensor: Tensor, location: LocationAttr | None = None) -> Self:
        op = cls.create(
            result_types=[TensorType(tensor)], properties={"saved": Size(0)}, location=location
        )
        op.nest = nest.canonical()
        return op

    @property
    def tensor(self) -> Tensor:
        return self.result.type.data

    @property
    def nest(self) -> Nest:
        """The definition, reading this operation's operands."""
        definition, operands = self.definition.data, tuple(self.operands)
        if self._bound is None or self._bound[:2] != (definition, operands):
            sources = {read.slot: operands[read.slot.number] for read in definition.reads}
            self._bound = definition, operands, _with_sources(definition, {**sources})
        return self._bound[2]

    @nest.setter
    def nest(self, nest: Nest) -> None:
        if self._bound is not None and nest is self._bound[2] and nest is self.nest:
            return
        values = list(dict.fromkeys(read.value for read in nest.reads))
        slots = {value: Slot(n, tensor_of(value).dtype) for n, value in enumerate(values)}
        self.operands = values
        self.definition = NestAttr(_with_sources(nest, {**slots}))
        self._bound = self.definition.data, tuple(values), nest

    @property
    def schedule(self) -> Schedule | None:
        return self.plan.data if self.plan else None

    @schedule.setter
    def schedule(self, schedule: Schedule) -> None:
        self.plan = ScheduleAttr(schedule)

    def verify_(self) -> None:
        nest, tensor = self.nest, self.tensor
        check(nest.body.dtype is tensor.dtype, f"the body gives {nest.body.dtype}, not {tensor}")
        check(len(nest.store) == tensor.rank, f"the store does not index {tensor}")
        check(nest.size == tensor.size, f"the axes do not cover {tensor}")
        check(nest.body.axes <= set(nest.axes), "the body uses an axis outside its binder")
        for read in nest.reads:
            check(len(read.indices) == read.tensor.rank, f"a read does not index {read.tensor}")
        loops = [node for node in nest.nodes if isinstance(node, Reduce | Sweep)]
        check(len(loops) <= 1, "a nest has at most one reduction or sweep")
        check(all(isinstance(x, Reduce) or x is nest.body for x in loops), "a sweep is the root")

    def print(self, printer: Printer) -> None:
        # Only the printer knows the operands' names, so their numbers are set off by NULs.
        lines = term_lines(self.definition.data.body, lambda slot: f"\0{slot.number}\0")
        printer.print_string(f" {self.nest.header()} {{")
        with printer.indented():
            for position, piece in enumerate("\n".join(("", *lines)).split("\0")):
                if position % 2:
                    printer.print_ssa_value(self.operands[int(piece)])
                else:
                    printer.print_string(piece)
        printer.print_string(f"\n}} : {self.result.type.text()}")
        if self.saved.data != 0:
            printer.print_string(f" saved {self.saved.text()}")
        if self.plan:
            printer.print_string(f" schedule {self.plan.text()}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        nest = Nest.parse(parser, lambda: parse_optional_value(parser))
        parser.parse_punctuation(":")
        op = cls.of(nest, TensorType.parse_text(parser))
        op.nest = nest  # A schedule refers to the axes by the names in the text.
        if parser.parse_optional_keyword("saved"):
            op.saved = Size(Size.parse_text(parser))
        if parser.parse_optional_keyword("schedule"):
            op.schedule = ScheduleAttr.parse_text(parser)
        return op


@irdl_op_definition
class YieldOp(PlainOp):
    name = "nest.yield"
    tensors = var_operand_def(TensorType)
    traits = traits_def(IsTerminator())


@irdl_op_definition
class KernelOp(IRDLOperation):
    """Each task runs every stage, in order, on one tile of the shared `axes`.

    For a CPU it has a `tile`, and each stage a schedule. For a GPU it has one schedule.
    """

    name = "nest.kernel"
    outputs = var_result_def(TensorType)
    body = region_def("single_block")
    axes = prop_def(AxesAttr)
    preferred = opt_prop_def(PreferencesAttr, prop_name="prefer")
    tile = opt_prop_def(Sizes)
    run = opt_prop_def(Size)
    """How many tiles a task takes, one after another, if not one."""
    plan = opt_prop_def(ScheduleAttr, prop_name="schedule")
    declined = opt_prop_def(Texts)
    """Schedules that would have been faster, and why the device cannot run each."""
    traits = traits_def(Pure())

    @classmethod
    def of(cls, axes: Axes, stages: Iterable[ComputeOp], outputs: Sequence[SSAValue]) -> Self:
        return cls.create(
            result_types=[output.type for output in outputs],
            properties={"axes": AxesAttr(axes)},
            regions=[Region(Block([*stages, YieldOp.make(outputs)]))],
        )

    @property
    def schedule(self) -> Schedule | None:
        return self.plan.data if self.plan else None

    @schedule.setter
    def schedule(self, schedule: Schedule) -> None:
        self.plan = ScheduleAttr(schedule)

    @property
    def prefer(self) -> Preferences:
        """Where the passes that schedule it are to overrule their cost models."""
        return self.preferred.data if self.preferred else Preferences()

    @prefer.setter
    def prefer(self, prefer: Preferences) -> None:
        self.preferred = PreferencesAttr(prefer) if prefer.ranks else None

    @property
    def stages(self) -> list[ComputeOp]:
        return [op for op in self.body.block.ops if isinstance(op, ComputeOp)]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        terminator = self.body.block.last_op
        assert terminator is not None
        return terminator.operands

    @property
    def inputs(self) -> list[SSAValue]:
        inside = {stage.result for stage in self.stages}
        used = dict.fromkeys(value for stage in self.stages for value in stage.operands)
        return [value for value in used if value not in inside]

    def structure(self) -> Hashable:
        """Equal for kernels that do the same to other tensors."""
        stages = self.stages
        values = [*self.inputs, *(stage.result for stage in stages)]
        number = {value: position for position, value in enumerate(values)}.__getitem__
        return (
            self.axes,
            self.preferred,
            self.tile,
            self.run,
            self.plan,
            tuple(value.type for value in values),
            tuple(map(number, self.yielded)),
            *((op.definition, op.plan, tuple(map(number, op.operands))) for op in stages),
        )

    def verify_(self) -> None:
        stages, axes = self.stages, self.axes.data
        check(stages and len(stages) + 1 == len(self.body.block.ops), "holds only nest.compute")
        check(all(value.owner in stages for value in self.yielded), "yields its own stages")
        check(tuple(value.type for value in self.yielded) == self.result_types, "result types")
        check(self.tile is None or len(self.tile.data) == len(axes), "one tile size per axis")
        for stage in stages:
            shared = {axis for axis in stage.nest.axes if is_shared(axis)}
            check(shared == set(axes), "each stage runs over all of the shared axes")
            for read in stage.nest.reads:
                if isinstance(source := read.value.owner, ComputeOp) and source in stages:
                    pairs = zip(source.nest.store, read.indices, strict=True)
                    own = all(b == a for a, b in pairs if axes_of(a) and axes_of(a) <= shared)
                    check(own, "a stage reads another outside its own rows")

    def print(self, printer: Printer) -> None:
        prefer = f" prefer {self.preferred.text()}" if self.preferred else ""
        tile = f" tile {self.tile.text()}" if self.tile else ""
        run = f" run {self.run.text()}" if self.run else ""
        schedule = f" schedule {self.plan.text()}" if self.plan else ""
        declined = f" declined {self.declined.text()}" if self.declined else ""
        printer.print_string(f" {self.axes.text()}{prefer}{tile}{run}{schedule}{declined} ")
        printer.print_region(self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"axes": AxesAttr(parse_axes(parser))}
        optional: dict[str, type[Plain[Any]]] = {
            "prefer": PreferencesAttr,
            "tile": Sizes,
            "run": Size,
            "schedule": ScheduleAttr,
            "declined": Texts,
        }
        for name, kind in optional.items():
            if parser.parse_optional_keyword(name):
                properties[name] = kind(kind.parse_text(parser))
        body = parser.parse_region()
        terminator = body.block.last_op if len(body.blocks) == 1 else None
        if not isinstance(terminator, YieldOp):
            parser.raise_error("a kernel ends with nest.yield")
        return cls.create(
            result_types=terminator.operand_types, properties=properties, regions=[body]
        )


NestDialect = Dialect(
    "nest", [ComputeOp, KernelOp, YieldOp], [NestAttr, AxesAttr, PreferencesAttr, ScheduleAttr]
)

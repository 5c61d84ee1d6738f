"""Joins the driver's code to a plan, written as the constants that the code reads."""

from collections.abc import Sequence
from importlib import resources

from fusec.exporting import elf
from fusec.exporting.arithmetic import Arithmetic, Kind, Value
from fusec.exporting.constants import Constants, quoted
from fusec.exporting.features import needed_bits
from fusec.exporting.header import most_axes
from fusec.exporting.problems import COMMON, Problem, Status, literal
from fusec.exporting.weights import WeightsFile
from fusec.runtime.cpu import jit, pool
from fusec.runtime.host import MAX_THREADS
from fusec.runtime.memory import ALIGNMENT
from fusec.runtime.plan import Launch, NativeCode, Plan

_PARTS = "system", "arithmetic", "weights", "calling", "loading"
_API = "api."
_ARENA, _WEIGHTS, _FIRST_INPUT = 1, 2, 3  # as in `%Bases.named`


def objects(
    plan: Plan, code: NativeCode, launches: Sequence[Launch], weights: WeightsFile, name: str
) -> dict[str, bytes]:
    """Object files whose symbols all start with the name, and are hidden but for the API."""

    def kernel_symbol(symbol: str) -> elf.Symbol:
        return elf.Symbol(f"{name}.kernel.{symbol}", is_exported=False)

    def driver_symbol(symbol: str) -> elf.Symbol:
        if symbol.startswith(_API):
            return elf.Symbol(f"{name}_{symbol.removeprefix(_API)}", is_exported=True)
        return elf.Symbol(f"{name}.{symbol}", is_exported=False)

    description = _Description(plan, weights)
    description.add_loading(code)
    description.add_tensors()
    description.add_launches([(kernel_symbol(each.symbol).name, each) for each in launches])
    description.add_arithmetic()

    architecture, _ = jit.system_of(code.triple)
    folder = resources.files("fusec.exporting")
    parts = (folder.joinpath(f"{part}.ll").read_text("utf-8") for part in (*_PARTS, architecture))
    ir = "\n".join((*description.lines, pool.source(code.triple), *parts))
    return {
        "driver.o": elf.renamed(jit.assemble(ir, code.triple).object, driver_symbol),
        "kernels.o": elf.renamed(code.object, kernel_symbol),
    }


class _Description(Constants):
    def __init__(self, plan: Plan, weights: WeightsFile) -> None:
        super().__init__()
        self._plan, self._weights, self._numbers = plan, weights, Arithmetic(plan)

    def add_loading(self, code: NativeCode) -> None:
        for name, problem in COMMON.items():
            self.problem(problem, name)
        features = [(self.text(name), bits) for name, bits in needed_bits(code).items()]
        self.records("features", ("ptr", "i192"), features)
        self.define("most_threads", f"i64 {MAX_THREADS}")
        self.bytes("weights_header", self._weights.header)
        self.define("weights_length", f"i64 {self._weights.length}")
        self.define("weights_checksum", f"i128 {self._weights.checksum}")

    def add_tensors(self) -> None:
        plan, numbers, axes = self._plan, self._numbers, most_axes(self._plan)
        tensors: list[tuple[str, Value]] = []
        shapes: list[Value] = []
        for role, arguments in (("input", plan.inputs), ("output", plan.outputs)):
            for each in arguments:
                size, rank = numbers.bytes(each), len(each.sizes)
                tensors.append((self.text(f"{role} '{each.name}'"), size))
                # As in `NAME_shape` of model.h.
                shapes += numbers.elements(each), size, numbers.const(rank)
                shapes += *map(numbers.size, each.sizes), *[numbers.const(1)] * (axes - rank)
        self.define("input_count", f"i64 {len(plan.inputs)}")
        self.records("tensors", ("ptr", "i64"), tensors)
        self.records("shape_blanks", ("i64", "i64"), enumerate(shapes))
        self.lines.append(f"%Bases = type [{_FIRST_INPUT + len(tensors)} x ptr]")

    def add_launches(self, launches: Sequence[tuple[str, Launch]]) -> None:
        """`%Table` of pool.ll, with blanks for the words that depend on the call."""
        plan, numbers = self._plan, self._numbers
        words: list[int | str] = []
        blanks: list[tuple[int, Value]] = []

        def leave_blank(*values: Value) -> None:
            blanks.extend(enumerate(values, start=len(words)))
            words.extend(0 for _ in values)

        leave_blank(*self._add_workspace([launch for _, launch in launches]))
        words += len(launches), len(plan.dims)
        leave_blank(*numbers.dims)
        kernels = {symbol: f"@{quoted(symbol.encode())}" for symbol, _ in launches}
        for symbol, launch in launches:
            words.append(f"ptrtoint (ptr {kernels[symbol]} to i64)")
            leave_blank(numbers.size(launch.tasks))
            words.append(len(launch.buffers))
            for buffer in launch.buffers:
                match buffer.space:
                    case "arena":
                        words.append(_ARENA)
                        leave_blank(numbers.size(buffer.position))
                    case "weight":
                        words += _WEIGHTS, self._weights.offsets[buffer.position]
                    case "input":
                        words += _FIRST_INPUT + buffer.position, 0
                    case "output":
                        words += _FIRST_INPUT + len(plan.inputs) + buffer.position, 0
        self.lines += (f"declare hidden void {kernel}()" for kernel in kernels.values())
        self.lines.append(f"%Words = type [{len(words)} x i64]")
        self.array("table", "i64", words)
        self.records("table_blanks", ("i64", "i64"), blanks)
        failures = *map(literal, plan.failures), "a kernel failed with the code %d"
        self.array("failures", "ptr", [self.problem(Problem(Status.DATA, x)) for x in failures])

    def _add_workspace(self, launches: Sequence[Launch]) -> tuple[Value, Value]:
        """Returns the number of threads, and the distance between their scratch."""
        numbers = self._numbers
        most_tasks = numbers.largest(launch.tasks for launch in launches)
        threads = numbers.step(Kind.MIN, numbers.step(Kind.THREADS), most_tasks)
        stride = numbers.round_up(numbers.largest(x.scratch_bytes for x in launches), ALIGNMENT)
        scratch = numbers.step(Kind.MUL, threads, stride)
        workspace = numbers.step(Kind.ADD, scratch, numbers.size(self._plan.arena_bytes))
        self.define("scratch_bytes", f"i64 {scratch}")
        self.define("workspace_bytes", f"i64 {workspace}")
        return threads, stride

    def add_arithmetic(self) -> None:
        """It comes last, since the others add steps."""
        numbers = self._numbers
        self.records("steps", ("i64", "i64", "i64"), numbers.steps)
        self.array("refusals", "ptr", [self.problem(each) for each in numbers.refusals])
        self.problem(numbers.overflow, "overflow")
        dims = range(len(numbers.dims))
        arguments = "".join(f", i64 %dim.{i}" for i in dims)
        self.lines += (
            f"%Values = type [{len(numbers.steps)} x i64]",
            "define internal i32 @fail_with_dims(ptr %problem, ptr %dims) nounwind {",
            *(f"  %dim.{i} = call i64 @word(ptr %dims, i64 {i})" for i in dims),
            f"  %status = call i32 (ptr, ...) @fail(ptr %problem{arguments})",
            "  ret i32 %status",
            "}",
        )

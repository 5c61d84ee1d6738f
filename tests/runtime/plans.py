"""Plans built around a few small LLVM kernels, so that the runtime is tested alone."""

from functools import cache

import numpy as np

from fusec.dtypes import DType
from fusec.runtime.cpu import jit
from fusec.runtime.plan import (
    Argument,
    Buffer,
    FusedKernel,
    Launch,
    Plan,
    Requirement,
    SourceOperation,
)

COLUMNS = 256
ROW = f"<{COLUMNS} x float>"

BODIES = {
    # c[task] = a[task] + b
    "add_row": f"""
      %a.at = getelementptr {ROW}, ptr %a, i64 %task
      %c.at = getelementptr {ROW}, ptr %c, i64 %task
      %row = load {ROW}, ptr %a.at, align 4
      %bias = load {ROW}, ptr %b, align 64
      %sum = fadd {ROW} %row, %bias
      store {ROW} %sum, ptr %c.at, align 4""",
    # b[task] = a[dims[0] - 1 - task] + 1, by way of scratch. It reads what other threads wrote.
    "mirror": """
      %count = load i64, ptr %dims
      %last = sub i64 %count, 1
      %from = sub i64 %last, %task
      %a.at = getelementptr i64, ptr %a, i64 %from
      %b.at = getelementptr i64, ptr %b, i64 %task
      %old = load i64, ptr %a.at
      store volatile i64 %old, ptr %scratch
      %kept = load volatile i64, ptr %scratch
      %new = add i64 %kept, 1
      store i64 %new, ptr %b.at""",
    # b[task] += 1 and c[task] = the address of scratch, after sleeping for a[task] microseconds
    "visit": """
      %a.at = getelementptr i64, ptr %a, i64 %task
      %b.at = getelementptr i64, ptr %b, i64 %task
      %c.at = getelementptr ptr, ptr %c, i64 %task
      %delay = load i32, ptr %a.at
      %slow = icmp ne i32 %delay, 0
      br i1 %slow, label %sleep, label %record
    sleep:
      call i32 @usleep(i32 %delay)
      br label %record
    record:
      atomicrmw add ptr %b.at, i64 1 monotonic
      store ptr %scratch, ptr %c.at""",
    # status = a[0]
    "report": """
      %code = load i32, ptr %a
      store i32 %code, ptr %status""",
    # b[task] = a[task], for bytes
    "copy": """
      %a.at = getelementptr i8, ptr %a, i64 %task
      %b.at = getelementptr i8, ptr %b, i64 %task
      %byte = load i8, ptr %a.at
      store i8 %byte, ptr %b.at""",
}


def kernel_ir(symbol):
    body = BODIES[symbol]
    buffers = "".join(
        f"  %{name}.slot = getelementptr ptr, ptr %buffers, i64 {position}\n"
        f"  %{name} = load ptr, ptr %{name}.slot\n"
        for position, name in enumerate("abc")
        if f"ptr %{name}," in body or f"ptr %{name}\n" in body
    )
    parameters = "ptr %buffers, ptr %dims, i64 %task, ptr %scratch, ptr %status"
    return f"define void @{symbol}({parameters}) {{\n{buffers}{body}\n  ret void\n}}\n"


@cache
def native_code():
    ir = "declare i32 @usleep(i32)\n" + "".join(map(kernel_ir, BODIES))
    return jit.assemble(ir, jit.host_triple())


class Builder:
    """Sizes are numbers, names of dimensions, or tuples such as ("mul", "n", 8)."""

    def __init__(self, *dims):
        self.dims = dims
        self.formulas, self.requirements, self.launches = [], [], []
        self.inputs, self.outputs, self.weights = [], [], []

    def size(self, size):
        match size:
            case int():
                self.formulas.append(("const", size, 0))
            case str():
                self.formulas.append(("dim", self.dims.index(size), 0))
            case (kind, a, b):
                self.formulas.append((kind, self.size(a), self.size(b)))
        return len(self.formulas) - 1

    def argument(self, name, dtype, shape):
        shown = tuple("{}({}, {})".format(*s) if isinstance(s, tuple) else s for s in shape)
        return Argument(name, DType(dtype), shown, tuple(map(self.size, shape)))

    def input(self, name, dtype, *shape):
        self.inputs.append(self.argument(name, dtype, shape))
        return Buffer("input", len(self.inputs) - 1)

    def output(self, name, dtype, *shape):
        self.outputs.append(self.argument(name, dtype, shape))
        return Buffer("output", len(self.outputs) - 1)

    def weight(self, array):
        self.weights.append(array)
        return Buffer("weight", len(self.weights) - 1)

    def arena(self, offset):
        return Buffer("arena", self.size(offset))

    def require(self, size, message):
        self.requirements.append(Requirement(self.size(size), message))

    def launch(self, symbol, tasks, *buffers, scratch=0):
        self.launches.append(Launch(symbol, buffers, self.size(tasks), self.size(scratch)))

    def plan(self, arena=0, failures=()):
        return self.plan_for("cpu", native_code(), arena, failures)

    def plan_for(self, platform, code, arena, failures):
        arena_bytes = self.size(arena)
        operations = (SourceOperation("add", "modèle.fg", 3, 7),)
        kernels = tuple(
            FusedKernel(i, name, "map", operations, ("x",), ("y",), 1.5, 64, platform, f"{name}()")
            for i, name in enumerate(launch.symbol for launch in self.launches)
        )
        return Plan(
            name="test",
            platform=platform,
            dims=self.dims,
            formulas=tuple(self.formulas),
            requirements=tuple(self.requirements),
            inputs=tuple(self.inputs),
            outputs=tuple(self.outputs),
            weights=tuple(self.weights),
            arena_bytes=arena_bytes,
            code=code,
            launches=tuple(self.launches),
            failures=failures,
            kernels=kernels,
        )


BIAS = np.arange(COLUMNS, dtype=np.float32)


def rows(count):
    return np.random.default_rng(count).integers(100, size=(count, COLUMNS)).astype(np.float32)


def add_bias(bias=BIAS):
    """y = x + BIAS."""
    b = Builder("n")
    x, y = b.input("x", "f32", "n", COLUMNS), b.output("y", "f32", "n", COLUMNS)
    b.weight(np.ones(3, np.int8))  # puts the bias at an odd offset, unless weights are aligned
    b.launch("add_row", "n", x, b.weight(bias), y)
    return b.plan()


def two_by_two():
    """p = x + BIAS and q = z + BIAS."""
    b = Builder("n")
    bias = b.weight(BIAS)
    for source, result in ("xp", "zq"):
        buffers = b.input(source, "f32", "n", COLUMNS), bias, b.output(result, "f32", "n", COLUMNS)
        b.launch("add_row", "n", *buffers)
    return b.plan()


def mirrors(count):
    """y = x + count, for an even count of launches that go through the arena."""
    b = Builder("n")
    halves = [b.arena(0), b.arena(("mul", "n", 8))]
    chain = [b.input("x", "i64", "n"), *(halves[i % 2] for i in range(count - 1))]
    for source, result in zip(chain, [*chain[1:], b.output("y", "i64", "n")], strict=True):
        b.launch("mirror", "n", source, result, scratch=8)
    return b.plan(arena=("mul", "n", 16))


def visits():
    b = Builder("n")
    delays = b.input("delays", "i64", "n")
    counts, scratch = b.output("counts", "i64", "n"), b.output("scratch", "u64", "n")
    b.launch("visit", "n", delays, counts, scratch, scratch=10)
    b.launch("visit", 0, delays, counts, scratch, scratch=100)
    return b.plan()


def identity(dtype, *shape):
    b = Builder()
    tasks = int(np.prod(shape)) * DType(dtype).bytes
    b.launch("copy", tasks, b.input("x", dtype, *shape), b.output("y", dtype, *shape))
    return b.plan()

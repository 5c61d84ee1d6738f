"""What a process gains over many calls, compilations and loads: `python -m benchmarks.leaks`.

It reads /proc and malloc's counters, so it needs Linux with glibc 2.33 or later.
"""

import ctypes
import gc
import mmap
import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import numpy as np

import fusec

Step = Callable[[int], object]
"""One call, compilation or load, given its number."""


class Usage(NamedTuple):
    resident_bytes: int
    mapped_bytes: int
    """Outside malloc's heap: weights, arenas, code, stacks and Python's own pools."""
    malloc_bytes: int
    python_blocks: int
    """Every small object, also the strings and numbers that the collector does not track."""
    mappings: int
    descriptors: int
    threads: int

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(*(now - then for now, then in zip(self, earlier, strict=True)))


class _MallocInfo(ctypes.Structure):
    _NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in _NAMES.split())


_malloc_info = ctypes.CFUNCTYPE(_MallocInfo)(("mallinfo2", ctypes.CDLL(None)))


def usage() -> Usage:
    while gc.collect():  # a weak table lets go of its keys one level at a time
        pass
    sys._clear_type_cache()  # pyright: ignore[reportPrivateUsage]
    mapped, resident = map(int, Path("/proc/self/statm").read_text().split()[:2])
    heap = _malloc_info()
    return Usage(
        resident_bytes=resident * mmap.PAGESIZE,
        mapped_bytes=mapped * mmap.PAGESIZE - heap.arena - heap.hblkhd,
        malloc_bytes=heap.uordblks + heap.hblkhd,
        python_blocks=sys.getallocatedblocks(),
        mappings=len(Path("/proc/self/maps").read_text().splitlines()),
        descriptors=len(os.listdir("/proc/self/fd")),
        threads=len(os.listdir("/proc/self/task")),
    )


def growth(step: Step, warm_up: int, count: int) -> Usage:
    for number in range(warm_up):
        step(number)
    before = usage()
    for number in range(warm_up, warm_up + count):
        step(number)
    return usage().since(before)


_LOOKUP = """graph lookup(ids: i64[n]) {
  y = take(weight("table"), ids, axis=0) + 1
  return y
}"""
_IDS = np.arange(1000) % 10
_WIDTH = 64
_NARROWEST = 256
"""NumPy keeps a few freed buffers of each size below 1 KiB, which would look like a leak."""


def _lookup(target: str) -> fusec.Executable:
    table = np.ones((10, _WIDTH), np.float32)
    return fusec.compile(fusec.parse(_LOOKUP), target, weights={"table": table})


def steady(target: str) -> Step:
    executable = _lookup(target)
    return lambda _: executable(_IDS[:300])


def changing(target: str) -> Step:
    """More shapes than an executable remembers, with outputs both recycled and not."""
    executable = _lookup(target)
    return lambda number: executable(_IDS[: number % 500])


def failing(target: str) -> Step:
    executable = _lookup(target)
    wrong = (_IDS[:300] + 1, _IDS.astype(np.int32), _IDS.reshape(2, -1))

    def step(number: int) -> None:
        with suppress(fusec.FusecError):
            executable(wrong[number % len(wrong)])
            raise AssertionError("a wrong call succeeded")

    return step


def into_out(target: str) -> Step:
    executable, out = _lookup(target), {"y": np.empty((300, _WIDTH), np.float32)}
    return lambda _: executable.run({"ids": _IDS[:300]}, out)


def threaded(target: str) -> Step:
    """Every hundredth step has four threads make a hundred calls."""
    call, callers = steady(target), ThreadPoolExecutor(4)
    return lambda number: number % 100 or list(callers.map(call, range(100)))


def _distinct_fg(number: int, target: str) -> fusec.Executable:
    """It has an intermediate tensor, and names, sizes and numbers that no other has."""
    text = f"""graph g{number}(x{number}: f32[n{number}, {_NARROWEST + number}]) {{
      y{number} = x{number} * weight("w{number}") + sum(x{number}, axis=0) + {number}.5
      return y{number}
    }}"""
    weights = {f"w{number}": np.ones(_NARROWEST + number, np.float32)}
    return fusec.compile(fusec.parse(text), target, weights=weights)


def _distinct_onnx(number: int, target: str) -> fusec.Executable:
    from onnx import numpy_helper, parser

    shape = f"float[n{number}, {_NARROWEST + number}]"
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
    g{number} ({shape} x{number}) => ({shape} y{number}) {{
      top{number} = ReduceMax<axes = [0]>(x{number})
      y{number} = Sum(x{number}, w{number}, top{number})
    }}""")
    weight = numpy_helper.from_array(np.ones(_NARROWEST + number, np.float32), f"w{number}")
    model.graph.initializer.append(weight)
    return fusec.compile(model, target)


def compiling(make: Callable[[int, str], fusec.Executable], target: str) -> Step:
    return lambda number: make(number, target)(np.ones((3, _NARROWEST + number), np.float32))


def loading(target: str) -> Step:
    folder = TemporaryDirectory()
    _lookup(target).save(Path(folder.name, "model.fgx"))
    return lambda _: fusec.load(Path(folder.name, "model.fgx"))(_IDS)


def unpickling(target: str) -> Step:
    executable = _lookup(target)
    return lambda _: pickle.loads(pickle.dumps(executable))(_IDS)


class Workload(NamedTuple):
    prepare: Callable[[str], Step]
    warm_up: int
    steps: int


WORKLOADS = {
    "steady": Workload(steady, 1000, 100_000),
    "changing": Workload(changing, 1000, 100_000),
    "failing": Workload(failing, 1000, 100_000),
    "out": Workload(into_out, 1000, 100_000),
    "threaded": Workload(threaded, 1000, 100_000),
    "compile-fg": Workload(partial(compiling, _distinct_fg), 20, 200),
    "compile-onnx": Workload(partial(compiling, _distinct_onnx), 20, 200),
    "load": Workload(loading, 20, 200),
    "unpickle": Workload(unpickling, 20, 200),
}


def measure(name: str, target: str, scale: float) -> tuple[int, Usage]:
    os.environ["FUSEC_CACHE_SIZE"] = "0"  # every compilation is to be a real one
    prepare, warm_up, steps = WORKLOADS[name]
    count = round(steps * scale)
    return count, growth(prepare(target), warm_up, count)


@click.command(epilog=f"Workloads: {', '.join(WORKLOADS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)), metavar="[WORKLOAD]...")
@click.option("--target", "-t", default="cpu", show_default=True)
@click.option("--scale", default=1.0, show_default=True, help="Multiplies each number of steps.")
def main(names: tuple[str, ...], target: str, scale: float) -> None:
    """Run each WORKLOAD, or all, in a new process, and print what it gained after a warm-up."""
    titles = ["Workload", "Steps", *(f.replace("_", " ").capitalize() for f in Usage._fields)]
    click.echo(f"| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}")
    for name in names or WORKLOADS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            count, gained = process.submit(measure, name, target, scale).result()
        click.echo(f"| {name} | {' | '.join(f'{each:,}' for each in (count, *gained))} |")


if __name__ == "__main__":
    main()

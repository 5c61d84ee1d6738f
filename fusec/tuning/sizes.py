"""Chooses the sizes of the named dimensions at which a model is measured."""

from collections.abc import Collection, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects.analysis import computes_of, work
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import RequireOp, model_of
from fusec.dialects.index import NOMINAL_EXTENT, Dim, evaluate, symbols, total
from fusec.dialects.target import Target
from fusec.errors import FusecError
from fusec.options import Options
from fusec.runtime.arguments import unknown_name

Sample = Mapping[str, int]
"""A size for each named dimension."""
Ranges = Mapping[str, int | tuple[int, int]]

WORK_PER_LANE = 500_000_000
"""In scalar instructions: about a quarter of a second, for a call of the whole model."""
LARGEST_TENSOR = 32 << 20
NEARBY = 512


def check_names(options: Options, declared: Collection[str]) -> None:
    for name in options.tune.sizes if options.tune else ():
        if name in (options.dims or {}):
            raise FusecError(f"cannot tune for sizes of '{name}', which is fixed to one size")
        if name not in declared:
            raise unknown_name("dimension", name, list(declared))


def samples_for(module: ModuleOp, ranges: Ranges, target: Target) -> list[Sample]:
    """The low end and the high end, if they differ. A default that the model refuses is skipped."""
    model = model_of(module)
    extents = (extent for argument in model.args for extent in tensor_of(argument).shape)
    dims = {extent.name: extent for extent in extents if isinstance(extent, Dim)}
    scales = {name: dim.scale for name, dim in dims.items() if name not in ranges}
    given = {n: (x, x) if isinstance(x, int) else x for n, x in ranges.items() if n in dims}
    requirements = [op for op in model.body.ops if isinstance(op, RequireOp)]

    def sample(end: int, extent: int) -> Sample:
        wanted = {n: given[n][end] if n in given else extent * scales[n] for n in dims}
        return _repaired(wanted, scales.keys(), requirements)

    top = NOMINAL_EXTENT
    while scales and top > 1 and _is_too_large(module, sample(1, top), target):
        top //= 2
    ends = list({describe(each): each for each in (sample(0, 1), sample(1, top))}.values())
    refused = [each for each in ends if _unmet(each, requirements)]
    if refused and (given or refused == ends):
        raise FusecError(
            f"cannot tune at {describe(refused[0])}: "
            f"{_unmet(refused[0], requirements)[0].message.data}; "
            "give sizes that the model takes, with --tune-dim or Tuning(sizes=...)"
        )
    return [each for each in ends if each not in refused]


def describe(sample: Sample) -> str:
    return ", ".join(f"{name}={size}" for name, size in sample.items())


def _is_too_large(module: ModuleOp, sample: Sample, target: Target) -> bool:
    stages, lanes = computes_of(module), target.threads * target.lanes(4)
    if evaluate(total(work(stage.nest) for stage in stages), sample) > WORK_PER_LANE * lanes:
        return True
    tensors = {tensor_of(x) for stage in stages for x in (*stage.operands, stage.result)}
    growing = (tensor.bytes for tensor in tensors if not isinstance(tensor.bytes, int))
    return any(evaluate(size, sample) > LARGEST_TENSOR for size in growing)


def _unmet(sample: Sample, requirements: Sequence[RequireOp]) -> list[RequireOp]:
    return [op for op in requirements if evaluate(op.nonnegative.data, sample) < 0]


def _repaired(sample: Sample, free: Collection[str], requirements: Sequence[RequireOp]) -> Sample:
    """Moves one free dimension at a time, for as long as that meets more requirements."""
    while unmet := _unmet(sample, requirements):
        involved = {symbol.name for op in unmet for symbol in symbols(op.nonnegative.data)}
        moves = (
            {**sample, name: size}
            for name in free
            if name in involved
            for size in _sizes_near(name, sample)
        )
        better = next((x for x in moves if len(_unmet(x, requirements)) < len(unmet)), None)
        if better is None:
            break
        sample = better
    return sample


def _sizes_near(name: str, sample: Sample) -> list[int]:
    """Closest first. A decoder's mask is as long as its cache and its tokens together."""
    own, others = sample[name], [size for other, size in sample.items() if other != name]
    sizes = {*range(own - NEARBY, own + NEARBY), *(1 << power for power in range(20)), *others}
    sizes |= {x for a in others for b in others for x in (a + b, a - b, a * b)}
    return sorted((size for size in sizes if size > 0), key=lambda size: abs(size - own))

"""Tensors on the command line: read from files, made up, and saved."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.lib.format import write_array

from fusec.cli import console
from fusec.dtypes import Array, from_npy
from fusec.errors import FusecError
from fusec.runtime import arguments, memory
from fusec.runtime.files import replacing
from fusec.runtime.plan import ANY_RANK, Argument, Plan
from fusec.runtime.sizes import EXAMPLE_SIZES, Shape, Sizes, bind_dims


def read_inputs(specifications: Sequence[str]) -> dict[str, Array]:
    inputs: dict[str, Array] = {}
    for specification in specifications:
        for name, array in _read(specification):
            if name in inputs:
                raise click.UsageError(f"input '{name}' is given twice")
            inputs[name] = from_npy(array)
    return inputs


def _read(specification: str) -> Iterator[tuple[str, Array]]:
    name, equals, path = specification.partition("=")
    if not equals:
        name, path = None, specification
    if name == "" or not path or (name is None and not path.endswith(".npz")):
        raise click.UsageError(f"--input takes NAME=FILE.npy or FILE.npz, not '{specification}'")
    try:
        with open(path, "rb") as file:
            contents: Any = np.load(file)
            members = contents if hasattr(contents, "files") else {name or "": contents}
            arrays = {key: np.asarray(members[key]) for key in members}
    except OSError as error:
        raise FusecError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception:  # NumPy passes on whatever its tokenizer, zipfile or zlib raises
        raise FusecError(f"cannot read {path}: it is not a valid .npy or .npz file") from None
    if name is None:
        yield from arrays.items()
    elif name in arrays:
        yield name, arrays[name]
    else:
        raise FusecError(f"{path} has no array named '{name}'")


def complete_inputs(
    plan: Plan, given: Mapping[str, Array], dims: Mapping[str, int], seed: int
) -> dict[str, Array]:
    """All of a plan's inputs, with random values for those that are not given."""
    arguments.by_name("input", [argument.name for argument in plan.inputs], given)
    known = bind_dims(plan, ((a, given[a.name].shape) for a in plan.inputs if a.name in given))
    for name, size in dims.items():
        if name not in plan.dims:
            raise arguments.unknown_name("run-time dimension", name, plan.dims)
        if known.setdefault(name, size) != size:
            raise FusecError(f"--dim says {name}={size}, but the inputs have {name}={known[name]}")
    sizes = Sizes.example(plan, known)
    _note_guesses({name: size for name, size in sizes.dims.items() if name not in known})
    missing = {a: sizes.shape(a) for a in plan.inputs if a.name not in given}
    return _filled(given, missing, seed, sizes.description)


def complete_declared(
    declared: Sequence[Argument], given: Mapping[str, Array], seed: int
) -> dict[str, Array]:
    """The same for a model that has no plan until its inputs are known."""
    arguments.by_name("input", [argument.name for argument in declared], given)
    pairs = (zip(a.shape, given[a.name].shape, strict=False) for a in declared if a.name in given)
    known = {name: size for each in pairs for name, size in each if isinstance(name, str)}
    absent = [argument for argument in declared if argument.name not in given]
    if shapeless := [argument.name for argument in absent if argument.shape == ANY_RANK]:
        raise FusecError(f"the model declares no shape for '{shapeless[0]}'; give it with --input")
    named = (x for a in absent for x in a.shape if isinstance(x, str) and x not in known)
    _note_guesses(guesses := dict.fromkeys(named, EXAMPLE_SIZES[0]))
    known |= guesses
    missing = {a: tuple(known[x] if isinstance(x, str) else x for x in a.shape) for a in absent}
    return _filled(given, missing, seed, "the inputs")


def _note_guesses(dims: Mapping[str, int]) -> None:
    if dims:
        guessed = ", ".join(f"{name}={size}" for name, size in dims.items())
        console.note(f"using {guessed}; choose with --dim NAME=SIZE")


def _filled(
    given: Mapping[str, Array], missing: Mapping[Argument, Shape], seed: int, purpose: str
) -> dict[str, Array]:
    memory.require(sum(prod(s) * a.dtype.bytes for a, s in missing.items()), purpose)
    if missing:
        console.note(f"random values (seed {seed}) for {', '.join(a.name for a in missing)}")
    random = np.random.default_rng(seed)
    return {**given, **{a.name: _random(random, a, shape) for a, shape in missing.items()}}


def _random(random: np.random.Generator, argument: Argument, shape: tuple[int, ...]) -> Array:
    if argument.dtype.is_float:
        values = random.standard_normal(shape, np.float32)
    else:  # 0 and 1 are valid indices into any table that needs indices
        values = random.integers(2, size=shape, dtype=np.uint8)
    return values.astype(argument.dtype.numpy, copy=False)


def write_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    if path.suffix == ".npy" and len(outputs) != 1:
        raise FusecError(f"{path} cannot hold {len(outputs)} outputs; name an .npz file")
    with replacing(path) as file:
        if path.suffix == ".npy":
            write_array(file, next(iter(outputs.values())))
            return
        # `np.savez` would take an output named `file` for its own parameter.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    write_array(member, array)

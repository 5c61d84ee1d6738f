"""Products of bytes in every kind of dot product, between guard pages.

Where this machine lacks an instruction, its schedule still runs, and the emitter spells it out.
"""

import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import fusec
from fusec import pipeline
from fusec.lowering.llvm import find_chip
from fusec.lowering.llvm.chips import CHIP_NAMES, EXTENSIONS
from fusec.runtime.cpu import jit, processor
from tests.e2e.cases.integers import CASES, SIGNS
from tests.e2e.gpus import EXHAUSTIVE
from tests.e2e.guarded import guarded_runner


def plan_of(case, **options):
    options = pipeline.Options(weights=case.weight_data(), **options)
    return pipeline.compile_plan(fusec.parse(case.source), options)


def runnable(arch):
    chip = find_chip(arch)
    if jit.obstacle(chip.triple, chip.features):
        return replace(find_chip(None), target=chip.target)
    return chip


ARCHS = [name for name in CHIP_NAMES if find_chip(name).target.dot_factors]


@pytest.mark.sampled(every=18)
@pytest.mark.parametrize(
    ("case", "arch"),
    [
        pytest.param(case, arch, id=f"{case.name}-{arch}")
        for number, case in enumerate({x.name: x for x in SIGNS + CASES}.values())
        for arch in (ARCHS if EXHAUSTIVE else ARCHS[number % 3 :: 3])
    ],
)
def test_case(case, arch):
    with patch.object(pipeline.Options, "chip", runnable(arch)):
        plan = plan_of(case)
    case.check(guarded_runner(plan, at_end=True), guarded_runner(plan, at_end=False))


LAYER = """graph g(x: u8[48, 256], p: u8[]) {
  return (cast(x, i32) - cast(p, i32)) @ cast(weight("w"), i32)
}"""
WEIGHTS = {"w": np.random.default_rng(0).integers(-128, 128, (256, 96), np.int8)}


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize(
    ("arch", "instruction", "feature"),
    [
        ("x86-64-v2", r"\tpmaddwd.*xmm", None),
        ("x86-64-v3", r"vpmaddwd.*ymm", None),
        ("x86-64-v4", r"vpmaddwd.*zmm", None),
        ("x86-64-v3+vnni", r"\{vex\}\s+vpdpbusd\s.*ymm", "avxvnni"),
        ("x86-64-v4+vnni", r"vpdpbusd\s.*zmm", "avx512vnni"),
        ("aarch64+dotprod", r"sdot\s+v\d+\.4s", "dotprod"),
    ],
)
def test_each_chip_uses_its_instruction_and_the_plan_says_so(arch, instruction, feature):
    source, options = fusec.parse(LAYER), pipeline.Options(arch=arch, weights=WEIGHTS)
    text = pipeline.emit(source, options, "asm")
    assert len(re.findall(instruction, text)) >= 8
    assert not re.search("maddubs|vpdpbusds", text)
    features = set(pipeline.compile_plan(source, options).code.features)
    assert features - set(find_chip(arch.partition("+")[0]).features) == {feature} - {None}


@pytest.mark.parametrize("arch", EXTENSIONS)
def test_code_without_dot_products_needs_no_extension(arch):
    source = fusec.parse("graph g(x: f32[8, 8]) { return x @ x }")
    plan = pipeline.compile_plan(source, pipeline.Options(arch=arch))
    assert plan.code.features == find_chip(EXTENSIONS[arch].base).features


@pytest.mark.parametrize("arch", EXTENSIONS)
def test_a_chip_without_the_extension_refuses_the_file(arch, tmp_path):
    base, feature = find_chip(EXTENSIONS[arch].base), EXTENSIONS[arch].feature
    if jit.obstacle(base.triple, base.features):
        pytest.skip("this machine lacks more than the extension")
    fusec.compile(fusec.parse(LAYER), arch=arch, weights=WEIGHTS).save(tmp_path / "layer.fgx")
    with (
        patch.object(processor, "surely_has", lambda name: name != feature),
        patch.object(jit, "_host_features", lambda: {feature: False}),
        pytest.raises(fusec.FusecError, match=f"it needs {feature}, which this CPU"),
    ):
        fusec.load(tmp_path / "layer.fgx")(np.zeros((48, 256), np.uint8), np.zeros((), np.uint8))

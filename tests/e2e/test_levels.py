"""The text of the IR holds everything: a compilation can go on from it after any pass."""

import pytest
from xdsl.parser import Parser

from fusec import pipeline
from fusec.dialects.passes import Compilation
from fusec.dialects.registry import DIALECTS
from fusec.lowering.llvm import find_chip
from tests.e2e.cases import CASES

NAMES = {"encoder_layer", "residual_network", "attention_causal", "gradients_1d", "long_sums"}


def lowered(case, through_text):
    module, weights = case.build()
    compilation = Compilation(find_chip("x86-64-v3", threads=2).target, weights)
    for dialect in DIALECTS:
        compilation.load_dialect(dialect)
    for steps in pipeline.passes(2).values():
        for step in steps:
            step.apply(compilation, module)
            if through_text:
                module = Parser(compilation, pipeline.module_text(module, True)).parse_module()
                module.verify()
    return module


@pytest.mark.sampled(every=5)
@pytest.mark.parametrize("name", sorted(NAMES))
def test_text_between_all_passes(name):
    (case,) = (case for case in CASES if case.name == name)
    assert lowered(case, True).is_structurally_equivalent(lowered(case, False))

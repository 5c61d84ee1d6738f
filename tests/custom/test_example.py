import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from xdsl.parser import Parser

import fusec
from fusec import pipeline
from fusec.dialects.passes import Compilation
from fusec.dialects.registry import DIALECTS
from fusec.options import Options
from fusec.runtime.gpu.cuda import nvrtc

EXAMPLE = str(Path(__file__).parents[2] / "examples/custom_fusion.py")


@pytest.mark.sampled(every=5)
@pytest.mark.parametrize("target", ["cpu", "opencl", "cuda", "hip", "metal"])
def test_the_example(target, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "--target", target])
    monkeypatch.setattr("timeit.repeat", lambda *_, **__: [0])
    runpy.run_path(EXAMPLE, run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    wanted = {
        "example.histogram: index, eq, sum",
        "example.median: sort, index",
        "the results agree",
    }
    assert wanted <= set(lines)


def test_nvrtc_builds_the_examples_kernel():
    pytest.importorskip("cuda.bindings")
    example = runpy.run_path(EXAMPLE)
    fusec.register(example["Histogram"])
    plan = pipeline.compile_plan(fusec.parse(example["MODEL"]), Options("cuda", "sm_75"))
    assert "custom0" in [
        x for each in nvrtc.compile_apart(plan.code.text, "sm_75") for x in each.kernels
    ]


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("options", [Options(), Options("opencl", "sm_90")], ids=["cpu", "gpu"])
def test_every_step_with_users_operations_prints_and_parses(options):
    example, names = runpy.run_path(EXAMPLE), set()
    fusec.register(example["Histogram"])
    fusec.register(example["Median"])
    context = Compilation(options.gpu if options.is_gpu else options.chip.target)
    for dialect in DIALECTS:
        context.load_dialect(dialect)

    def observe(stage):
        module = stage.module
        text = pipeline.module_text(module, locations=True)
        parsed = Parser(context, text).parse_module()
        parsed.verify()
        assert parsed.is_structurally_equivalent(module)
        names.update(op.name for op in parsed.walk())

    pipeline.compile_plan(fusec.parse(example["MODEL"]), options, observe)
    assert {"graph.fused", "kernel.foreign", "kernel.python"} <= names


def test_the_first_example_of_the_manual():
    page = (Path(EXAMPLE).parents[1] / "docs/custom.md").read_text()
    exec(page.split("```python")[1].split("```")[0], names := {})
    x = np.arange(-999, 999, dtype=np.float32).reshape(2, 999)
    assert names["exe"](x).tolist() == [500, 499]

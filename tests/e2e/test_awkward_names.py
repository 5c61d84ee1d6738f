"""Names of files, graphs, tensors, dimensions and nodes stay text in every language."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from xdsl.context import Context

import fusec
from fusec import pipeline
from fusec.dialects.registry import DIALECTS
from fusec.lowering.gpu.families import FAMILIES
from fusec.lowering.source import syntax_for
from fusec.lowering.source.names import Names
from fusec.opt import _Parser
from fusec.request import read_source
from fusec.targets import TARGETS

TEXT = "größe\"' */ /* ??/\n#error\r${1} {0} %s @x 重\u202e\u2028\x1b\\"
KEYWORDS = ["interface", "let", "kernel", "threadIdx", "label", "min"]
"""Of GLSL, WGSL, OpenCL and Metal, CUDA and HIP, LLVM, and our own IR."""
WEIGHT = np.float32([1, 2, 3, 4])
LANGUAGES = [each for each in TARGETS if each != "scalar"]


def model(x=TEXT, indices="größe", shape=(TEXT, *KEYWORDS, 4)):
    nodes = [
        helper.make_node("Add", [x, f"w{TEXT}"], ["x"], name=TEXT),
        helper.make_node("Neg", ["x"], ["x_7"], name="\\"),
        helper.make_node("Gather", ["x_7", indices], [f"y{TEXT}"], name=f"take {TEXT}"),
    ]
    inputs = [
        helper.make_tensor_value_info(x, TensorProto.FLOAT, shape),
        helper.make_tensor_value_info(indices, TensorProto.INT32, [2]),
    ]
    output = helper.make_tensor_value_info(f"y{TEXT}", TensorProto.FLOAT, None)
    weight = numpy_helper.from_array(WEIGHT, f"w{TEXT}")
    return helper.make_model(helper.make_graph(nodes, TEXT, inputs, [output], [weight]))


def options(target):
    return pipeline.Options(target, FAMILIES[target].any_chip if target in FAMILIES else None)


def assert_plain(text):
    """Nothing ends a comment early, continues it on the next line, or hides what follows."""
    assert not re.search(r"[^\t\n -~]|^\s*#error", text, re.MULTILINE)


@pytest.mark.sampled(every=8)
@pytest.mark.parametrize("target", LANGUAGES)
def test_a_model_runs_and_reports_its_node(target):
    executable = fusec.compile(model(), target)
    assert_plain("".join(each.code for each in executable.kernels))
    x = np.arange(24, dtype=np.float32).reshape(3, 2, 1, 1, 1, 1, 1, 4)
    outputs = executable.run({TEXT: x, "größe": np.int32([2, 0])})
    np.testing.assert_array_equal(outputs[f"y{TEXT}"], -(x + WEIGHT)[[2, 0]])
    with pytest.raises(fusec.FusecError, match="Gather at node 'take größe"):
        executable(x, np.int32([3, 0]))


@pytest.mark.parametrize(
    ("platform", "level"), [*((each, "source") for each in LANGUAGES), ("cpu", "asm")]
)
def test_a_file_name(platform, level, tmp_path):
    path = tmp_path / (TEXT.replace("/", "") + ".fg")
    path.write_text("graph g(x: f32[4], i: i32[2]) { return take(x, i) }")
    text = pipeline.emit(read_source(path), options(platform), level)
    assert_plain(text)
    assert level == "asm" or "#error" in text


@pytest.mark.parametrize("level", ["graph", "fused", "kernel"])
@pytest.mark.parametrize("x", [TEXT, "x_1_2"])
def test_printed_ir_reads_back(x, level):
    """A second `x` is printed as `x_1`, which no other value may then be."""
    module, _ = pipeline.lower(read_source(model(x, shape=[TEXT, 4])), options("cpu"), level)
    text, context = pipeline.module_text(module, locations=True), Context()
    assert_plain(text)
    for dialect in DIALECTS:
        context.load_dialect(dialect)
    assert pipeline.module_text(_Parser(context, text).parse_module(), locations=True) == text


@pytest.mark.parametrize("platform", FAMILIES)
def test_no_name_can_hide_a_word_that_a_kernel_uses(platform, monkeypatch):
    claimed, claim = set(), Names.claim

    def noted(names, hint):
        claimed.add(name := claim(names, hint))
        return name

    monkeypatch.setattr(Names, "claim", noted)
    source = fusec.parse("""graph g(x: f32[n, 64], h: f16[n, 64], i: i64[8]) {
      return softmax(x), take(h, i, axis=0), round(x) % floor(sqrt(abs(x))), cast(x, i8)
    }""")
    plan = pipeline.compile_plan(source, options(platform))
    prose = r'//.*|/\*.*?\*/|"[^"]*"|#.*|\[\[\w+\]\]'
    text = re.sub(prose, "", "".join(each.code for each in plan.kernels))
    bodies = "".join(re.findall(r"\) \{$.*?^\}", text, re.MULTILINE | re.DOTALL))
    words = set(re.findall(r"(?<![\w.:])[A-Za-z]\w*\b(?!::)", bodies)) - claimed
    assert "if" in words
    assert {word for word in words if claim(Names(syntax_for(platform)), word) == word} == set()

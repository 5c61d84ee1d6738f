"""Models for the page's tests, and the page that the command writes for one."""

import json
import re
from pathlib import Path

import onnx

from tests.commands import invoke
from tests.onnx.text_models import model

LAYERS = "fn mix(x) {\n  return exp(x) * 2\n}\n"
MODEL = """\
import "layers.fg"
graph net(x: f32[n, 64]) {
  a = mix(x)
  b = cumsum(a, axis=1)
  y = mix(b) + x
  return y
}
"""
HOSTILE = '</script><img src=x onerror="window.ran=1"><!--<script>$script ${1} &amp; \u2028'


def write_fg(comment=""):
    Path("layers.fg").write_text(LAYERS)
    Path("net.fg").write_text(f"{MODEL}# {comment}\n")
    return "net.fg"


def write_onnx(name):
    proto = model("g (float[4, 8] x) => (float[4, 8] y) { t = Exp(x) y = Softmax(t) }")
    first, second = proto.graph.node
    proto.graph.name = first.name = name
    proto.graph.input[0].name = first.input[0] = f"in {name}"
    proto.graph.output[0].name = second.output[0] = f"out {name}"
    onnx.save(proto, "net.onnx")
    return "net.onnx"


def page_of(arguments):
    invoke(f"explain {arguments} --html page.html")
    return Path("page.html").resolve()


def contents_of(page):
    return json.loads(re.search(r'"application/json">(.*?)</script>', page.read_text())[1])

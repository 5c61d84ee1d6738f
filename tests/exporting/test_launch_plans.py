"""`fusec export` for GPUs: its files, and their agreement with the kernels' own declarations."""

import json
import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import fusec
from examples.export.opencl_host import sizes_for
from fusec.dtypes import DType
from fusec.exporting import export
from fusec.exporting.gpu.languages import LANGUAGES
from fusec.runtime.gpu import hiprtc
from fusec.runtime.gpu.cuda import nvrtc
from fusec.runtime.gpu.device import Grid, MapLayout
from fusec.runtime.gpu.platforms import PLATFORMS
from tests.commands import invoke
from tests.e2e.case import Case
from tests.e2e.nvidia import cuda_device
from tests.e2e.tensor_core_cases import CASES
from tests.exporting.hosts import compiled, exported

SOURCE = """graph lookup(t: f32[m, 8], ids: i32[n]) {
  return cumsum(cumsum(take(t, ids, axis=0), axis=1)[::-1], axis=1) * cast(arange(8), f32)
}"""
CASE = Case("lookup", SOURCE)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.fg").write_text(SOURCE)
    return tmp_path / "out"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def role_of(declaration):
    for pattern, role in (
        (r"status\b", "status"),
        (r"\*|\bbuffer Buffer|var<storage", "buffer"),
        (r"\bfirst_task\b", "first_task"),
        (r"_offset\b", "offset"),
    ):
        if re.search(pattern, declaration):
            return role
    return re.findall(r"\w+", re.split("[:=]", declaration)[0])[-1]


def declared(target, text, entry):
    """What the kernel's text says that it takes: roles, or the names of dimensions."""
    if target == "webgpu":
        fields, rest = re.search(
            rf"struct {entry}_Sizes {{(.*?)}}(.*?)@compute", text, re.S
        ).groups()
        return [*map(role_of, [*re.findall("var<storage.*", rest), *fields.split(",")])]
    if target == "vulkan":
        own = text.partition(f"#ifdef KERNEL_{entry}\n")[2].partition("void main")[0]
        fields = re.search(r"uniform Sizes {(.*?); }", own)[1].split(";")
        return [*map(role_of, [*re.findall(r"binding = \d+\)(.*)", own), *fields])]
    listed, body = re.search(rf"void {entry}\((.*?)\n\)(.*?)\n}}", text, re.S).groups()
    parameters = [each for each in listed.split(",") if "*numbers" not in each]
    return [*map(role_of, parameters + re.findall(r".* = numbers\[\d+\]", body))]


def passed(manifest, launch):
    def role(x):
        if "buffer" in x:
            return "status" if manifest["buffers"][x["buffer"]]["kind"] == "status" else "buffer"
        if x["role"] == "dim":
            return manifest["dims"][manifest["sizes"][x["number"]][1]]["name"]
        return x["role"]

    return [role(x) for each in launch["arguments"] for x in each.get("block", [each])]


@pytest.mark.sampled(every=6)
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_target_without_its_device(platform, folder):
    with patch("fusec.options.find_device", side_effect=AssertionError):
        printed = invoke(f"export m.fg -t {platform} -o out").stdout
    manifest = json.loads((folder / "lookup.json").read_text())
    names = [manifest["source"]["file"], manifest["weights"]["file"], "lookup.json"]
    assert sorted(contents(folder)) == sorted(names)
    assert all(f"wrote out/{name} (" in printed for name in names)
    assert manifest["target"] == platform
    assert "take at m.fg:2:" in manifest["status"]["messages"][0]
    text = (folder / names[0]).read_text()
    for launch in manifest["launches"]:
        assert passed(manifest, launch) == declared(platform, text, launch["entry"])


def test_the_options_are_those_of_the_runtime():
    for target, compiler in ("cuda", nvrtc), ("hip", hiprtc):
        left_out = set(compiler.options("ARCH", False)) ^ set(LANGUAGES[target].options)
        assert all("ARCH" in each or each in ("--no-cache", "-O3", "-w") for each in left_out)


def test_python_and_an_fgx_give_the_same_files(folder):
    executable = fusec.compile("m.fg", target="opencl", arch="portable")
    executable(np.ones((2, 8), np.float32), np.int32([1]))  # Its weights are now on the device.
    paths = fusec.export(executable, "first", name="Net")
    assert [path.name for path in paths] == ["Net.cl", "Net.bin", "Net.json"]
    executable.save("m.fgx")
    for _ in range(2):
        invoke("export m.fgx -o out --name Net")
    assert contents(folder) == contents(Path("first"))


@pytest.mark.parametrize("name", ["lookup.json", "lookup.bin", "lookup.wgsl"])
def test_other_files_are_spared(name, folder):
    folder.mkdir()
    (folder / name).write_text("mine")
    assert "which no export wrote" in invoke("export m.fg -t webgpu -o out", status=1).stderr
    assert contents(folder) == {name: b"mine"}


def test_a_step_in_python_is_refused(tmp_path):
    plan = compiled(CASE, "opencl")
    with pytest.raises(fusec.FusecError, match=f"step '{plan.kernels[0].name}' runs Python"):
        export(replace(plan, launches=(object(), *plan.launches[1:])), tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_names_stay_text(tmp_path):
    plan, odd = compiled(CASE, "opencl"), '../a"\n\\é\udc80'
    inputs = replace(plan.inputs[0], name=odd), plan.inputs[1]
    path = exported(replace(plan, name=odd, inputs=inputs), tmp_path)
    manifest = json.loads(path.read_text("ascii"))
    assert path == tmp_path / "a_e.json"
    assert manifest["name"] == manifest["inputs"][0]["name"] == odd


def test_a_shader_refuses_a_dimension_past_its_integers(tmp_path):
    case = Case("empty", "graph g(x: f32[0, n]) { return x }")
    manifest = json.loads(exported(compiled(case, "webgpu"), tmp_path).read_text())
    sizes_for(manifest, [(0, 2**31 - 1)])
    with pytest.raises(ValueError, match="past 2,147,483,647"):
        sizes_for(manifest, [(0, 2**31)])


def test_a_chain_takes_turns_with_two_buffers(tmp_path):
    source = """graph g(x: f32[n, 4096]) {
      for i in 0..6 { x = cumsum(x[:, ::2], axis=1) }
      return x
    }"""
    plan = compiled(Case("shrinking", source), "opencl")
    manifest = json.loads(exported(plan, tmp_path).read_text())
    sizes = sizes_for(manifest, [(100, 4096)])
    scratch = [sizes[each["bytes"]] for each in manifest["buffers"] if each["kind"] == "scratch"]
    assert scratch == [100 * 2048 * 4, 100 * 1024 * 4]


@pytest.mark.parametrize("name", ["named_depth", "conv_strided"])
def test_tensor_maps(name, tmp_path):
    """The JSON alone drives a Hopper GPU, or else the emulator."""
    case, device = CASES[name][0], cuda_device()
    path = exported(compiled(case, "cuda", "sm_90a", algorithm="tma"), tmp_path)
    manifest, weights = json.loads(path.read_text()), np.fromfile(path.with_suffix(".bin"), "u1")
    assert "tensor_map" in path.read_text() and manifest["needs"]["arch"] == "sm_90a"
    program = device.build(path.with_suffix(".cu").read_text(), False)

    def run(inputs):
        sizes = sizes_for(manifest, [each.shape for each in inputs.values()])
        buffers = [device.allocate(sizes[each["bytes"]]) for each in manifest["buffers"]]
        for handle, each in zip(buffers, manifest["buffers"], strict=True):
            if each["kind"] == "weight":
                device.write(handle, weights[each["offset"] :][: sizes[each["bytes"]]])
        for each in manifest["inputs"]:
            device.write(buffers[each["buffer"]], inputs[each["name"]].reshape(-1).view("u1"))

        def value(x):
            if "buffer" in x:
                return buffers[x["buffer"]]
            if "number" in x:
                return sizes[x["number"]].to_bytes(8 if x["type"] == "u64" else 4, "little")
            x = x["tensor_map"]
            named = (tuple(sizes[n] for n in x[key]) for key in ("extents", "strides"))
            fixed = (tuple(x[key]) for key in ("box", "lower", "upper", "steps"))
            layout = MapLayout(x["element_bytes"], *named, *fixed)
            return device.tensor_map(buffers[x["buffer"]], 0, layout)

        for launch in (each for each in manifest["launches"] if sizes[each["tasks"]]):
            kernel = device.kernel(program, launch["entry"])
            device.set_local_bytes(kernel, launch["local_bytes"])
            device.set_arguments([(kernel, n, value(x)) for n, x in enumerate(launch["arguments"])])
            device.launch([Grid(kernel, sizes[launch["tasks"]], launch["threads"])])
        outputs = {}
        for each in manifest["outputs"]:
            shape, dtype = [sizes[n] for n in each["shape"]], DType(each["type"])
            outputs[each["name"]] = array = np.empty(shape, dtype.numpy)
            device.read(buffers[each["buffer"]], array.reshape(-1).view("u1"))
        return outputs

    case.check(run)


def test_a_host_is_told_of_more_dimensions_than_vulkan_promises_room_for(folder):
    inputs = ", ".join(f"x{i}: f32[n{i}]" for i in range(31))
    sizes = " + ".join(f"n{i}" for i in range(31))
    source = fusec.parse(f"graph g({inputs}) {{ return x0 + ({sizes}) }}")
    fusec.export(fusec.compile(source, "vulkan", arch="portable"), folder)
    assert json.loads((folder / "g.json").read_text())["needs"]["block_bytes"] == 4 * (2 + 31)

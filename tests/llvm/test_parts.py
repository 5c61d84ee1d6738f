"""Code that is generated in parts, on several threads, and joined into one object file."""

import ctypes
import re
import shutil
import sys
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusec
from fusec import parallel
from fusec.backends import cpu
from fusec.lowering.llvm.merging import Merger
from fusec.pipeline import Options, compile_plan, emit
from fusec.runtime import registry
from fusec.runtime.cpu import elf, loader
from fusec.runtime.executable import Executable
from tests.custom.operations import axpy_kernel, compiled, custom_kernels, operation
from tests.llvm import test_neon
from tests.service.models import in_new_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only ELF files are joined")

# Its kernels have constants, tables, long formulas, failures, and register tiles in common.
TEXT = """
graph g(x: f32[n, 64], y: f32[m, 64], ids: i64[k]) {
  a = sin(x @ weight("u"))
  b = sin(y @ weight("v")) * 0.5 + 3
  return a, b, take(x, ids, axis=1), take(cos(y), ids, axis=0)
}
"""
RANDOM = np.random.default_rng(0)
WEIGHTS = {name: RANDOM.standard_normal((64, 96), np.float32) for name in "uv"}
X, Y = (RANDOM.standard_normal((rows, 64), np.float32) for rows in (37, 70))
IDS = np.array([5, 0, 63])


def planned(characters=1, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "PART_CHARACTERS", characters)
        return compile_plan(fusec.parse(TEXT), Options(weights=WEIGHTS, threads=2, **options))


@pytest.fixture(scope="module")
def whole():
    return planned(10**9)


@pytest.fixture(scope="module")
def plan():
    return planned()


def assert_right(a, b, columns, rows):
    assert_allclose(a, np.sin(X @ WEIGHTS["u"]), atol=1e-4)
    assert_allclose(b, np.sin(Y @ WEIGHTS["v"]) * 0.5 + 3, atol=1e-4)
    assert_array_equal(columns, X[:, IDS])
    assert_allclose(rows, np.cos(Y[IDS]), atol=1e-6)


def test_parts_give_the_bits_and_the_failures_of_the_whole(plan, whole):
    assert plan.code.object != whole.code.object
    assert (plan.kernels, plan.failures) == (whole.kernels, whole.failures)
    outputs = Executable(plan)(X, Y, IDS)
    assert_right(*outputs)
    for actual, expected in zip(outputs, Executable(whole)(X, Y, IDS), strict=True):
        assert_array_equal(actual, expected)

    def failure(plan, rows, index):
        with pytest.raises(fusec.FusecError) as error:
            Executable(plan)(X, Y[:rows], np.array([index]))
        return str(error.value)

    assert failure(plan, 70, 64) == failure(whole, 70, 64) != failure(plan, 9, 9)
    assert failure(plan, 9, 9) == failure(whole, 9, 9)


def test_the_joined_file_needs_no_symbol(plan):
    assert [x.name for x in elf.read(plan.code.object).symbols if not x.section] == [b""]


@pytest.mark.slow
@pytest.mark.parametrize("cores", [1, 3, 64])
def test_the_bytes_do_not_depend_on_the_cores(plan, cores, monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: cores)
    assert planned().code.object == plan.code.object


def test_llvm_links_the_joined_file(plan, monkeypatch):
    def refuse(*_):
        raise loader.Unsupported

    monkeypatch.setattr(loader, "load", refuse)
    assert_right(*Executable(plan)(X, Y, IDS))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_the_systems_linker_takes_the_joined_file(plan, tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    library = ctypes.CDLL(fusec.export(Executable(plan), tmp_path)[-1])
    assert hasattr(library, "g_run")


@test_neon.pytestmark
def test_parts_for_aarch64(tmp_path):
    plan = planned(arch="aarch64")
    for link in test_neon.link, test_neon.link_by_ourselves:
        run = partial(test_neon.run, plan, link(plan, tmp_path))
        assert_right(*run({"x": X, "y": Y, "ids": IDS}).values())


def test_a_users_kernel_keeps_the_model_whole(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(cpu, "PART_CHARACTERS", 1)
    monkeypatch.setattr(cpu, "joined", joining := Mock(wraps=cpu.joined))
    operation("fn f(x, y) { return 3 * x + y }", kernel=lambda _, segment: axpy_kernel(segment, 3))
    executable = compiled("x: f32[n, 64], y: f32[n, 64]", "return sum(3 * x + y, axis=1)")
    assert len(custom_kernels(executable)) == 1 < len(executable.kernels)
    assert len(joining.call_args.args[0]) == 1
    assert_allclose(executable(X, X), (4 * X).sum(1), atol=1e-4)


def test_kernels_share_their_equal_register_tiles():
    text = emit(fusec.parse(TEXT), Options(weights=WEIGHTS), "source")
    calls = re.findall(r"call void (@\w+\.loop\d+)", text)
    assert re.findall(r"define hidden void (@[\w.]+)", text) == list(dict.fromkeys(calls))
    assert len(set(calls)) < len(calls)


def test_only_functions_that_agree_in_every_way_are_merged():
    def kernel(name, parameter="ptr", number=1):
        return (
            f"define void @{name}() #0 {{\n  call void @{name}.outer()\n}}\n"
            f"define internal void @{name}.inner({parameter} %a) #0 {{\n  use {number}\n}}\n"
            f"define internal void @{name}.outer() #0 {{\n  call void @{name}.inner(%b)\n}}\n"
        )

    merger = Merger()
    for text in kernel("a"), kernel("b", number=2), kernel("c", "i64"):
        assert merger.merged(text) == text.replace("internal", "hidden")
        assert not list(merger.declarations(text.replace("internal", "hidden")))
    again = merger.merged(kernel("d", number=2))
    assert again == "define void @d() #0 {\n  call void @b.outer()\n}\n"
    assert list(merger.declarations(again)) == ["declare hidden void @b.outer() #0\n"]


@pytest.mark.slow
def test_a_fork_waits_for_a_thread_that_generates_code():
    in_new_process("""
        import threading
        from fusec.lowering.llvm import binding
        inside, forking, left = threading.Event(), threading.Event(), []
        os.register_at_fork(before=forking.set)

        def generate():
            with binding._beside_other_threads():
                inside.set()
                forking.wait()
                threading.Event().wait(0.2)  # Time for a fork that does not wait to go ahead.
                left.append(True)

        threading.Thread(target=generate).start()
        inside.wait()
        models.in_child(lambda: left and models.works(models.compiled()))
    """)

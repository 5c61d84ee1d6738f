import ctypes
import gc
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fusec
from fusec.lowering.llvm.chips import CHIP_NAMES, find_chip
from fusec.runtime.cpu import jit, loader, pool, processor
from fusec.runtime.plan import PoolCode
from tests.runtime import plans

pytestmark = pytest.mark.skipif(
    not processor.is_for_this_linux(jit.host_triple()), reason="LLVM loads code here"
)

EVERY_KIND_OF_REFERENCE = """
    @counter = internal global i64 0
    @step = global i64 5
    @scale = private constant double 3.0
    @functions = internal global [2 x ptr] [ptr @twice, ptr @labs]
    @environ = external global ptr
    declare i64 @labs(i64) nobuiltin

    define internal i64 @twice(i64 %x) {
      %y = add i64 %x, %x
      ret i64 %y
    }
    define i64 @count(i64 %unused) {
      %step = load i64, ptr @step
      %old = atomicrmw add ptr @counter, i64 %step monotonic
      ret i64 %old
    }
    define i64 @scaled(i64 %x) {
      %whole = call i64 @labs(i64 %x)
      %real = sitofp i64 %whole to double
      %scale = load volatile double, ptr @scale
      %product = fmul double %real, %scale
      %result = fptosi double %product to i64
      ret i64 %result
    }
    define i64 @pick(i64 %which) {
      %at = getelementptr ptr, ptr @functions, i64 %which
      %function = load ptr, ptr %at
      %result = call i64 %function(i64 -7)
      ret i64 %result
    }
    define i64 @outside(i64 %unused) {
      ret i64 ptrtoint (ptr @environ to i64)
    }
"""
FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def assembled(ir):
    return jit.assemble(ir, jit.host_triple())


def permissions_at(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions, *_ = line.split()
        if address in range(*(int(each, 16) for each in span.split("-"))):
            return permissions
    return "----"


def test_code_reaches_its_data_and_the_c_library():
    names = "count", "scaled", "pick", "outside"
    _memory, addresses = loader.load(assembled(EVERY_KIND_OF_REFERENCE).object, names)
    count, scaled, pick, outside = (FUNCTION(addresses[name]) for name in names)
    assert [count(0), count(0), scaled(-4), pick(0), pick(1)] == [0, 5, 12, -14, 7]
    assert outside(0) == ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.CDLL(None), "environ"))


def test_code_is_not_writable_and_goes_when_it_is_dropped():
    gc.disable()
    try:
        library = jit.Library(assembled(EVERY_KIND_OF_REFERENCE), ["count"])
        address = library.address("count")
        assert permissions_at(address) == "r-xp"
        del library
        assert "x" not in permissions_at(address)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "ir",
    [
        "@x = thread_local global i64 0\ndefine i64 @f() { %x = load i64, ptr @x\nret i64 %x }",
        "declare void @no_such_function()\n"
        "define void @f() { call void @no_such_function()\nret void }",
        "define void @g() { ret void }",
    ],
)
def test_what_takes_a_whole_linker_is_left_to_one(ir):
    with pytest.raises(loader.Unsupported):
        loader.load(assembled(ir).object, ["f"])


def test_llvm_links_what_the_loader_does_not():
    ir = "@x = common global i64 0\ndefine i64 @f(i64) { %x = load i64, ptr @x\nret i64 %x }"
    library = jit.Library(assembled(ir), ["f"])
    assert FUNCTION(library.address("f"))(1) == 0


def test_a_truncated_object_is_not_loaded():
    file = plans.native_code().object
    for length in range(0, len(file), 7):
        with pytest.raises(loader.Unsupported):
            loader.load(file[:length], ["copy"])


def test_linux_and_llvm_agree_on_the_instruction_sets():
    names = {name for arch in CHIP_NAMES for name in find_chip(arch).features} - {"dotprod"}
    detected = jit._host_features()
    assert set(filter(processor.surely_has, names)) == set(filter(detected.get, names))


def imports_llvm(path):
    script = f"""if True:
        import sys, numpy as np, fusec
        x = np.ones((300, 256), np.float32)
        assert (fusec.load({str(path)!r}, threads=2)(x) == 2).all()
        print("llvmlite" in sys.modules)
    """
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"


def test_a_saved_model_runs_without_llvm(tmp_path):
    source = fusec.parse("graph double(x: f32[n, 256]) { return x + x }")
    fusec.compile(source).save(tmp_path / "model.fgx")
    assert not imports_llvm(tmp_path / "model.fgx")


@pytest.mark.parametrize("edition", [None, 1])
def test_the_pool_of_another_release_is_not_used(tmp_path, edition):
    plan = plans.add_bias(np.ones(256, np.float32))
    other = edition and PoolCode(pool.compiled(plan.code.triple).edition ^ edition, b"junk")
    fusec.Executable(replace(plan, code=replace(plan.code, pool=other))).save(tmp_path / "old.fgx")
    assert imports_llvm(tmp_path / "old.fgx")

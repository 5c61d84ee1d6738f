"""The printed text: its interface, and how it reads."""

import textwrap

import pytest
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region
from xdsl.utils.exceptions import VerifyException

from fusec.dialects import kernel
from fusec.dialects.locations import Origin, merge_locations
from fusec.dtypes import DType
from fusec.lowering.source import OpenCL, Signature, emit, syntax_for
from fusec.lowering.source.names import Names
from tests.source.harness import (
    Kernel,
    check_with_nvrtc,
    elementwise,
    ir_type,
    named,
    printed,
)

F32 = DType.F32


def body_of(k):
    text = printed(k).kernel_text[k.symbol]
    return textwrap.dedent(text.partition("\n) {\n")[2].removesuffix("}\n"))


def test_a_whole_kernel():
    k = Kernel("reduce_0", F32, F32, F32, threads=64, hints=["x", "bias", "y"])
    x, bias, y = k.buffers
    row, width, zero = named(k.position(), "row"), k.dim("width"), k.constant(0, F32)
    k.apply("exp", k.cast(k.dim("unused"), F32))
    start = k.apply("mul", row, width)

    def add_three(i, total):
        def add_one(j, total):
            column = named(k.apply("add", k.apply("add", i, j), -1), "column")
            offset, inside = k.apply("add", start, column), k.apply("ge", column, 0)
            (value,) = k.branch(inside, lambda: [k.load(x, offset)], lambda: [zero])
            return [k.apply("fma", value, k.constant(0.1, F32), total)]

        return k.loop(3, add_one, total, unroll=4, hint="tap")

    def finish():
        (total,) = k.loop(width, add_three, zero, unroll=2)
        shifted = k.apply("add", total, k.load(bias, k.apply("remainder", row, 8)))
        k.store(k.apply("maximum", shifted, zero), y, row)

    k.branch(k.apply("lt", row, k.dim("batch")), finish)
    result = printed(k)
    assert result.signatures == {"reduce_0": Signature(64, (), ("batch", "width"), False, ())}
    assert result.text.count("static inline") == 1
    assert result.kernel_text["reduce_0"] == textwrap.dedent("""\
        __kernel __attribute__((reqd_work_group_size(64, 1, 1)))
        void reduce_0(
            __global const float *restrict x,
            __global const float *restrict bias,
            __global float *restrict y,
            const index_t batch,
            const index_t width
        ) {
            const index_t task = (index_t)get_group_id(0);
            const index_t thread = (index_t)get_local_id(0);
            const index_t row = task * 64 + thread;
            const index_t t0 = row * width;
            if (row < batch) {
                float acc = 0.0f;
                #pragma unroll 2
                for (index_t i = 0; i < width; i++) {
                    #pragma unroll
                    for (index_t tap = 0; tap < 3; tap++) {
                        const index_t column = i + tap - 1;
                        acc = fma(column >= 0 ? x[t0 + column] : 0.0f, 0.1f, acc);
                    }
                }
                y[row] = maximum_f32(acc + bias[row & 7], 0.0f);
            }
        }
        """)


def test_a_load_is_not_made_conditional():
    k = Kernel("map_0", DType.BOOL, F32, hints=["mask", "x"])
    mask, x = k.buffers
    k.store(k.apply("where", k.load(mask, 0), k.load(x, 1), k.constant(-0.0, F32)), x, 0)
    assert body_of(k) == "const float t0 = x[1];\nx[0] = mask[0] != 0 ? t0 : -0.0f;\n"


def test_local_arrays_stand_outermost():
    k = Kernel("map_0", F32, hints=["x"])
    (x,) = k.buffers

    def stage(i):
        held = k.array("private", F32, 4, "held")
        k.copy(x, 0, held, 0, 4)
        k.copy(held, 0, k.array("local", F32, 8, "tile"), k.apply("mul", i, 4), 4)

    k.loop(2, stage)
    assert body_of(k) == textwrap.dedent("""\
        __local float tile[8] __attribute__((aligned(16)));
        for (index_t i = 0; i < 2; i++) {
            float held[4];
            load_global_f32x4(held, x);
            store_local_f32x4(&tile[i * 4], held);
        }
        """)


def test_no_buffer_is_restrict_if_threads_share_one():
    k = Kernel("sort_0", F32, F32, hints=["x", "y"])
    k.store(k.load(k.buffers[0], 0), k.buffers[1], 0)
    k.barrier("global")
    k.store(k.load(k.buffers[1], 1), k.buffers[1], 2)
    assert "float *x,\n    __global float *y\n" in printed(k).text


def test_a_long_chain_is_cut_into_lines():
    def chain(k, x):
        for _ in range(3000):
            x = k.apply("sqrt", x)
        return x

    assert max(map(len, printed(elementwise([F32], [chain])).text.splitlines())) <= 100


def test_ordinary_names_are_kept():
    names = Names(OpenCL())
    kept = ["x", "bias", "batch", "N", "W1", "Wq", "W_q", "h_t", "input_ids", "step", "row_2"]
    assert [names.claim(each) for each in kept] == kept
    changed = {"x": "x_2", "half": "half_", "M_PI": "M_PI_", "fc.0.größe": "fc_0_gro_e", "0": "v0"}
    assert {each: names.claim(each) for each in changed} == changed


def test_the_comment_lists_the_fused_operations(platform):
    def launch(*origins):
        sizes = dict.fromkeys(("tasks", "scratch", "work", "saved"), 1)
        op = kernel.LaunchOp.make([], kernel="map_0", writes=1, pattern="map", **sizes)
        op.location = merge_locations(Origin(*each, 1).location for each in origins)
        return op

    launches = [
        launch(("add", "model.fg", 3), ("relu", "model.fg", 3), ("cast", "é\n*/.fg", 9)),
        launch(("add", "model.fg", 3), ("a??/", "model.fg", 4), ("b\\ ", "", 0)),
    ]
    model = func.FuncOp("main", ((), ()), Region(Block(launches)))
    result = emit(ModuleOp([Kernel("map_0", F32).finish(), model]), syntax_for(platform))
    if platform == "cuda":
        check_with_nvrtc(result.text)
    opening = "__kernel" if platform == "opencl" else 'extern "C"'
    assert result.kernel_text["map_0"].partition(opening)[0].splitlines() == [
        "// map, shared by 2 launches",
        "//   model.fg:3: add, relu",
        r"//   \xe9\n*/.fg:9: cast",
        "//   model.fg:4: a?? /",
        r"//   b\.",
    ]


def test_an_operation_of_the_cpu_is_refused():
    k = Kernel("map_0", DType.I32)
    k.store(k.make(kernel.IotaOp, [], ir_type(DType.I32)), k.buffers[0], 0)
    with pytest.raises(VerifyException, match=r"kernel\.iota has no meaning on a GPU"):
        printed(k)

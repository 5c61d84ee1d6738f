"""Plain CUDA C++, the scalar instructions, and the faults that need no asynchronous work."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from fusec import FusecError
from tests.emulator.device import Fault, needs_emulator
from tests.emulator.harness import run
from tests.emulator.rewriting import rewrite

pytestmark = [needs_emulator, pytest.mark.sampled(every=7)]

TEXT = """
KERNEL __launch_bounds__(64, 2) add_up(const float *x, float *sums, int syncs) {
  float sum = x[64 * blockIdx.x + T], *parts = (float *)shared;
  for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (T % 32) return;
  parts[T / 32] = sum;
  if (syncs) __syncthreads();
  if (T == 32) sums[blockIdx.x] = parts[0] + parts[1];
}
KERNEL convert(const float *x, ushort *half, uint *pairs, float *back) {
  int n = 32 * blockIdx.x + T;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half[n]) : "f"(x[n]));
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs[n]) : "f"(1.0f), "f"(x[n]));
  asm("cvt.f32.f16 %0, %1;" : "=f"(back[n]) : "h"(half[n]));
}
KERNEL extremes(float *x) {
  float a = x[2 * T], b = x[2 * T + 1];
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(x[2 * T]) : "f"(a), "f"(b));
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(x[2 * T + 1]) : "f"(a), "f"(b));
}
KERNEL store(float *x, int at) { *(float4 *)(x + at) = float4{1, 2, 3, 4}; }
KERNEL store_shared(float *, int at) { shared[at] = 0; }
KERNEL divide(int *x, int by) { *x /= by; }
KERNEL part_ways(float *, int) { if (T < 8) __syncthreads(); else __syncwarp(); }
"""


@pytest.mark.parametrize("reverse", [False, True])
def test_shuffles_and_barriers(reverse):
    x, sums = np.arange(192, dtype=np.float32), np.zeros(3, np.float32)
    run(TEXT, "add_up", x, sums, 1, threads=64, blocks=3, reverse=reverse)
    np.testing.assert_array_equal(sums, x.reshape(3, 64).sum(1))


def test_a_missing_barrier_shows_in_one_order():
    x, sums = np.ones(128, np.float32), np.zeros(2, np.float32)
    run(TEXT, "add_up", x, sums, 0, threads=64, blocks=2, reverse=True)
    assert np.isnan(sums).all()


@np.errstate(all="ignore")
def test_conversions_round_to_nearest_even():
    ties = np.arange(1 << 16, dtype=np.uint32) << 16 | np.uint32([[0x1000], [0x3000], [0x8000]])
    edges = np.float32([0, -0.0, 2**-25, 3 * 2**-25, 65519, 65520, np.inf, 3.4e38] * 4)
    x = np.concatenate([ties.reshape(-1).view(np.float32), edges])
    half, pairs = np.zeros(x.size, np.float16), np.zeros((x.size, 2), bfloat16)
    run(TEXT, "convert", x, half, pairs, back := np.zeros_like(x), blocks=x.size // 32, shared=0)
    np.testing.assert_array_equal(half, x.astype(np.float16))
    np.testing.assert_array_equal(back, half)
    np.testing.assert_array_equal(np.float32(pairs[:, 0]), np.float32(x.astype(bfloat16)))
    assert (pairs[:, 1] == 1).all()


def test_extremes_keep_nan_and_order_zeros():
    run(TEXT, "extremes", x := np.float32([1, 2, np.nan, 1, -0.0, 0]), threads=3)
    assert list(map(str, x)) == ["2.0", "1.0", "nan", "nan", "0.0", "-0.0"]


@pytest.mark.parametrize(
    ("symbol", "number", "message"),
    [
        ("store", 8, "thread 0: a stray access at byte 32 of the 32 of buffer 0"),
        ("store", -4, "a stray write just outside buffer 0"),
        ("store", 2, r"a misaligned access of 16 bytes at byte 8 .*\.cu:\d+"),
        ("store_shared", 100, "a stray write at byte 100 of the 100 of shared memory"),
        ("store_shared", -1, "a stray access at byte -1 of the 100 of shared memory"),
        ("divide", 0, "division by zero"),
        ("part_ways", 0, "deadlock\n  threads 0-7: bar.sync\n  threads 8-31: bar.warp.sync"),
    ],
)
def test_fault(symbol, number, message):
    with pytest.raises(Fault, match=message):
        run(TEXT, symbol, np.zeros(8, np.float32), number, shared=100)


def test_a_launch_must_match_its_kernel():
    x = np.zeros(64, np.float32)
    with pytest.raises(FusecError, match="no parameter 1 of 4 bytes"):
        run(TEXT, "add_up", x, 0)
    with pytest.raises(FusecError, match="lacks its argument 2"):
        run(TEXT, "add_up", x, x)
    with pytest.raises(FusecError, match="of 96 threads"):
        run(TEXT, "add_up", x, x, 1, threads=96)


@pytest.mark.parametrize(
    ("ptx", "message"),
    [
        ("cp.async.commit;", "does not know the instruction cp.async.commit"),
        ("cp.async.wait_all", "cannot read"),
        ("cp.async.wait_group 1, 2;", "does not take the operands 1, 2"),
        ("cp.async.wait_group %0;", "no operand %0"),
        ("wgmma.fence.sync.aligned;", "needs sm_90a"),
        ("griddepcontrol.wait;", "needs sm_90"),
    ],
)
def test_refused_ptx(ptx, message):
    with pytest.raises(FusecError, match=message):
        rewrite(f'asm volatile("{ptx}");', "sm_80")

"""cp.async, mbarriers and tensor maps."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from fusec import FusecError
from tests.emulator.device import Fault, needs_emulator
from tests.emulator.harness import Mapped, run

pytestmark = [needs_emulator, pytest.mark.slow]

TEXT = """
static __device__ void copy(uint to, const float *from, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" :: "r"(to), "l"(from), "r"(bytes));
}
static __device__ void dump(float *out, int count) {
  for (int n = 0; n < count; n++) out[n] = ((float *)shared)[n];
}
KERNEL groups(const float *x, float *out, int to, int from) {
  *(float4 *)shared = {};
  copy(AT(to), x + from, 4);
  asm volatile("cp.async.commit_group;");
  copy(AT(8), x + 2, 8);
  asm volatile("cp.async.commit_group; cp.async.wait_group %0;" :: "n"(1));
  dump(out, 4);
  asm volatile("cp.async.wait_all;");
  dump(out + 4, 4);
}
KERNEL ring(const float *x, float *sums, int releases_early) {
  uint full = AT(256), empty = AT(264);
  if (!T) init(full, 32), init(empty, 32);
  __syncthreads();
  for (int step = 0; step < 4; step++)
    if (T < 32) {
      wait(empty, step & 1 ^ 1);
      copy(AT(8 * T), x + 64 * step + 2 * T, 8);
      asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(full));
    } else {
      wait(full, step & 1);
      if (releases_early) arrive(empty);
      sums[T - 32] += ((float *)shared)[T - 32];
      if (!releases_early) arrive(empty);
    }
}
KERNEL box(MAP map, float *out, int x, int y, int to, int bytes) {
  init(AT(4096), 1);
  expect(AT(4096), bytes);
  load_box(AT(to), map, AT(4096), x, y);
  if (bytes) wait(AT(4096), 0);
  dump(out, bytes / 4);
}
KERNEL windows(MAP map, float *out, int w, int h, int right, int down) {
  init(AT(4096), 1);
  expect(AT(4096), 1024);
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
               " [%0], [%1, {0, %2, %3, 0}], [%4], {%5, %6};" :: "r"(AT(0)), "l"(&map), "r"(w),
               "r"(h), "r"(AT(4096)), "h"((ushort)right), "h"((ushort)down));
  wait(AT(4096), 0);
  dump(out, 256);
}
"""


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def unswizzled(rows):
    """Within each 128 bytes, a chunk's number is XORed with the number of those bytes."""
    lines = rows.reshape(-1, 8, 4)
    turns = rows.shape[1] // 4
    chunks = [line[np.arange(8) ^ number % turns] for number, line in enumerate(lines)]
    return np.reshape(chunks, rows.shape)


def test_a_copy_lands_only_with_its_group():
    run(TEXT, "groups", counting(4), out := np.zeros(8, np.float32), 0, 0, threads=1)
    np.testing.assert_array_equal(out, [1, 0, np.nan, np.nan, 1, 0, 3, 4])


@pytest.mark.parametrize(
    ("to", "start", "message"),
    [(4, 0, "misaligned"), (0, 1, "misaligned"), (16, 0, "out of range"), (0, 4, "out of range")],
)
def test_bad_copy(to, start, message):
    with pytest.raises(Fault, match=f"cp.async is {message}"):
        run(TEXT, "groups", counting(4), counting(8), to, start, threads=1, shared=16)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_stage_that_is_released_early_is_lost(reverse):
    x, sums = counting(4, 64), np.zeros(32, np.float32)
    run(TEXT, "ring", x, sums, 0, threads=64, reverse=reverse)
    np.testing.assert_array_equal(sums, x.sum(0)[:32])
    run(TEXT, "ring", x, sums, 1, threads=64, reverse=reverse)
    assert np.isnan(sums).any()


@pytest.mark.parametrize("width", [8, 16, 32])
@pytest.mark.parametrize(("left", "top"), [(-4, -3), (16, 9)])
def test_a_box_is_swizzled_and_filled_with_zeros(width, left, top):
    x, out = counting(12, 20), counting(16, width)
    run(TEXT, "box", Mapped(x, (width, 16)), out, left, top, 0, out.nbytes, threads=1)
    expected = np.pad(x, 32)[32 + top :, 32 + left :][:16, :width]
    np.testing.assert_array_equal(unswizzled(out), expected)


@pytest.mark.parametrize(
    ("left", "to", "expected_bytes", "message"),
    [
        (1, 0, 512, "misaligned: element 1"),
        (0, 64, 512, "misaligned: byte 64"),
        (0, 4096, 512, "mbarrier at byte 4096 was overwritten"),
        (0, 0, 528, "(?s)deadlock.*lacks 0 of 1 arrivals and 16 bytes"),
        (0, 0, 0, "ended with a tensor copy in flight"),
    ],
)
def test_bad_box(left, to, expected_bytes, message):
    tensor = Mapped(counting(12, 20), (8, 16))
    with pytest.raises(Fault, match=message):
        run(TEXT, "box", tensor, counting(256), left, 0, to, expected_bytes, threads=1)


@pytest.mark.parametrize(("right", "down"), [(0, 0), (2, 1)])
def test_windows_run_on_through_rows_and_images(right, down):
    """Windows 2 high and 3 wide, padded by 1 at the sides, at every other column."""
    x, out = counting(3, 4, 6, 8), counting(32, 8)
    tensor = Mapped(x, (8, 32), lower=(-1, 0), upper=(-1, -1), steps=(2, 1))
    run(TEXT, "windows", tensor, out, 1, 1, right, down, threads=1)
    padded = np.pad(x, ((0, 1), (0, 0), (1, 1), (0, 0)))
    pixels = sliding_window_view(padded, (2, 3), (1, 2))[:, :, ::2, :, down, right]
    np.testing.assert_array_equal(unswizzled(out), pixels.reshape(-1, 8)[4:36])
    with pytest.raises(Fault, match="outside the bounding box"):
        run(TEXT, "windows", tensor, out, 5, 1, right, down, threads=1)


@pytest.mark.parametrize(
    ("tensor", "rule"),
    [
        (Mapped(counting(4, 6), (8, 4)), "strides are multiples of 16"),
        (Mapped(counting(4, 8), (8, 257)), "sides of 1 to 256"),
        (Mapped(counting(4, 8), (64, 4)), "rows have"),
        (Mapped(counting(1, 4, 4, 8), (8, 8), (-129, 0), (0, 0), (1, 1)), "-128 to 127"),
        (Mapped(counting(1, 4, 4, 8), (8, 8), (0, 0), (0, -4), (1, 1)), "box is empty"),
        (Mapped(counting(1, 4, 4, 8), (8, 8), (0, 0), (0, 0), (9, 1)), "steps are 1 to 8"),
    ],
)
def test_refused_map(tensor, rule):
    with pytest.raises(FusecError, match=f"the driver would refuse .*{rule}"):
        run(TEXT, "box", tensor)

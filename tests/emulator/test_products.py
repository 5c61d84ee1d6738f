"""ldmatrix, mma and wgmma."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.emulator.device import Fault, needs_emulator
from tests.emulator.harness import Mapped, run, small_integers

pytestmark = [needs_emulator, pytest.mark.slow]

TEXT = r"""
#define FOUR(kind, x) kind(x[0]), kind(x[1]), kind(x[2]), kind(x[3])
#define LOAD(how, to, at) asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 " \
  "{%0, %1, %2, %3}, [%4];" : FOUR("=r", to) : "r"(AT(at)))
#define MMA(k, type) asm volatile("mma.sync.aligned.m16n8k" k ".row.col.f32." type "." type ".f32 "\
  "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
  : FOUR("+f", d) : FOUR("r", a), "r"(b[0]), "r"(b[1]))

static __device__ void store(float *out, const float *d, int columns) {
  out += (T / 32 * 16 + T % 32 / 4) * columns + T % 4 * 2;
  for (int n = 0; n < columns / 2; n++) out[n / 2 % 2 * 8 * columns + n / 4 * 8 + n % 2] = d[n];
}

// Of halves, b is k by n. Of tf32 it is n by k, since ldmatrix cannot turn those.
KERNEL warp_product(const uint4 *left, const uint4 *right, float *out, int type) {
  ((uint4 *)shared)[T] = left[T];
  ((uint4 *)shared)[32 + T] = right[T % 16];
  __syncwarp();
  uint a[4], b[4];
  float d[4] = {1, 1, 1, 1};
  LOAD("", a, T % 16 * 32 + T / 16 * 16);
  if (type == 2) LOAD("", b, 512 + T % 8 * 32 + T / 8 * 16); else LOAD(".trans", b, 512 + 16 * T);
  if (type == 0) MMA("16", "f16"); else if (type == 1) MMA("16", "bf16"); else MMA("8", "tf32");
  store(out, d, 8);
}

#define WGMMA(shape, operands, ...) asm volatile("{ .reg .pred p; setp.ne.b32 p, %16, 0;" \
  "wgmma.mma_async.sync.aligned.m64n32k" shape " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10," \
  "%11, %12, %13, %14, %15}, " operands "; }" \
  : FOUR("+f", d), FOUR("+f", (d + 4)), FOUR("+f", (d + 8)), FOUR("+f", (d + 12)) \
  : "r"(step), "l"(b), __VA_ARGS__)
enum Form { K_MAJOR, MN_MAJOR, REGISTERS, TF32 };
enum Mistake { NONE, READS_EARLY, OVERWRITES, TOUCHES, NO_FENCE, NO_WAIT };

// Boxes of `width` bytes across lie 4096 bytes apart: those of a, and from 16384 on those of b.
KERNEL group_product(MAP left, MAP right, const uint *words, float *out, int form, int width,
                     int bytes, int mistake) {
  uint full = AT(32768);
  if (!T) {
    init(full, 1);
    expect(full, bytes);
    for (int n = 0; n < (form == MN_MAJOR ? 128 / width : 1); n++) {
      load_box(AT(4096 * n), left, full, n * width / 2, 0);
      load_box(AT(16384 + 4096 * n), right, full, n * width / 2, 0);
    }
  }
  __syncthreads();
  wait(full, 0);
  float d[16];
  if (mistake != NO_FENCE) asm volatile("wgmma.fence.sync.aligned;");
  u64 fields = 256 << 16 | (u64)(width / 2) << 32 | (width == 32 ? 3ull : 128 / width) << 62;
  for (int step = 0; step < (form == MN_MAJOR ? 2 : width / 32); step++) {
    u64 a = fields | AT(step * (form == MN_MAJOR ? 16 * width : 32)) / 16, b = a + 1024;
    const uint *w = words + (T / 32 * 16 + T % 32 / 4) * width / 4 + 8 * step + T % 4;
    if (form == K_MAJOR) WGMMA("16.f32.f16.f16", "%18, %17, p, 1, 1, 0, 0", "l"(a));
    if (form == MN_MAJOR) WGMMA("16.f32.f16.f16", "%18, %17, p, 1, 1, 1, 1", "l"(a));
    if (form == TF32) WGMMA("8.f32.tf32.tf32", "%18, %17, p, 1, 1", "l"(a));
    if (form == REGISTERS)
      WGMMA("16.f32.bf16.bf16", "{%18, %19, %20, %21}, %17, p, -1, -1, 0",
            "r"(w[0]), "r"(w[2 * width]), "r"(w[4]), "r"(w[2 * width + 4]));
    asm volatile("wgmma.commit_group.sync.aligned;");
  }
  asm volatile("wgmma.wait_group.sync.aligned 1;");
  if (mistake == READS_EARLY) store(out, d, 32);
  if (mistake == OVERWRITES && T == 127) shared[32] ^= 1;
  if (mistake == TOUCHES) d[3] = 0;
  if (mistake != NO_WAIT) asm volatile("wgmma.wait_group.sync.aligned 0;");
  if (mistake != READS_EARLY) store(out, d, 32);
}
"""
FORMS = {"k_major": np.float16, "mn_major": np.float16, "registers": bfloat16, "tf32": np.float32}
MISTAKES = [None, "reads_early", "overwrites", "touches", "no_fence", "no_wait"]


def with_noise(x):
    """In the bits of an f32 that tf32 ignores."""
    return (x.view(np.uint32) | 0x1FFF).view(np.float32) if x.dtype == np.float32 else x


@pytest.mark.parametrize(("number", "dtype"), [*enumerate([np.float16, bfloat16, np.float32])])
def test_warp_product(number, dtype):
    depth = 8 if dtype is np.float32 else 16
    a, b = small_integers(dtype, 16, depth), small_integers(dtype, depth, 8)
    out, stored = np.zeros((16, 8), np.float32), b.T.copy() if dtype is np.float32 else b
    run(TEXT, "warp_product", with_noise(a), with_noise(stored), out, number)
    np.testing.assert_array_equal(out, np.float32(a) @ np.float32(b) + 1)


def group_product(form, width, mistake=None):
    across = width // np.dtype(FORMS[form]).itemsize
    depth = 32 if form == "mn_major" else across
    a, b = (small_integers(FORMS[form], rows, depth) for rows in (64, 32))
    if form == "mn_major":
        maps, size = [Mapped(x.T.copy(), (across, depth)) for x in (a, b)], 2 * a.nbytes
    else:
        maps, size = [Mapped(with_noise(x), (across, len(x))) for x in (a, b)], a.nbytes + b.nbytes
    out = np.zeros((64, 32), np.float32)
    numbers = [*FORMS].index(form), width, size, MISTAKES.index(mistake)
    run(TEXT, "group_product", *maps, a, out, *numbers, threads=128, shared=32776)
    return out, np.float32(a) @ np.float32(b).T


@pytest.mark.parametrize("width", [32, 64, 128])
@pytest.mark.parametrize("form", FORMS)
def test_group_product(form, width):
    np.testing.assert_array_equal(*group_product(form, width))


def test_accumulators_come_only_with_their_last_wait():
    assert np.isnan(group_product("k_major", 64, "reads_early")[0]).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("overwrites", "byte 32 of shared memory changed while a wgmma"),
        ("touches", "an accumulator changed"),
        ("no_fence", "no wgmma.fence"),
        ("no_wait", "returned with a wgmma in flight"),
    ],
)
def test_mistake(mistake, message):
    with pytest.raises(Fault, match=message):
        group_product("k_major", 64, mistake)

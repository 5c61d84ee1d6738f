"""Two fused operations of your own, each with an algorithm that no fusion would find.

    python examples/custom_fusion.py [--target cuda|hip|metal|opencl] [--tune]

`Histogram` brings kernels for several platforms, and `Median` is Python. See docs/custom.md.
"""

import argparse
import tempfile
import timeit
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

import fusec

MODEL = """
# The histogram of each channel of some images, and its median once a tone curve is applied.
graph statistics(pixels: u8[batch, 3, length], gamma: f32[]) {
  counts = sum(pixels[..., None] == arange(256, dtype=u8), axis=-2)
  shares = counts / length
  tones = (cast(pixels, f32) / 255) ** gamma
  middle = sort(tones)[..., length // 2]
  return shares, middle
}
"""

HISTOGRAM_LLVM = """
define void @run(ptr noalias %pixels, ptr noalias %counts, i64 %length, i64 %row) {
entry:
  %first = mul i64 %row, %length
  %line = getelementptr i8, ptr %pixels, i64 %first
  %bins = getelementptr [256 x i64], ptr %counts, i64 %row
  store [256 x i64] zeroinitializer, ptr %bins
  br label %check
check:
  %i = phi i64 [ 0, %entry ], [ %next, %count ]
  %more = icmp slt i64 %i, %length
  br i1 %more, label %count, label %done
count:
  %pixel.at = getelementptr i8, ptr %line, i64 %i
  %pixel = load i8, ptr %pixel.at
  %bin = zext i8 %pixel to i64
  %bin.at = getelementptr i64, ptr %bins, i64 %bin
  %old = load i64, ptr %bin.at
  %new = add i64 %old, 1
  store i64 %new, ptr %bin.at
  %next = add i64 %i, 1
  br label %check
done:
  ret void
}
"""

HISTOGRAM_OPENCL = """
void run(global const uchar *pixels, global long *counts, long length, long row,
         local uchar *scratch) {
  local int *bins = (local int *)scratch;
  const int thread = get_local_id(0), threads = get_local_size(0);
  for (int bin = thread; bin < 256; bin += threads) bins[bin] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (long i = thread; i < length; i += threads) atomic_inc(&bins[pixels[row * length + i]]);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int bin = thread; bin < 256; bin += threads) counts[row * 256 + bin] = bins[bin];
}
"""

HISTOGRAM_CUDA = """
__device__ void run(const uchar *pixels, long long *counts, long long length, long long row,
                    uchar *scratch) {
  int *bins = (int *)scratch;
  const int thread = threadIdx.x, threads = blockDim.x;
  for (int bin = thread; bin < 256; bin += threads) bins[bin] = 0;
  __syncthreads();
  for (long long i = thread; i < length; i += threads)
    atomicAdd(&bins[pixels[row * length + i]], 1);
  __syncthreads();
  for (int bin = thread; bin < 256; bin += threads) counts[row * 256 + bin] = bins[bin];
}
"""

HISTOGRAM_METAL = """
void run(device const uchar *pixels, device long *counts, long length, long threads, long row,
         threadgroup uchar *scratch) {
  threadgroup atomic_int *bins = (threadgroup atomic_int *)scratch;
  for (long bin = thread_index; bin < 256; bin += threads)
    atomic_store_explicit(&bins[bin], 0, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (long i = thread_index; i < length; i += threads)
    atomic_fetch_add_explicit(&bins[pixels[row * length + i]], 1, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (long bin = thread_index; bin < 256; bin += threads)
    counts[row * 256 + bin] = atomic_load_explicit(&bins[bin], memory_order_relaxed);
}
"""

HISTOGRAM_ON_GPUS = {
    "opencl": HISTOGRAM_OPENCL,
    "cuda": HISTOGRAM_CUDA,
    "hip": HISTOGRAM_CUDA,
    "metal": HISTOGRAM_METAL,
}


@dataclass
class Histogram(fusec.FusedOperation):
    """Counts each pixel once, where the graph compares it with all 256 values."""

    name = "example.histogram"
    pattern = """
    fn histogram(pixels) {
      assert pixels.dtype == u8, "the kernels count bytes"
      return sum(pixels[..., None] == arange(256, dtype=u8), axis=-2)
    }
    """
    example = "pixels: u8[2, 100]"

    threads: int = 1

    @classmethod
    def match(cls, segment):
        # Of several answers, --tune keeps the fastest. Without it, the first is taken.
        return [cls(256), cls(64)] if segment.platform in HISTOGRAM_ON_GPUS else cls()

    def kernel(self, segment):
        *rows, length = segment.inputs[0].shape
        if source := HISTOGRAM_ON_GPUS.get(segment.platform):
            sizes = [length, self.threads] if segment.platform == "metal" else [length]
            return fusec.Kernel(source, prod(rows), sizes, self.threads, scratch_bytes=256 * 4)
        if segment.platform in ("cpu", "scalar"):
            return fusec.Kernel(HISTOGRAM_LLVM, tasks=prod(rows), sizes=[length])
        return None  # fusec compiles the segment itself.


@dataclass
class Median(fusec.FusedOperation):
    """Selects in linear time, where the graph sorts."""

    name = "example.median"
    pattern = "fn median(x) { return sort(x)[..., x.shape[-1] // 2] }"

    shortest: int = 32
    """The length of row from which selecting pays. Like every field, it is saved in the `.fgx`."""

    def run(self, context, fallback):
        (x,), (median,) = context.inputs, context.outputs
        length = x.shape[-1]
        if length >= self.shortest:
            median[...] = np.partition(x, length // 2)[..., length // 2]
        else:
            for position in range(self.num_ops_fused):
                fallback(position).run(context)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()

    generated = fusec.compile(fusec.parse(MODEL), options.target)
    fusec.register(Histogram)
    fusec.register(Median)
    tuning = fusec.Tuning(sizes={"batch": 2, "length": 224 * 224}, verbose=True)
    custom = fusec.compile(fusec.parse(MODEL), options.target, tune=options.tune and tuning)
    for kernel in custom.kernels:
        print(f"{kernel.name}: {', '.join(operation.name for operation in kernel.operations)}")

    with tempfile.TemporaryDirectory() as folder:
        custom.save(Path(folder, "statistics.fgx"))
        custom = fusec.load(Path(folder, "statistics.fgx"))

    random = np.random.default_rng(0)
    for side in (4, 224):
        images = random.integers(256, size=(2, 3, side * side), dtype=np.uint8)
        for ours, theirs in zip(custom(images, 2.2), generated(images, 2.2), strict=True):
            np.testing.assert_array_equal(ours, theirs)
    print("the results agree")
    for label, executable in ("generated", generated), ("custom", custom):
        seconds = min(timeit.repeat(lambda run=executable: run(images, 2.2), number=1, repeat=5))
        print(f"{label}: {seconds * 1e3:.2f} ms")


if __name__ == "__main__":
    main()

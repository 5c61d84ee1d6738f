"""Operations for tests to register."""

import numpy as np

import fusec

SOFT_CAP = "fn soft_cap(x, limit) { return limit * tanh(x / limit) }"

AXPY_LLVM = """
define float @helper(float %a, float %x, float %y) {
  %product = fmul float %a, %x
  %sum = fadd float %product, %y
  ret float %sum
}

define void @run(ptr %x, ptr %y, ptr %out, i64 %task) {
  %x.at = getelementptr float, ptr %x, i64 %task
  %y.at = getelementptr float, ptr %y, i64 %task
  %out.at = getelementptr float, ptr %out, i64 %task
  %xs = load float, ptr %x.at
  %ys = load float, ptr %y.at
  %result = call float @helper(float FACTOR, float %xs, float %ys)
  store float %result, ptr %out.at
  ret void
}
"""
AXPY_OPENCL = """
#define task_of(n) (n)
enum { FIRST = 0, SECOND };
constant char help[] = "see (a // b";
typedef struct { float a; } Factor;  // run(
constant float factors[1] = {FACTOR};
static float helper(Factor f, float x, float y) { return f.a * x + y; }

void run(global const float *x, global const float *y, global float *out, long task) {
  const Factor f = {factors[FIRST]};
  out[task] = helper(f, x[task_of(task)], y[task]);
}
"""
AXPY_CUDA = """
#define task_of(n) (n)
enum { FIRST = 0, SECOND };
struct Factor { float a; };  // run(
__constant__ float factors[1] = {FACTOR};
template <typename T> static __device__ T helper(Factor f, T x, T y) { return f.a * x + y; }

__device__ void run(const float *x, const float *y, float *out, long long task) {
  const Factor f = {factors[FIRST]};
  out[task] = helper(f, x[task_of(task)], y[task]);
}
"""
AXPY_METAL = """
#define task_of(n) (n)
enum { FIRST = 0, SECOND };
struct Factor { float a; };  // run(
constant float factors[1] = {FACTORf};
template <typename T> static T helper(Factor f, T x, T y) { return f.a * x + y; }

void run(device const float *x, device const float *y, device float *out, long task) {
  const Factor f = {factors[FIRST]};
  out[task] = helper(f, x[task_of(task)], y[task]);
}
"""
AXPY_ON_GPUS = {"opencl": AXPY_OPENCL, "cuda": AXPY_CUDA, "hip": AXPY_CUDA, "metal": AXPY_METAL}


def axpy_kernel(segment, factor):
    source = AXPY_ON_GPUS.get(segment.platform, AXPY_LLVM)
    return fusec.Kernel(source.replace("FACTOR", f"{factor:.1f}"), np.prod(segment.inputs[0].shape))


def operation(pattern, name="test.operation", register=True, **members):
    """Unless told otherwise, it runs its fallbacks."""
    if "kernel" not in members:
        members.setdefault("run", run_unfused)
    kind = type("Made", (fusec.FusedOperation,), {"name": name, "pattern": pattern, **members})
    return fusec.register(kind) if register else kind


def run_unfused(self, context, fallback):
    for position in range(self.num_ops_fused):
        fallback(position).run(context)


def compiled(signature, body, **options):
    return fusec.compile(fusec.parse(f"graph g({signature}) {{\n{body}\n}}"), **options)


def custom_kernels(executable):
    return [kernel for kernel in executable.kernels if kernel.pattern == "custom"]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)

// RUN: fusec-opt %s --split-input-file -p form-kernels --arch sm_90 --stats 2>%t | filecheck %s --check-prefixes CHECK,GPU
// RUN: filecheck %s --check-prefix GPU-STATS < %t
// RUN: fusec-opt %s --split-input-file -p form-kernels --arch x86-64-v3 --threads 8 --stats 2>%t | filecheck %s --check-prefixes CHECK,CPU
// RUN: filecheck %s --check-prefix CPU-STATS < %t

// A GPU saves a launch, even for one long row. A CPU would leave all threads but one idle.
// GPU-STATS:   form-kernels: 2 fused, 2 modified
// CPU-STATS:   form-kernels: 0 fused, 2 modified
// CHECK-LABEL: @one_row
// CHECK:       nest.kernel
// GPU-NOT:     nest.kernel
// CPU:         nest.kernel
// CHECK:       func.return
func.func @one_row(%x: !graph.tensor<f32[60000]>) -> !graph.tensor<f32[60000]> {
  %top = nest.compute [] over [k0 < 60000] { max[k0](%x[k0]) } : f32[]
  %y = nest.compute [i0 < 60000] { sub(%x[i0], %top[]) } : f32[60000]
  func.return %y : !graph.tensor<f32[60000]>
}

// -----

// A product among rows would have no tiles on a GPU, so there it keeps a kernel to itself.
// GPU-STATS:   form-kernels: 0 fused, 2 modified
// CPU-STATS:   form-kernels: 2 fused, 2 modified
// CHECK-LABEL: @rows_of_a_product
// CHECK:       nest.kernel
// GPU:         nest.kernel
// CPU-NOT:     nest.kernel
// CHECK:       func.return
func.func @rows_of_a_product(%x: !graph.tensor<f32[4096, 256]>, %w: !graph.tensor<f32[256, 256]>) -> !graph.tensor<f32[4096]> {
  %p = nest.compute [i0 < 4096, i1 < 256] over [k0 < 256] { sum[k0](mul(%x[i0, k0], %w[k0, i1])) } : f32[4096, 256]
  %top = nest.compute [i0 < 4096] over [k0 < 256] { max[k0](%p[i0, k0]) } : f32[4096]
  func.return %top : !graph.tensor<f32[4096]>
}

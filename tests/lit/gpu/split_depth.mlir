// RUN: fusec-opt %s --split-input-file -p split-depth --arch sm_90 --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix STATS < %t

// The parts keep the tiles. The epilogue waits for their sum.
// STATS:       split-depth: 0 fused, 1 modified
// CHECK-LABEL: @product
// CHECK:       %parts = nest.kernel [r2 < 4, r0 < 32, r1 < 32] schedule local_tiles({{.*}}thread_columns = 4) {
// CHECK-NEXT:  over [k0 < 256]
// CHECK-NOT:   abs
// CHECK:       nest.kernel [r0 < 32, r1 < 32] schedule teams(
// CHECK:       abs(sum[k0](%parts[k0, r0, r1]))
func.func @product(%a: !graph.tensor<f32[32, 1024]>, %b: !graph.tensor<f32[1024, 32]>) -> !graph.tensor<f32[32, 32]> {
  %y = nest.kernel [r0 < 32, r1 < 32] schedule local_tiles(across = r1, rows = 32, columns = 32, depth = 8,
      thread_rows = 4, thread_columns = 4, chunk = 256) {
    %p = nest.compute [r0 < 32, r1 < 32] over [k0 < 1024] { abs(sum[k0](mul(%a[r0, k0], %b[k0, r1]))) } : f32[32, 32]
    nest.yield(%p)
  }
  func.return %y : !graph.tensor<f32[32, 32]>
}

// -----

// The last part is filled up with the reduction's identity.
// STATS:       split-depth: 0 fused, 1 modified
// CHECK-LABEL: @named_length
// CHECK:       %parts = nest.kernel [r0 < (n + 4095) floordiv 4096] schedule teams(threads = 64, team = 64, along_rows = true) {
// CHECK:       f32(-inf)
// CHECK:       max[k0](%parts[k0])
func.func @named_length(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f32[]> {
  %y = nest.kernel [] schedule teams(threads = 64, team = 64, along_rows = true, chunk = 4096) {
    %top = nest.compute [] over [k0 < n] { max[k0](%x[k0]) } : f32[]
    nest.yield(%top)
  }
  func.return %y : !graph.tensor<f32[]>
}

// -----

// STATS:       split-depth: 0 fused, 0 modified
// CHECK-LABEL: @no_chunk
// CHECK-NOT:   %parts
func.func @no_chunk(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f32[]> {
  %y = nest.kernel [] schedule teams(threads = 64, team = 64, along_rows = true) {
    %top = nest.compute [] over [k0 < n] { max[k0](%x[k0]) } : f32[]
    nest.yield(%top)
  }
  func.return %y : !graph.tensor<f32[]>
}

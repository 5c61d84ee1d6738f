// RUN: fusec-opt %s --split-input-file -p coalesce --arch sm_90 --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix STATS < %t

// A weight is turned once, when compiling, and is then fetched along the columns.
// STATS:       coalesce: 0 fused, 1 modified, 1 removed
// CHECK-LABEL: @weight
// CHECK-NOT:   key = "w"}
// CHECK:       graph.weight() {key = "w.packed"} : f32[32, 64]
// CHECK:       right = fetch(lanes = {{[0-9]+}}))
// CHECK:       mul(%x[r0, k0], %w[k0, r1])
func.func @weight(%x: !graph.tensor<f32[n, 32]>) -> !graph.tensor<f32[n, 64]> {
  %w = graph.weight() {key = "w"} : f32[64, 32]
  %y = nest.kernel [r0 < n, r1 < 64] schedule local_tiles(across = r1, rows = 64, columns = 64, depth = 16,
      thread_rows = 4, thread_columns = 4, right = fetch(lanes = 4, along_depth = true)) {
    %p = nest.compute [r0 < n, r1 < 64] over [k0 < 32] { sum[k0](mul(%x[r0, k0], %w[r1, k0])) } : f32[n, 64]
    nest.yield(%p)
  }
  func.return %y : !graph.tensor<f32[n, 64]>
}

// -----

// An input cannot be turned in advance, so it passes through local memory.
// STATS:       coalesce: 0 fused, 1 modified, 0 removed
// CHECK-LABEL: @transpose
// CHECK:       schedule transposing(threads = {{[0-9]+}}, turned = r0,
func.func @transpose(%x: !graph.tensor<f32[512, 256]>) -> !graph.tensor<f32[256, 512]> {
  %y = nest.kernel [r0 < 256, r1 < 512] schedule teams(threads = 256) {
    %t = nest.compute [r0 < 256, r1 < 512] { %x[r1, r0] } : f32[256, 512]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f32[256, 512]>
}

// -----

// With so short a side, the cache does as well.
// STATS:       coalesce: 0 fused, 0 modified, 0 removed
// CHECK-LABEL: @thin_transpose
// CHECK:       schedule teams(threads = 256) {
func.func @thin_transpose(%x: !graph.tensor<f32[512, 2]>) -> !graph.tensor<f32[2, 512]> {
  %y = nest.kernel [r0 < 2, r1 < 512] schedule teams(threads = 256) {
    %t = nest.compute [r0 < 2, r1 < 512] { %x[r1, r0] } : f32[2, 512]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f32[2, 512]>
}

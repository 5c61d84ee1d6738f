// RUN: fusec-opt %s -p merge-axes | filecheck %s

// The bias keeps the last axis apart.
// CHECK:      nest.kernel [r1 < b * s, r2 < 16] {
// CHECK-NEXT:   at [r1 floordiv s, r1 mod s, r2]
func.func @f(%x: !graph.tensor<f32[b, s, 16]>, %bias: !graph.tensor<f32[16]>) -> !graph.tensor<f32[b, s, 16]> {
  %y = nest.kernel [r0 < b, r1 < s, r2 < 16] {
    %z = nest.compute [r0 < b, r1 < s, r2 < 16] { add(%x[r0, r1, r2], %bias[r2]) } : f32[b, s, 16]
    nest.yield(%z)
  }
  func.return %y : !graph.tensor<f32[b, s, 16]>
}

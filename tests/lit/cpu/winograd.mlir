// RUN: fusec-opt %s -p vectorize,winograd --arch x86-64-v3 | filecheck %s

// Each of the four panels has 36 points and then the 9 taps, which the nest still reads.
// CHECK-NOT:  key = "w"}
// CHECK:      graph.weight() {key = "w.winograd"} : f32[180, 64, 16]
func.func @f(%x: !graph.tensor<f32[58, 58, 64]>) {
  %w = graph.weight() {key = "w"} : f32[64, 3, 3, 64]

  // CHECK:      %usual =
  // CHECK:      row_operand = winograd({{.*}} outputs = [4, 4], lanes = 8)
  %usual = nest.kernel [r0 < 56, r1 < 56, r2 < 64] {
    %y = nest.compute [r0 < 56, r1 < 56, r2 < 64] over [k0 < 3, k1 < 3, k2 < 64] {
      sum[k0, k1, k2](mul(%x[r0 + k0, r1 + k1, k2], %w[r2, k0, k1, k2]))
    } : f32[56, 56, 64]
    nest.yield(%y)
  }
  func.return
}

// RUN: fusec-opt %s -p pack-weights | filecheck %s

// 40 columns become three panels of 16, and are no longer packed at run time.
// CHECK-NOT:  key = "w"}
// CHECK:      graph.weight() {key = "w.packed"} : f32[3, 32, 16]
// CHECK:      mul(%x[r0, k0], %w[r1 floordiv 16, k0, r1 mod 16])
// CHECK:      column_operand = direct()
func.func @f(%x: !graph.tensor<f32[n, 32]>) -> !graph.tensor<f32[n, 40]> {
  %w = graph.weight() {key = "w"} : f32[40, 32]
  %y = nest.kernel [r0 < n, r1 < 40] {
    %p = nest.compute [r0 < n, r1 < 40] over [k0 < 32] { sum[k0](mul(%x[r0, k0], %w[r1, k0])) } : f32[n, 40]
      schedule register_tiles(vector = r1, lanes = 16, rows = 6, short_rows = 4, row_operand = direct(),
        column_operand = loops(vector = r1, lanes = 16, tail = 16), epilogue = loops(vector = r1, lanes = 8, tail = 8))
    nest.yield(%p)
  }
  func.return %y : !graph.tensor<f32[n, 40]>
}

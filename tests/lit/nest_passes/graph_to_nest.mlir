// RUN: fusec-opt %s -p graph-to-nest | filecheck %s

func.func @f(%x: !graph.tensor<f16[n, 4, 9]>, %w: !graph.tensor<f16[6, 2, 3]>)
    -> (!graph.tensor<f16[n * 30]>, !graph.tensor<f16[6, 2, 3]>) {
  // Padding is a guard, groups are an index, and half types are summed in f32.
  // CHECK:      %y = nest.compute [i0 < n, i1 < 6, i2 < 5] over [k0 < 2, k1 < 3] {
  // CHECK-NEXT:   if [i2 * 2 + k1 - 1, 9 - i2 * 2 - k1](%x[i0, (i1 floordiv 3) * 2 + k0, i2 * 2 + k1 - 1], f16(0.0))
  // CHECK:        cast f16(sum[k0, k1](mul(cast f32(t0), cast f32(%w[i1, k0, k1]))))
  %y = graph.conv(%x, %w) {stride = [2], padding = [1], dilation = [1], groups = 2} : f16[n, 6, 5]

  // CHECK:      %flat = nest.compute [i0 < n * 30] {
  // CHECK-NEXT:   %y[i0 floordiv 30, (i0 floordiv 5) mod 6, i0 mod 5]
  %flat = graph.reshape(%y) : f16[n * 30]

  // An input that is returned is copied.
  // CHECK:      %[[COPY:.+]] = nest.compute [i0 < 6, i1 < 2, i2 < 3] {
  // CHECK-NEXT:   %w[i0, i1, i2]
  // CHECK:      func.return %flat, %[[COPY]]
  func.return %flat, %w : !graph.tensor<f16[n * 30]>, !graph.tensor<f16[6, 2, 3]>
}

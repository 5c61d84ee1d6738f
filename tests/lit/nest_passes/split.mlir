// RUN: fusec-opt %s -p split-axes,split-reductions | filecheck %s

func.func @f(%x: !graph.tensor<f32[h, 32]>, %long: !graph.tensor<f32[100000]>) {
  // CHECK:      %flat = nest.compute [i0 < h, i1 < 32] at [i0 * 32 + i1] {
  // CHECK-NEXT:   %x[i0, i1]
  %flat = nest.compute [i0 < h * 32] { %x[i0 floordiv 32, i0 mod 32] } : f32[h * 32]

  // 32 does not divide 40.
  // CHECK:      %some = nest.compute [i0 < 40] {
  %some = nest.compute [i0 < 40] { %x[i0 floordiv 32, i0 mod 32] } : f32[40]

  // CHECK:      %[[PARTS:.+]] = nest.compute [i0 < 7] over [k0 < 16384] {
  // CHECK-NEXT:   if [99999 - i0 * 16384 - k0](%long[i0 * 16384 + k0], f32(-inf))
  // CHECK:      %top = nest.compute [] over [k0 < 7] {
  // CHECK-NEXT:   exp(max[k0](%[[PARTS]][k0]))
  %top = nest.compute [] over [k0 < 100000] { exp(max[k0](%long[k0])) } : f32[]

  // A computed tensor is cut between its rows, so that its own kernel can reduce them.
  // CHECK:      %[[ROWS:.+]] = nest.compute [i0 < h] over [k0 < 12, k1 < 32] {
  // CHECK-NEXT:   min[k0, k1](%made[i0, k0, k1])
  // CHECK:      %low = nest.compute [] over [k0 < h] {
  // CHECK-NEXT:   min[k0](%[[ROWS]][k0])
  %made = nest.compute [i0 < h, i1 < 12, i2 < 32] { exp(%x[i0, i2]) } : f32[h, 12, 32]
  %low = nest.compute [] over [k0 < h, k1 < 12, k2 < 32] { min[k0, k1, k2](%made[k0, k1, k2]) } : f32[]
  func.return
}

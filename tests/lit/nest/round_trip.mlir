// RUN: fusec-opt %s | fusec-opt | filecheck %s
// RUN: fusec-opt %s --print-op-generic | fusec-opt | filecheck %s

func.func @f(%x: !graph.tensor<f16[n, 8]>, %ids: !graph.tensor<i32["i0"]>) {
  // A shared term is named, and a dimension that looks like an axis is quoted.
  // CHECK:      %rows = nest.compute [i0 < "i0", i1 < 8] over [j0 < n] {
  // CHECK-NEXT:   let t0 = cast f32(lookup[j0](%ids[i0], %x[j0, i1]) else "no row")
  // CHECK-NEXT:   mul(t0, t0)
  // CHECK-NEXT: } : f32["i0", 8] order [1, 0] saved n * 4
  %rows = nest.compute [i0 < "i0", i1 < 8] over [j0 < n] {
    let row = cast f32(lookup[j0](%ids[i0], %x[j0, i1]) else "no row")
    mul(row, row)
  } : f32["i0", 8] order [1, 0] saved n * 4

  // CHECK:      %padded = nest.compute [i0 < 5, i1 < 2] at [i0 * 2 + i1] {
  // CHECK-NEXT:   if [i0 - 1](index(i0 floordiv 2), i64(-1))
  %padded = nest.compute [i0 < 5, i1 < 2] at [2 * i0 + i1] {
    if [i0 - 1, i1](index(i0 floordiv 2), i64(-1))
  } : i64[10]

  // CHECK: scan sum[i0, k0](%padded[k0])
  %running = nest.compute [i0 < 10] over [k0 < 10] { scan sum[i0, k0](%padded[k0]) } : i64[10]

  // CHECK:      %y = nest.kernel [r0 < "i0"] tile [4] {
  // CHECK-NEXT:   %top = nest.compute [r0 < "i0"] over [k0 < 8] {
  // CHECK-NEXT:     max[k0](%rows[r0, k0])
  // CHECK-NEXT:   } : f32["i0"] schedule loops(vector = k0, lanes = 8, tail = 8)
  // CHECK:        nest.yield(%shifted)
  %y = nest.kernel [r0 < "i0"] tile [4] {
    %top = nest.compute [r0 < "i0"] over [k0 < 8] {
      max[k0](%rows[r0, k0])
    } : f32["i0"] schedule loops(vector = k0, lanes = 8, tail = 8)
    %shifted = nest.compute [r0 < "i0", i0 < 8] { sub(%rows[r0, i0], %top[r0]) } : f32["i0", 8]
    nest.yield(%shifted)
  }
  func.return
}

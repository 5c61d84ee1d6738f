// RUN: fusec-opt %s -p inline --split-input-file | filecheck %s
// RUN: fusec-opt %s -p inline --split-input-file --stats 2>&1 >/dev/null | filecheck %s --check-prefix STATS

// A prologue, a product and an epilogue behind a transpose become one nest.
// STATS: inline: 2 fused, 1 modified, 2 removed
// CHECK-LABEL: @around_a_product
// CHECK-NEXT:    %y = nest.compute [i0 < 64, i1 < n] over [k0 < 32] {
// CHECK-NEXT:      tanh(sum[k0](mul(neg(%x[i1, k0]), %w[k0, i0])))
// CHECK-NEXT:    } : f32[64, n] saved n * 384
func.func @around_a_product(%x: !graph.tensor<f32[n, 32]>, %w: !graph.tensor<f32[32, 64]>) -> !graph.tensor<f32[64, n]> {
  %a = nest.compute [i0 < n, i1 < 32] { neg(%x[i0, i1]) } : f32[n, 32]
  %p = nest.compute [i0 < n, i1 < 64] over [k0 < 32] { sum[k0](mul(%a[i0, k0], %w[k0, i1])) } : f32[n, 64]
  %y = nest.compute [i0 < 64, i1 < n] { tanh(%p[i1, i0]) } : f32[64, n]
  func.return %y : !graph.tensor<f32[64, n]>
}

// -----

// Cheap work is repeated. Dear work, and work that a broadcast multiplies, is stored.
// CHECK-LABEL: @repeats
// CHECK-NOT:     %cheap =
// CHECK:         %dear = nest.compute
// CHECK:         %row = nest.compute
// CHECK:         add(add(neg(%x[i0, i1]), neg(%x[i1, i0])), %row[i1])
func.func @repeats(%x: !graph.tensor<f32[99, 99]>) -> !graph.tensor<f32[99, 99]> {
  %cheap = nest.compute [i0 < 99, i1 < 99] { neg(%x[i0, i1]) } : f32[99, 99]
  %dear = nest.compute [i0 < 99, i1 < 99] { erf(%x[i0, i1]) } : f32[99, 99]
  %row = nest.compute [i0 < 99] { neg(%x[0, i0]) } : f32[99]
  %y = nest.compute [i0 < 99, i1 < 99] {
    mul(add(add(%cheap[i0, i1], %cheap[i1, i0]), %row[i1]), add(%dear[i0, i1], %dear[i1, i0]))
  } : f32[99, 99]
  func.return %y : !graph.tensor<f32[99, 99]>
}

// -----

// What lies between two reductions is the first one's epilogue, not the second one's prologue.
// CHECK-LABEL: @between_reductions
// CHECK-NEXT:    %b = nest.compute
// CHECK-NEXT:      exp(sum[k0](%x[i0, k0]))
// CHECK:           max[k0](%b[k0])
func.func @between_reductions(%x: !graph.tensor<f32[8, 8]>) -> !graph.tensor<f32[]> {
  %a = nest.compute [i0 < 8] over [k0 < 8] { sum[k0](%x[i0, k0]) } : f32[8]
  %b = nest.compute [i0 < 8] { exp(%a[i0]) } : f32[8]
  %y = nest.compute [] over [k0 < 8] { max[k0](%b[k0]) } : f32[]
  func.return %y : !graph.tensor<f32[]>
}

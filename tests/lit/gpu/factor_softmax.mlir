// RUN: fusec-opt %s --split-input-file -p factor-softmax --arch sm_90 --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix STATS < %t

// The division by the total moves out of the second product.
// STATS:       factor-softmax: 0 fused, 1 modified
// CHECK-LABEL: @attention
// CHECK:       div(sum[k0](mul(exp(sub(%s[i0, k0], %top[i0])), %v[k0, i1])), %total[i0])
func.func @attention(%q: !graph.tensor<f32[64, 16]>, %k: !graph.tensor<f32[96, 16]>, %v: !graph.tensor<f32[96, 8]>) -> !graph.tensor<f32[64, 8]> {
  %s = nest.compute [i0 < 64, i1 < 96] over [k0 < 16] { sum[k0](mul(%q[i0, k0], %k[i1, k0])) } : f32[64, 96]
  %top = nest.compute [i0 < 64] over [k0 < 96] { max[k0](%s[i0, k0]) } : f32[64]
  %total = nest.compute [i0 < 64] over [k0 < 96] { sum[k0](exp(sub(%s[i0, k0], %top[i0]))) } : f32[64]
  %y = nest.compute [i0 < 64, i1 < 8] over [k0 < 96] {
    sum[k0](mul(div(exp(sub(%s[i0, k0], %top[i0])), %total[i0]), %v[k0, i1]))
  } : f32[64, 8]
  func.return %y : !graph.tensor<f32[64, 8]>
}

// -----

// Scores that are returned must be stored whole, so nothing would be gained.
// STATS:       factor-softmax: 0 fused, 0 modified
// CHECK-LABEL: @scores_returned
// CHECK:       mul(div(exp(sub(%s[i0, k0], %top[i0])), %total[i0]), %v[k0, i1])
func.func @scores_returned(%q: !graph.tensor<f32[64, 16]>, %k: !graph.tensor<f32[96, 16]>, %v: !graph.tensor<f32[96, 8]>)
    -> (!graph.tensor<f32[64, 8]>, !graph.tensor<f32[64, 96]>) {
  %s = nest.compute [i0 < 64, i1 < 96] over [k0 < 16] { sum[k0](mul(%q[i0, k0], %k[i1, k0])) } : f32[64, 96]
  %top = nest.compute [i0 < 64] over [k0 < 96] { max[k0](%s[i0, k0]) } : f32[64]
  %total = nest.compute [i0 < 64] over [k0 < 96] { sum[k0](exp(sub(%s[i0, k0], %top[i0]))) } : f32[64]
  %y = nest.compute [i0 < 64, i1 < 8] over [k0 < 96] {
    sum[k0](mul(div(exp(sub(%s[i0, k0], %top[i0])), %total[i0]), %v[k0, i1]))
  } : f32[64, 8]
  func.return %y, %s : !graph.tensor<f32[64, 8]>, !graph.tensor<f32[64, 96]>
}

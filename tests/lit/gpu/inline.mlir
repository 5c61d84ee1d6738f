// RUN: fusec-opt %s -p inline --arch sm_90 --stats 2>%t | filecheck %s --check-prefix GPU
// RUN: filecheck %s --check-prefix GPU-STATS < %t
// RUN: fusec-opt %s -p inline --arch x86-64-v3 --stats 2>%t | filecheck %s --check-prefix CPU
// RUN: filecheck %s --check-prefix CPU-STATS < %t

// A GPU works out an exponential twice rather than store it. A CPU stores it.
// GPU-STATS: inline: 1 fused, 2 modified, 1 removed
// GPU:       neg(exp(%x[i0]))
// GPU:       abs(exp(%x[i0]))
// CPU-STATS: inline: 0 fused, 0 modified, 0 removed
// CPU:       neg(%e[i0])
// CPU:       abs(%e[i0])
func.func @f(%x: !graph.tensor<f32[n]>) -> (!graph.tensor<f32[n]>, !graph.tensor<f32[n]>) {
  %e = nest.compute [i0 < n] { exp(%x[i0]) } : f32[n]
  %a = nest.compute [i0 < n] { neg(%e[i0]) } : f32[n]
  %b = nest.compute [i0 < n] { abs(%e[i0]) } : f32[n]
  func.return %a, %b : !graph.tensor<f32[n]>, !graph.tensor<f32[n]>
}

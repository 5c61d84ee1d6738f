// RUN: fusec-opt %s -p 'form-kernels{fuse=false},order-kernels' | filecheck %s

// Each chain is finished while its tensor is in cache.
// CHECK: %a = nest.kernel
// CHECK: %after_a = nest.kernel
// CHECK: %b = nest.kernel
// CHECK: %after_b = nest.kernel
func.func @f(%x: !graph.tensor<f32[n]>, %y: !graph.tensor<f32[n]>) -> (!graph.tensor<f32[n]>, !graph.tensor<f32[n]>) {
  %a = nest.compute [i0 < n] { exp(%x[i0]) } : f32[n]
  %b = nest.compute [i0 < n] { exp(%y[i0]) } : f32[n]
  %after_a = nest.compute [i0 < n] { neg(%a[i0]) } : f32[n]
  %after_b = nest.compute [i0 < n] { neg(%b[i0]) } : f32[n]
  func.return %after_a, %after_b : !graph.tensor<f32[n]>, !graph.tensor<f32[n]>
}

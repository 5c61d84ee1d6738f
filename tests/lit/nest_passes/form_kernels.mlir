// RUN: fusec-opt %s -p form-kernels --split-input-file | filecheck %s
// RUN: fusec-opt %s -p 'form-kernels{fuse=false}' --split-input-file | filecheck %s --check-prefix APART

// Stages that stay within a row share a kernel. The one that goes down the columns cannot.
// APART-COUNT-3: nest.kernel
// CHECK-LABEL: @rows
// CHECK-NEXT:    %centred = nest.kernel [r0 < n] {
// CHECK-NEXT:      %mean = nest.compute [r0 < n] over [k0 < 512]
// CHECK:           = nest.compute [r0 < n, i0 < 512]
// CHECK:           nest.yield(%centred_1)
// CHECK:         nest.kernel [r0 < 512] {
func.func @rows(%x: !graph.tensor<f32[n, 512]>) -> !graph.tensor<f32[512]> {
  %mean = nest.compute [i0 < n] over [k0 < 512] { sum[k0](%x[i0, k0]) } : f32[n]
  %centred = nest.compute [i0 < n, i1 < 512] { sub(%x[i0, i1], %mean[i0]) } : f32[n, 512]
  %y = nest.compute [i0 < 512] over [k0 < n] { max[k0](%centred[k0, i0]) } : f32[512]
  func.return %y : !graph.tensor<f32[512]>
}

// -----

// Siblings read their common input once.
// CHECK-LABEL: @siblings
// CHECK-NEXT:    %s, %c = nest.kernel [r0 < n] {
func.func @siblings(%x: !graph.tensor<f32[n]>) -> (!graph.tensor<f32[n]>, !graph.tensor<f32[n]>) {
  %s = nest.compute [i0 < n] { sin(%x[i0]) } : f32[n]
  %c = nest.compute [i0 < n] { cos(%x[i0]) } : f32[n]
  func.return %s, %c : !graph.tensor<f32[n]>, !graph.tensor<f32[n]>
}

// -----

// The first and the last would share rows, but the sort has to run between them.
// CHECK-LABEL: @cycle
// CHECK-NEXT:    %a = nest.kernel
// CHECK:         %order = nest.kernel [] {
// CHECK:         %y = nest.kernel
func.func @cycle(%x: !graph.tensor<i64[n]>) -> !graph.tensor<i64[n]> {
  %a = nest.compute [i0 < n] { neg(%x[i0]) } : i64[n]
  %order = nest.compute [i0 < n] over [k0 < n] { argsort ascending[i0, k0](%a[k0]) } : i64[n]
  %y = nest.compute [i0 < n] { add(%a[i0], %order[i0]) } : i64[n]
  func.return %y : !graph.tensor<i64[n]>
}

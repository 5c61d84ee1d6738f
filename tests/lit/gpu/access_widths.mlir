// RUN: fusec-opt %s --split-input-file -p lower-to-gpu --arch sm_90 --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix STATS < %t

// STATS-COUNT-4: lower-to-gpu: 0 fused, 1 modified, 0 removed

// Sixteen lanes take as few accesses of sixteen bytes as each operand's type allows.
// CHECK:         func.func @{{.*}}(%keep: !kernel.buffer<bool>
// CHECK:         kernel.copy(%keep, {{.*}}) {width = 16}
// CHECK-COUNT-4: kernel.copy(%x, {{.*}}) {width = 4}
// CHECK-COUNT-2: kernel.copy(%h, {{.*}}) {width = 8}
// CHECK-COUNT-4: kernel.copy({{.*}}, %y, {{.*}}) {width = 4}
// CHECK:         func.func @types
func.func @types(%keep: !graph.tensor<bool[4096]>, %x: !graph.tensor<f32[4096]>, %h: !graph.tensor<f16[4096]>) -> !graph.tensor<f32[4096]> {
  %y = nest.kernel [r0 < 4096] schedule teams(threads = 64, lanes = 16) {
    %t = nest.compute [r0 < 4096] { where(%keep[r0], %x[r0], cast f32(%h[r0])) } : f32[4096]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f32[4096]>
}

// -----

// A slice is read only as widely as its start is aligned. The other operands lose nothing.
// CHECK:         func.func @{{.*}}(%odd: !kernel.buffer<f32>
// CHECK-NOT:     kernel.copy(%odd
// CHECK-COUNT-2: kernel.copy(%even, {{.*}}) {width = 2}
// CHECK-NOT:     kernel.copy(%odd
// CHECK:         kernel.load(%odd
// CHECK:         kernel.copy({{.*}}, %y, {{.*}}) {width = 4}
// CHECK:         func.func @slices
func.func @slices(%odd: !graph.tensor<f32[4100]>, %even: !graph.tensor<f32[4100]>) -> !graph.tensor<f32[4096]> {
  %y = nest.kernel [r0 < 4096] schedule teams(threads = 64, lanes = 4) {
    %t = nest.compute [r0 < 4096] { add(%odd[r0 + 1], %even[r0 + 2]) } : f32[4096]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f32[4096]>
}

// -----

// A named length may end within a run, which is then read an element at a time.
// CHECK:      func.func @{{.*}}(%flat: !kernel.buffer<f32>
// CHECK:      scf.if
// CHECK:      kernel.copy(%flat, {{.*}}) {width = 4}
// CHECK-NEXT: } else {
// CHECK:      kernel.load(%flat
// CHECK:      func.func @named_length
func.func @named_length(%flat: !graph.tensor<f32[n]>) -> !graph.tensor<f32[n]> {
  %y = nest.kernel [r0 < n] schedule teams(threads = 64, lanes = 4) {
    %t = nest.compute [r0 < n] { neg(%flat[r0]) } : f32[n]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f32[n]>
}

// -----

// Rows of a named length may start anywhere.
// CHECK:     func.func @{{.*}}(%rows: !kernel.buffer<f32>
// CHECK-NOT: kernel.copy(%rows
// CHECK:     kernel.load(%rows
// CHECK-NOT: kernel.copy(%rows
// CHECK:     func.func @named_rows
func.func @named_rows(%rows: !graph.tensor<f32[64, n]>) -> !graph.tensor<f32[64]> {
  %y = nest.kernel [r0 < 64] schedule teams(threads = 64, team = 32, lanes = 4, along_rows = true) {
    %t = nest.compute [r0 < 64] over [k0 < n] { max[k0](%rows[r0, k0]) } : f32[64]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f32[64]>
}

// RUN: fusec-opt %s --split-input-file --parsing-diagnostics | filecheck %s

// There is one spelling.
// CHECK: nest.kernel [r0 < 4] prefer [registers = 1, tile = 2] {
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.kernel [r0 < 4] prefer [tile = 2, depth = 0, registers = 1] {
    %t = nest.compute [r0 < 4] { %x[r0] } : f32[4]
    nest.yield(%t)
  }
  func.return
}

// -----

// CHECK: prefer [speed = 1]
// CHECK: Expected {{.*}}orientation
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.kernel [r0 < 4] prefer [speed = 1] {
    %t = nest.compute [r0 < 4] { %x[r0] } : f32[4]
    nest.yield(%t)
  }
  func.return
}

// -----

// CHECK: prefer [tile = -1]
// CHECK: Expected integer
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.kernel [r0 < 4] prefer [tile = -1] {
    %t = nest.compute [r0 < 4] { %x[r0] } : f32[4]
    nest.yield(%t)
  }
  func.return
}

// RUN: fusec-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: teams needs threads
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.kernel [r0 < 4] schedule teams(team = 4) {
    %t = nest.compute [r0 < 4] { %x[r0] } : f32[4]
    nest.yield(%t)
  }
  func.return
}

// -----

// CHECK: transposing needs turned
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.kernel [r0 < 4] schedule transposing(threads = 64, size = 8, lanes = 1) {
    %t = nest.compute [r0 < 4] { %x[r0] } : f32[4]
    nest.yield(%t)
  }
  func.return
}

// -----

// CHECK: expected local_tiles
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.kernel [r0 < 4] schedule online_softmax(scores = teams(threads = 64)) {
    %t = nest.compute [r0 < 4] { %x[r0] } : f32[4]
    nest.yield(%t)
  }
  func.return
}

// -----

// CHECK: expected fetch
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.kernel [r0 < 4] schedule local_tiles(left = direct()) {
    %t = nest.compute [r0 < 4] { %x[r0] } : f32[4]
    nest.yield(%t)
  }
  func.return
}

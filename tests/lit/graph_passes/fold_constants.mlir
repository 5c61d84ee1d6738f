// RUN: python -c "import numpy as np; np.savez(r'%t.npz', w=np.tri(3, 4, dtype='f4'), big=np.eye(256, dtype='f2'))"
// RUN: fusec-opt %s -p fold-constants --weights %t.npz --split-input-file --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=STATS < %t

// STATS: fold-constants: 0 fused, 1 modified, 2 removed
// CHECK: @weights(
func.func @weights() -> !graph.tensor<f32[4, 3]> {
  // CHECK-NEXT: %e = graph.weight() {key = "w{{.*}}"} : f32[4, 3]
  // CHECK-NEXT: func.return
  %w = graph.weight() {key = "w"} : f32[3, 4]
  %t = graph.transpose(%w) {order = [1, 0]} : f32[4, 3]
  %e = graph.map(%t) {op = "exp"} : f32[4, 3]
  func.return %e : !graph.tensor<f32[4, 3]>
}

// -----

// A uniform result needs no memory, whatever its shape.
// CHECK: @uniform(
func.func @uniform() -> (!graph.tensor<f32[3, 1]>, !graph.tensor<f32[2, n]>) {
  // CHECK-NEXT: %top = graph.full() {value = 1.0} : f32[3, 1]
  // CHECK-NEXT: %minus = graph.full() {value = -0.0} : f32[2, n]
  // CHECK-NEXT: func.return
  %w = graph.weight() {key = "w"} : f32[3, 4]
  %top = graph.reduce(%w) {kind = "max", axes = [1]} : f32[3, 1]
  %zero = graph.full() {value = 0.0} : f32[n]
  %wide = graph.broadcast(%zero) : f32[2, n]
  %minus = graph.map(%wide) {op = "neg"} : f32[2, n]
  func.return %top, %minus : !graph.tensor<f32[3, 1]>, !graph.tensor<f32[2, n]>
}

// -----

// CHECK: @large_mask(
func.func @large_mask() -> (!graph.tensor<bool[512, 512]>, !graph.tensor<f32[512, 1]>) {
  // CHECK-NEXT: %i = graph.iota()
  // CHECK-NEXT: %row = graph.reshape(%i)
  // CHECK-NEXT: %mask = graph.map(%row, %i)
  // CHECK-NEXT: %small = graph.weight() {key = "constant"} : f32[512, 1]
  %i = graph.iota() : i64[512]
  %row = graph.reshape(%i) : i64[512, 1]
  %mask = graph.map(%row, %i) {op = "ge"} : bool[512, 512]
  %small = graph.cast(%row) : f32[512, 1]
  func.return %mask, %small : !graph.tensor<bool[512, 512]>, !graph.tensor<f32[512, 1]>
}

// -----

// A large half-precision weight stays small, and a broadcast stays a view.
// CHECK: @no_growth(
func.func @no_growth() -> (!graph.tensor<f32[256, 256]>, !graph.tensor<f32[2, 3, 4]>) {
  // CHECK-NEXT: %big = graph.weight() {key = "big"} : f16[256, 256]
  // CHECK-NEXT: %wide = graph.cast(%big)
  // CHECK-NEXT: %neg = graph.map(%wide)
  // CHECK-NEXT: %w = graph.weight() {key = "w"}
  // CHECK-NEXT: %many = graph.broadcast(%w)
  %big = graph.weight() {key = "big"} : f16[256, 256]
  %wide = graph.cast(%big) : f32[256, 256]
  %neg = graph.map(%wide) {op = "neg"} : f32[256, 256]
  %w = graph.weight() {key = "w"} : f32[3, 4]
  %many = graph.broadcast(%w) : f32[2, 3, 4]
  func.return %neg, %many : !graph.tensor<f32[256, 256]>, !graph.tensor<f32[2, 3, 4]>
}

// -----

// Nothing is known of a weight without data, or of a place that moves with `n`.
// CHECK: @unknown(
func.func @unknown() -> (!graph.tensor<f32[2]>, !graph.tensor<f32[1, 4]>) {
  // CHECK-NEXT: graph.require() {nonnegative = 2 - n
  // CHECK: %neg = graph.map(%absent)
  // CHECK: %row = graph.slice(%w)
  graph.require() {nonnegative = n * 2, message = "always true"}
  graph.require() {nonnegative = 2 - n, message = "n is at most 2"}
  %absent = graph.weight() {key = "absent"} : f32[2]
  %neg = graph.map(%absent) {op = "neg"} : f32[2]
  %w = graph.weight() {key = "w"} : f32[3, 4]
  %row = graph.slice(%w) {start = [n, 0], step = [1, 1]} : f32[1, 4]
  func.return %neg, %row : !graph.tensor<f32[2]>, !graph.tensor<f32[1, 4]>
}

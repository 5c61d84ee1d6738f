// RUN: python -c "import numpy as np; np.savez(r'%t.npz', w=np.ones((3, 2, 1), 'f4'), m=np.ones((2, 3), 'f4'), h=np.ones((2, 3), 'f2'), c=np.float32([[1], [2], [3]]), v=np.float32([1, 0, 3]))"
// RUN: fusec-opt %s -p fold-batch-norm --weights %t.npz --split-input-file --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=STATS < %t

// STATS: fold-batch-norm: 3 fused, 4 modified, 3 removed
// CHECK: @spelled_out(
func.func @spelled_out(%x: !graph.tensor<f32[n, 2, 5]>) -> !graph.tensor<f32[n, 3, 5]> {
  // CHECK-NEXT: [[W:%[0-9]+]] = graph.weight() {{.*}} : f32[3, 2, 1]
  // CHECK-NEXT: [[CONV:%[0-9]+]] = graph.conv(%x, [[W]])
  // CHECK-NEXT: [[BIAS:%[0-9]+]] = graph.weight() {{.*}} : f32[1, 3, 1]
  // CHECK-NEXT: %y = graph.map([[CONV]], [[BIAS]]) {op = "add"}
  // CHECK-NEXT: func.return %y
  %w = graph.weight() {key = "w"} : f32[3, 2, 1]
  %c = graph.weight() {key = "c"} : f32[3, 1]
  %conv = graph.conv(%x, %w) {groups = 1, stride = [1], padding = [0], dilation = [1]} : f32[n, 3, 5]
  %centred = graph.map(%conv, %c) {op = "sub"} : f32[n, 3, 5]
  %normal = graph.map(%centred, %c) {op = "div"} : f32[n, 3, 5]
  %scaled = graph.map(%c, %normal) {op = "mul"} : f32[n, 3, 5]
  %y = graph.map(%scaled, %c) {op = "add"} : f32[n, 3, 5]
  func.return %y : !graph.tensor<f32[n, 3, 5]>
}

// -----

// A scale per column folds. One per row does not, nor does a division by zero.
// CHECK: @matmul(
func.func @matmul(%x: !graph.tensor<f32[3, 2]>) -> (!graph.tensor<f32[3, 3]>, !graph.tensor<f32[3, 3]>) {
  // CHECK: %columns = graph.einsum(%x, %{{[0-9]+}})
  // CHECK-NEXT: %rows = graph.map(%columns, %c)
  %m = graph.weight() {key = "m"} : f32[2, 3]
  %c = graph.weight() {key = "c"} : f32[3, 1]
  %v = graph.weight() {key = "v"} : f32[3]
  %product = graph.einsum(%x, %m) {equation = "ik,kj->ij"} : f32[3, 3]
  %columns = graph.map(%product, %v) {op = "mul"} : f32[3, 3]
  %rows = graph.map(%columns, %c) {op = "mul"} : f32[3, 3]

  // CHECK: %infinite = graph.map(%second, %v) {op = "div"}
  %again = graph.weight() {key = "m"} : f32[2, 3]
  %second = graph.einsum(%x, %again) {equation = "ik,kj->ij"} : f32[3, 3]
  %infinite = graph.map(%second, %v) {op = "div"} : f32[3, 3]
  func.return %rows, %infinite : !graph.tensor<f32[3, 3]>, !graph.tensor<f32[3, 3]>
}

// -----

// Neither a product that is an output itself, nor shared weights, may change.
// CHECK: @other_readers(
func.func @other_readers(%x: !graph.tensor<f32[3, 2]>) -> (!graph.tensor<f32[3, 3]>, !graph.tensor<f32[3, 3]>, !graph.tensor<f32[2, 3]>, !graph.tensor<f32[3, 3]>) {
  // CHECK: %y = graph.map(%product, %v)
  %m = graph.weight() {key = "m"} : f32[2, 3]
  %v = graph.weight() {key = "v"} : f32[3]
  %product = graph.einsum(%x, %m) {equation = "ik,kj->ij"} : f32[3, 3]
  %y = graph.map(%product, %v) {op = "mul"} : f32[3, 3]

  // CHECK: %z = graph.map(%second, %v)
  %shared = graph.weight() {key = "m"} : f32[2, 3]
  %second = graph.einsum(%x, %shared) {equation = "ik,kj->ij"} : f32[3, 3]
  %z = graph.map(%second, %v) {op = "mul"} : f32[3, 3]
  func.return %product, %y, %shared, %z : !graph.tensor<f32[3, 3]>, !graph.tensor<f32[3, 3]>, !graph.tensor<f32[2, 3]>, !graph.tensor<f32[3, 3]>
}

// -----

// CHECK: @half(
func.func @half(%x: !graph.tensor<f16[3, 2]>) -> !graph.tensor<f16[3, 3]> {
  // CHECK: %y = graph.map(%product, %tiny)
  %h = graph.weight() {key = "h"} : f16[2, 3]
  %tiny = graph.full() {value = 1.0e-06} : f16[]
  %product = graph.einsum(%x, %h) {equation = "ik,kj->ij"} : f16[3, 3]
  %y = graph.map(%product, %tiny) {op = "mul"} : f16[3, 3]
  func.return %y : !graph.tensor<f16[3, 3]>
}

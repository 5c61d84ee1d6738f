// RUN: fusec-opt %s -p dce --stats 2>&1 | filecheck %s

// CHECK: dce: 0 fused, 0 modified, 3 removed
// CHECK: func.func
// CHECK-NEXT: graph.require
// CHECK-NEXT: %live = graph.map(%x) {op = "neg"}
// CHECK-NEXT: func.return
func.func @f(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f32[n]> {
  graph.require() {nonnegative = n - 1, message = "empty"}
  %live = graph.map(%x) {op = "neg"} : f32[n]
  %w = graph.weight() {key = "w"} : f32[]
  %a = graph.map(%live, %w) {op = "mul"} : f32[n]
  %b = graph.map(%a, %a) {op = "add"} : f32[n]
  func.return %live : !graph.tensor<f32[n]>
}

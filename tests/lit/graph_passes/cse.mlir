// RUN: fusec-opt %s -p cse --print-debuginfo --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=STATS < %t

// STATS: cse: 0 fused, 0 modified, 4 removed
func.func @f(%x: !graph.tensor<f32[n]>) -> (!graph.tensor<f32[n]>, !graph.tensor<f32[n]>) {
  // CHECK: graph.require
  graph.require() {nonnegative = n - 1, message = "empty"}
  graph.require() {nonnegative = n - 1, message = "empty"}

  // The two zeros differ, and NaN is equal to itself.
  // CHECK-NEXT: %zero = graph.full() {value = 0.0}
  // CHECK-NEXT: %minus = graph.full() {value = -0.0}
  // CHECK-NEXT: %nan = graph.full
  %zero = graph.full() {value = 0.0} : f32[]
  %minus = graph.full() {value = -0.0} : f32[]
  %nan = graph.full() {value = nan} : f32[]
  %again = graph.full() {value = nan} : f32[]

  // What is kept remembers both places in the source.
  // CHECK-NEXT: %a = graph.map(%x, %nan) {op = "add"} {{.*}}"m.fg":1:5{{.*}}"m.fg":2:5
  // CHECK-NEXT: %c = graph.map(%a) {op = "exp"}
  // CHECK-NEXT: func.return %c, %c
  %a = graph.map(%x, %nan) {op = "add"} : f32[n] loc("add"("m.fg":1:5))
  %b = graph.map(%x, %again) {op = "add"} : f32[n] loc("add"("m.fg":2:5))
  %c = graph.map(%a) {op = "exp"} : f32[n]
  %d = graph.map(%b) {op = "exp"} : f32[n]
  func.return %c, %d : !graph.tensor<f32[n]>, !graph.tensor<f32[n]>
}

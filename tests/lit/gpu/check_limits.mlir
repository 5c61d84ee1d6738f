// RUN: fusec-opt %s -t webgpu --arch portable -p lower-to-gpu,check-limits | filecheck %s

// The output is never larger than the input, so it needs no check of its own.
// CHECK:       kernel.launch
// CHECK-NEXT:  graph.require() {nonnegative = 134217728 - n * 4, message = "the input 'input0' has n * 4 bytes
// CHECK-NEXT:  graph.require() {nonnegative = {{.*}} indices past 2,147,483,647
// CHECK-NEXT:  func.return
func.func @narrowed(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f16[n]> {
  %y = nest.kernel [r0 < n] schedule teams(threads = 64) {
    %t = nest.compute [r0 < n] { cast f16(%x[r0]) } : f16[n]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f16[n]>
}

// RUN: fusec-opt %s -t webgpu --arch portable -p lower-to-gpu,widen-indices,check-limits | filecheck %s

// The value is worked out in i64, and the offset goes back to an index.
// CHECK:       kernel.thread() : index
// CHECK:       {value = 1000000007} : i64
// CHECK:       {op = "mul"} : i64
// CHECK:       kernel.launch({{.*}}reach = 64
// CHECK-NOT:   graph.require
func.func @far() -> !graph.tensor<i64[64]> {
  %y = nest.kernel [r0 < 64] schedule teams(threads = 64) {
    %t = nest.compute [r0 < 64] { index(r0 * 1000000007) } : i64[64]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<i64[64]>
}

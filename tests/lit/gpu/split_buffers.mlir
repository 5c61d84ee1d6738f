// RUN: fusec-opt %s -t webgpu --arch portable -p lower-to-gpu,split-buffers --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix STATS < %t

// The weight has two pieces. The output is as large, but it is the caller's.
// STATS:       split-buffers: 0 fused, 1 modified
// CHECK:       func.func @{{.*}}_cut0(%[[FIRST:\w+]]: !kernel.buffer<f32>, %[[SECOND:\w+]]: !kernel.buffer<f32>, %y: !kernel.buffer<f32>)
// CHECK:       {value = 33554432}
// CHECK-NEXT:  {op = "lt"}
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  kernel.load(%[[FIRST]],
// CHECK:       } else {
// CHECK:       {op = "sub"}
// CHECK-NEXT:  kernel.load(%[[SECOND]],
// CHECK-LABEL: func.func @large
// CHECK-NEXT:  {key = "w.piece0"} : f32[33554432]
// CHECK-NEXT:  {key = "w.piece1"} : f32[6445568]
// CHECK-NEXT:  kernel.alloc() : f32[40000000]
func.func @large() -> !graph.tensor<f32[40000000]> {
  %w = graph.weight() {key = "w"} : f32[40000000]
  %y = nest.kernel [r0 < 40000000] schedule teams(threads = 64) {
    %t = nest.compute [r0 < 40000000] { neg(%w[r0]) } : f32[40000000]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f32[40000000]>
}

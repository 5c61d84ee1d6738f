// RUN: fusec-opt %s --split-input-file -t webgpu --arch portable -p lower-to-gpu,pair-integers | filecheck %s

// The tensors keep their type. Two elements are one access of four words, and a sum carries.
// CHECK:       (%x: !kernel.buffer<u32>, %y: !kernel.buffer<u32>)
// CHECK:       kernel.array() {space = "private", size = 4} : !kernel.buffer<u32>
// CHECK:       kernel.copy(%x, {{.*}} {width = 4}
// CHECK:       %[[LOW:.*]] = kernel.apply({{.*}}, %[[FIVE:.*]]) {op = "add"} : ui32
// CHECK-NEXT:  kernel.apply(%[[LOW]], %[[FIVE]]) {op = "lt"} : i1
// CHECK:       kernel.copy({{.*}}, %y, {{.*}} {width = 4}
// CHECK-NOT:   : i64
// CHECK-LABEL: func.func @sum(%x: !graph.tensor<i64[128]>)
func.func @sum(%x: !graph.tensor<i64[128]>) -> !graph.tensor<i64[128]> {
  %y = nest.kernel [r0 < 128] schedule teams(threads = 64, lanes = 2) {
    %t = nest.compute [r0 < 128] { add(%x[r0], i64(5)) } : i64[128]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<i64[128]>
}

// -----

// The high words are never loaded.
// CHECK:         (%x: !kernel.buffer<u32>, %y: !kernel.buffer<i32>)
// CHECK:         kernel.load(%x,
// CHECK-NEXT:    {op = "mul"} : ui32
// CHECK-NEXT:    kernel.cast({{.*}}) : i32
// CHECK-LABEL:   func.func @low_half
func.func @low_half(%x: !graph.tensor<i64[64]>) -> !graph.tensor<i32[64]> {
  %y = nest.kernel [r0 < 64] schedule teams(threads = 64) {
    %t = nest.compute [r0 < 64] { cast i32(mul(%x[r0], %x[r0])) } : i32[64]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<i32[64]>
}

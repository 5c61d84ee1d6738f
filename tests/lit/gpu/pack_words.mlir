// RUN: fusec-opt %s --split-input-file -t vulkan --arch portable -p lower-to-gpu,pack-words | filecheck %s

// Eight halves are one access of four words, and no store is of a part.
// CHECK:       (%x: !kernel.buffer<u32>, %y: !kernel.buffer<u32>)
// CHECK:       kernel.copy(%x, {{.*}} {width = 4}
// CHECK:       kernel.part({{.*}} : f16
// CHECK-NOT:   kernel.store_part
// CHECK:       kernel.word(
// CHECK:       kernel.copy({{.*}}, %y, {{.*}} {width = 4}
// CHECK-LABEL: func.func @wide(%x: !graph.tensor<f16[512]>)
func.func @wide(%x: !graph.tensor<f16[512]>) -> !graph.tensor<f16[512]> {
  %y = nest.kernel [r0 < 512] schedule teams(threads = 64, lanes = 8) {
    %t = nest.compute [r0 < 512] { %x[r0] } : f16[512]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f16[512]>
}

// -----

// Four threads share each word of bools. The floats stay as they are.
// CHECK:       (%x: !kernel.buffer<f32>, %y: !kernel.buffer<u32>)
// CHECK:       kernel.store_part({{.*}}, %y,
// CHECK-LABEL: func.func @narrow(
func.func @narrow(%x: !graph.tensor<f32[63]>) -> !graph.tensor<bool[63]> {
  %y = nest.kernel [r0 < 63] schedule teams(threads = 64, lanes = 1) {
    %t = nest.compute [r0 < 63] { lt(%x[r0], f32(1.0)) } : bool[63]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<bool[63]>
}

// RUN: fusec-opt %s -t webgpu --arch portable -p lower-to-gpu,level-accesses | filecheck %s
// RUN: fusec-opt %s -t vulkan --arch portable -p lower-to-gpu,level-accesses | filecheck %s --check-prefix=LANES

// The left tile is stored an element at a time, as it is turned. The right one keeps its vectors.
// CHECK-NOT: kernel.copy(%left
// CHECK:     kernel.load(%left
// CHECK-NOT: kernel.copy(%left
// CHECK:     kernel.copy(%right, {{.*}} {width = 4}
// CHECK-NOT: kernel.copy(%left
// LANES:     kernel.copy(%left, {{.*}} {width = 4}
func.func @product(%a: !graph.tensor<f32[64, 64]>, %b: !graph.tensor<f32[64, 64]>) -> !graph.tensor<f32[64, 64]> {
  %y = nest.kernel [r0 < 64, r1 < 64] schedule local_tiles(across = r1, rows = 32, columns = 32, depth = 8, thread_rows = 4, thread_columns = 4, left = fetch(lanes = 4, along_depth = true), right = fetch(lanes = 4)) {
    %t = nest.compute [r0 < 64, r1 < 64] over [k0 < 64] { sum[k0](mul(%a[r0, k0], %b[k0, r1])) } : f32[64, 64]
    nest.yield(%t)
  }
  func.return %y : !graph.tensor<f32[64, 64]>
}

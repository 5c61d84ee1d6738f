// RUN: fusec-opt %s -p form-kernels,vectorize,tile --arch x86-64-v3 --threads 2 --split-input-file | filecheck %s

// Three rows of 4 KiB are in use at once, and as many are on their way into an L1 of 32 KiB.
// CHECK-LABEL: @stages_meet_in_l1
// CHECK:         nest.kernel [r0 < 4096] tile [1]
// CHECK:         prefetch = true
func.func @stages_meet_in_l1(%x: !graph.tensor<f32[4096, 1024]>) -> !graph.tensor<f32[4096, 1024]> {
  %e = nest.compute [i0 < 4096, i1 < 1024] { exp(%x[i0, i1]) } : f32[4096, 1024]
  %s = nest.compute [i0 < 4096] over [k0 < 1024] { sum[k0](%e[i0, k0]) } : f32[4096]
  %y = nest.compute [i0 < 4096, i1 < 1024] { div(%e[i0, i1], %s[i0]) } : f32[4096, 1024]
  func.return %y : !graph.tensor<f32[4096, 1024]>
}

// -----

// Too little work to share.
// CHECK-LABEL: @one_task
// CHECK:         nest.kernel [r0 < 256] tile [256]
func.func @one_task(%x: !graph.tensor<f32[256]>) -> !graph.tensor<f32[256]> {
  %y = nest.compute [i0 < 256] { exp(%x[i0]) } : f32[256]
  func.return %y : !graph.tensor<f32[256]>
}

// -----

// A long depth is cut into equal blocks.
// CHECK-LABEL: @blocks
// CHECK:         nest.kernel [r0 < 1920, r1 < 1920] tile {{\[}}[[TILE:[0-9]+, [0-9]+]]]
// CHECK:         tile = {{\[}}[[TILE]], 960]
func.func @blocks(%x: !graph.tensor<f32[1920, 1920]>) -> !graph.tensor<f32[1920, 1920]> {
  %y = nest.compute [i0 < 1920, i1 < 1920] over [k0 < 1920] { sum[k0](mul(%x[i0, k0], %x[k0, i1])) } : f32[1920, 1920]
  func.return %y : !graph.tensor<f32[1920, 1920]>
}

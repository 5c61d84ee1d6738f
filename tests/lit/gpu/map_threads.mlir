// RUN: fusec-opt %s --split-input-file -p form-kernels,map-threads --arch sm_90 --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix STATS < %t

// STATS-COUNT-8: map-threads: 0 fused, 1 modified, 0 removed

// A map needs no teams.
// CHECK-LABEL: @map
// CHECK:       schedule teams(threads = {{[0-9]+}}, lanes = {{[0-9]+}}) {
func.func @map(%x: !graph.tensor<f32[n, 256]>) -> !graph.tensor<f32[n, 256]> {
  %y = nest.compute [i0 < n, i1 < 256] { neg(%x[i0, i1]) } : f32[n, 256]
  func.return %y : !graph.tensor<f32[n, 256]>
}

// -----

// Neighbouring threads read neighbours: within a row here...
// CHECK-LABEL: @rows
// CHECK:       schedule teams(threads = {{[0-9]+}}, team = {{.*}}along_rows = true
func.func @rows(%x: !graph.tensor<f32[4096, 1024]>) -> !graph.tensor<f32[4096]> {
  %y = nest.compute [i0 < 4096] over [k0 < 1024] { sum[k0](%x[i0, k0]) } : f32[4096]
  func.return %y : !graph.tensor<f32[4096]>
}

// -----

// ...and in the next column here.
// CHECK-LABEL: @columns
// CHECK:       schedule teams(threads = {{[0-9]+}}, team =
// CHECK-NOT:   along_rows
// CHECK:       nest.compute
func.func @columns(%x: !graph.tensor<f32[4096, 1024]>) -> !graph.tensor<f32[1024]> {
  %y = nest.compute [i0 < 1024] over [k0 < 4096] { sum[k0](%x[k0, i0]) } : f32[1024]
  func.return %y : !graph.tensor<f32[1024]>
}

// -----

// Two tasks cannot fill a GPU, so the schedule asks for a split.
// CHECK-LABEL: @few_long_rows
// CHECK:       schedule teams({{.*}}along_rows = true, chunk =
func.func @few_long_rows(%x: !graph.tensor<f32[2, 4000000]>) -> !graph.tensor<f32[2]> {
  %y = nest.compute [i0 < 2] over [k0 < 4000000] { sum[k0](%x[i0, k0]) } : f32[2]
  func.return %y : !graph.tensor<f32[2]>
}

// -----

// Each operand is fetched the way that it lies.
// CHECK-LABEL: @product
// CHECK:       schedule local_tiles(across = r1, {{.*}}left = fetch({{[^)]*}}along_depth = true), right = fetch(lanes = {{[0-9]+}}))
func.func @product(%a: !graph.tensor<f32[4096, 512]>, %b: !graph.tensor<f32[512, 4096]>) -> !graph.tensor<f32[4096, 4096]> {
  %y = nest.compute [i0 < 4096, i1 < 4096] over [k0 < 512] { sum[k0](mul(%a[i0, k0], %b[k0, i1])) } : f32[4096, 4096]
  func.return %y : !graph.tensor<f32[4096, 4096]>
}

// -----

// CHECK-LABEL: @deep_product
// CHECK:       schedule local_tiles({{.*}}chunk =
func.func @deep_product(%a: !graph.tensor<f32[64, 65536]>, %b: !graph.tensor<f32[65536, 64]>) -> !graph.tensor<f32[64, 64]> {
  %y = nest.compute [i0 < 64, i1 < 64] over [k0 < 65536] { sum[k0](mul(%a[i0, k0], %b[k0, i1])) } : f32[64, 64]
  func.return %y : !graph.tensor<f32[64, 64]>
}

// -----

// With a vector for an operand, a tile would reuse nothing.
// CHECK-LABEL: @matrix_by_vector
// CHECK:       schedule teams({{.*}}along_rows = true
func.func @matrix_by_vector(%a: !graph.tensor<f32[4096, 512]>, %b: !graph.tensor<f32[512]>) -> !graph.tensor<f32[4096]> {
  %y = nest.compute [i0 < 4096] over [k0 < 512] { sum[k0](mul(%a[i0, k0], %b[k0])) } : f32[4096]
  func.return %y : !graph.tensor<f32[4096]>
}

// -----

// CHECK-LABEL: @attention
// CHECK:       nest.kernel [r0 < 64] schedule online_softmax(scores = local_tiles({{.*}}), mix = local_tiles(
// CHECK-NOT:   nest.kernel
func.func @attention(%q: !graph.tensor<f32[64, 16]>, %k: !graph.tensor<f32[96, 16]>, %v: !graph.tensor<f32[96, 8]>) -> !graph.tensor<f32[64, 8]> {
  %s = nest.compute [i0 < 64, i1 < 96] over [k0 < 16] { sum[k0](mul(%q[i0, k0], %k[i1, k0])) } : f32[64, 96]
  %top = nest.compute [i0 < 64] over [k0 < 96] { max[k0](%s[i0, k0]) } : f32[64]
  %total = nest.compute [i0 < 64] over [k0 < 96] { sum[k0](exp(sub(%s[i0, k0], %top[i0]))) } : f32[64]
  %y = nest.compute [i0 < 64, i1 < 8] over [k0 < 96] {
    div(sum[k0](mul(exp(sub(%s[i0, k0], %top[i0])), %v[k0, i1])), %total[i0])
  } : f32[64, 8]
  func.return %y : !graph.tensor<f32[64, 8]>
}

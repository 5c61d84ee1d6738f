// RUN: fusec-opt %s -p 'form-kernels{fuse=false},vectorize' --arch x86-64-v3 | filecheck %s --check-prefixes CHECK,AVX2
// RUN: fusec-opt %s -p 'form-kernels{fuse=false},vectorize' --arch x86-64-v4 | filecheck %s --check-prefix AVX512
// RUN: fusec-opt %s -p 'form-kernels{fuse=false},vectorize' --arch aarch64 | filecheck %s --check-prefix NEON

func.func @f(%x: !graph.tensor<f32[n, 256]>, %w: !graph.tensor<f32[256, 256]>)
    -> (!graph.tensor<f32[n]>, !graph.tensor<f32[256]>, !graph.tensor<f32[n, 256]>) {
  // Vectors run along memory, whether that axis is reduced or not.
  // AVX2:   : f32[n] schedule loops(vector = k0, lanes = 32, tail = 8)
  // AVX512: : f32[n] schedule loops(vector = k0, lanes = 64, tail = 16)
  // NEON:   : f32[n] schedule loops(vector = k0, lanes = 16, tail = 4)
  %rows = nest.compute [i0 < n] over [k0 < 256] { sum[k0](%x[i0, k0]) } : f32[n]
  // CHECK:  : f32[256] schedule loops(vector = r0,
  %columns = nest.compute [i0 < 256] over [k0 < n] { sum[k0](%x[k0, i0]) } : f32[256]

  // The register tile fills the register file.
  // AVX2:   register_tiles(vector = r1, lanes = 16, rows = 6, short_rows = 4, row_operand = direct(), column_operand = loops(
  // AVX512: register_tiles(vector = r1, lanes = 64, rows = 6,
  // NEON:   register_tiles(vector = r1, lanes = 16, rows = 6,
  %y = nest.compute [i0 < n, i1 < 256] over [k0 < 256] { sum[k0](mul(%x[i0, k0], %w[k0, i1])) } : f32[n, 256]
  func.return %rows, %columns, %y : !graph.tensor<f32[n]>, !graph.tensor<f32[256]>, !graph.tensor<f32[n, 256]>
}

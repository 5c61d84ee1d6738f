// RUN: fusec-opt %s --arch x86-64-v4+vnni -p expand-zero-points | filecheck %s --check-prefix ZERO
// RUN: fusec-opt %s --arch x86-64-v4+vnni -p expand-zero-points,form-kernels,group-depth | fusec-opt | filecheck %s --check-prefix VNNI
// RUN: fusec-opt %s --arch x86-64-v3 -p expand-zero-points,form-kernels,group-depth | filecheck %s --check-prefix AVX2
// RUN: fusec-opt %s --arch aarch64 -p expand-zero-points,form-kernels,group-depth | filecheck %s --check-prefix PLAIN

// A weight around 128 is a signed one around 0, so only the weight's sums are needed.
// ZERO:      %[[SUMS:.*]] = graph.weight() {key = "w.sums"} : i32[40]
// ZERO:      mul(cast i32(%x[i0, k0]), cast i32(cast i8(xor(%w[k0, i1], u8(128)))))
// ZERO:      mul(cast i32(%p[]), %[[SUMS]][i1])

// 30 steps are 8 words, and the last is padded.
// VNNI:      graph.weight() {key = "w.words"} : i32[8, 40]
// VNNI:      dot u8 i8(word[k0](if [29 - k0 - k1 * 4](%x[r0, k0 + k1 * 4], u8(0))), %w[k1, r1])

// The rows are widened as they are packed, and the weight keeps its size.
// AVX2:      graph.weight() {key = "w.words"} : i16[15, 40]
// AVX2:      dot i16 i16(word[k0](cast i16(%x[r0, k0 + k1 * 2])), widen i8(%w[k1, r1]))

// PLAIN-NOT: {{dot |sums}}
func.func @f(%x: !graph.tensor<u8[n, 30]>, %p: !graph.tensor<u8[]>) -> !graph.tensor<i32[n, 40]> {
  %w = graph.weight() {key = "w"} : u8[30, 40]
  %y = nest.compute [i0 < n, i1 < 40] over [k0 < 30] {
    sum[k0](mul(sub(cast i32(%x[i0, k0]), cast i32(%p[])), sub(cast i32(%w[k0, i1]), i32(128))))
  } : i32[n, 40]
  func.return %y : !graph.tensor<i32[n, 40]>
}

// A GPU's schedules print as they are written, and survive the generic form.
// RUN: fusec-opt %s | filecheck %s
// RUN: fusec-opt %s --print-op-generic | fusec-opt | filecheck %s

func.func @f(%x: !graph.tensor<f32[4, 4]>) {
  // CHECK: schedule teams(threads = 64) {
  %y0 = nest.kernel [r0 < 4, r1 < 4] schedule teams(threads = 64) {
    %t = nest.compute [r0 < 4, r1 < 4] { %x[r1, r0] } : f32[4, 4]
    nest.yield(%t)
  }
  // CHECK: schedule teams(threads = 256, team = 32, lanes = 4, along_rows = true, chunk = 4096) {
  %y1 = nest.kernel [r0 < 4, r1 < 4] schedule teams(threads = 256, team = 32, lanes = 4, along_rows = true, chunk = 4096) {
    %t = nest.compute [r0 < 4, r1 < 4] { %x[r1, r0] } : f32[4, 4]
    nest.yield(%t)
  }
  // CHECK: schedule transposing(threads = 64, turned = r0, size = 16, lanes = 4) {
  %y2 = nest.kernel [r0 < 4, r1 < 4] schedule transposing(threads = 64, turned = r0, size = 16, lanes = 4) {
    %t = nest.compute [r0 < 4, r1 < 4] { %x[r1, r0] } : f32[4, 4]
    nest.yield(%t)
  }
  // CHECK: schedule local_tiles(across = r1, rows = 32, columns = 16, depth = 8, thread_rows = 4, thread_columns = 2, left = fetch(lanes = 4, along_depth = true), right = fetch(lanes = 2), chunk = 128) declined ["too large", "too many"] {
  %y3 = nest.kernel [r0 < 4, r1 < 4] schedule local_tiles(across = r1, rows = 32, columns = 16, depth = 8, thread_rows = 4, thread_columns = 2, left = fetch(lanes = 4, along_depth = true), right = fetch(lanes = 2), chunk = 128) declined ["too large", "too many"] {
    %t = nest.compute [r0 < 4, r1 < 4] { %x[r1, r0] } : f32[4, 4]
    nest.yield(%t)
  }
  // CHECK: schedule online_softmax(scores = local_tiles(across = r1, rows = 32, columns = 16, depth = 8, thread_rows = 4, thread_columns = 2), mix = local_tiles(across = r1, rows = 32, columns = 16, depth = 8, thread_rows = 4, thread_columns = 2)) {
  %y4 = nest.kernel [r0 < 4, r1 < 4] schedule online_softmax(scores = local_tiles(across = r1, rows = 32, columns = 16, depth = 8, thread_rows = 4, thread_columns = 2), mix = local_tiles(across = r1, rows = 32, columns = 16, depth = 8, thread_rows = 4, thread_columns = 2)) {
    %t = nest.compute [r0 < 4, r1 < 4] { %x[r1, r0] } : f32[4, 4]
    nest.yield(%t)
  }
  func.return
}

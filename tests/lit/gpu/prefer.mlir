// RUN: fusec-opt %s -p map-threads --arch sm_90 --split-input-file | filecheck %s

func.func @products(%x: !graph.tensor<f32[512, 1024]>, %w: !graph.tensor<f32[1024, 384]>) {
  // CHECK: %usual = {{.*}} rows = 64, columns = 128, depth = 16, thread_rows = 8, thread_columns = 8, {{.*}} chunk = 64)
  %usual = nest.kernel [r0 < 512, r1 < 384] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }

  // CHECK: %tile = {{.*}} prefer [tile = 1] schedule {{.*}} rows = 128, columns = 64,
  %tile = nest.kernel [r0 < 512, r1 < 384] prefer [tile = 1] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }

  // The other decisions are ranked for the same tile.
  // CHECK: %block = {{.*}} rows = 64, columns = 128, depth = 16, thread_rows = 8, thread_columns = 4,
  %block = nest.kernel [r0 < 512, r1 < 384] prefer [registers = 1] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }

  // CHECK: %split = {{.*}} rows = 64, columns = 128, depth = 16, {{.*}} chunk = 20{{[0-9]}})
  %split = nest.kernel [r0 < 512, r1 < 384] prefer [split = 1] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }
  func.return
}

// -----

func.func @rows(%x: !graph.tensor<f32[4096, 1024]>) {
  // CHECK: %usual = {{.*}} teams(threads = 256, team = 64, lanes = 4,
  %usual = nest.kernel [r0 < 4096] {
    %s = nest.compute [r0 < 4096] over [k0 < 1024] { sum[k0](%x[r0, k0]) } : f32[4096]
    nest.yield(%s)
  }

  // CHECK: %scaled = {{.*}} teams(threads = 512, team = 32, lanes = 4,
  %scaled = nest.kernel [r0 < 4096] prefer [threads = 2, team = 1] {
    %s = nest.compute [r0 < 4096] over [k0 < 1024] { sum[k0](%x[r0, k0]) } : f32[4096]
    nest.yield(%s)
  }

  // A team never outgrows its work-group.
  // CHECK: %capped = {{.*}} teams(threads = 64, team = 64, lanes = 4,
  %capped = nest.kernel [r0 < 4096] prefer [threads = 3, team = 4] {
    %s = nest.compute [r0 < 4096] over [k0 < 1024] { sum[k0](%x[r0, k0]) } : f32[4096]
    nest.yield(%s)
  }
  func.return
}

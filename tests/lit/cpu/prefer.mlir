// RUN: fusec-opt %s -p vectorize,tile --arch x86-64-v3 --threads 2 --split-input-file | filecheck %s

func.func @products(%x: !graph.tensor<f32[512, 1024]>, %w: !graph.tensor<f32[1024, 384]>) {
  // CHECK: %usual = {{.*}} tile [64, 24]
  // CHECK: vector = r1, lanes = 16, rows = 6, {{.*}} tile = [24, 64, 1024]
  %usual = nest.kernel [r0 < 512, r1 < 384] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }

  // The next rank is another width, and not the same tile with one row less.
  // CHECK: %wider = {{.*}} prefer [registers = 1] tile
  // CHECK: vector = r1, lanes = 24, rows = 3,
  %wider = nest.kernel [r0 < 512, r1 < 384] prefer [registers = 1] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }

  // CHECK: %shorter =
  // CHECK: vector = r1, lanes = 16, rows = 5,
  %shorter = nest.kernel [r0 < 512, r1 < 384] prefer [height = 1] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }

  // CHECK: %blocks =
  // CHECK: tile = [{{[0-9]+}}, 32, 512]
  %blocks = nest.kernel [r0 < 512, r1 < 384] prefer [columns = 1, depth = 1] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }

  // CHECK: %turned =
  // CHECK: register_tiles(vector = r0,
  %turned = nest.kernel [r0 < 512, r1 < 384] prefer [orientation = 1] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }

  // A rank past the last is the cost model's choice.
  // CHECK: %past = {{.*}} tile [64, 24]
  // CHECK: vector = r1, lanes = 16, rows = 6,
  %past = nest.kernel [r0 < 512, r1 < 384] prefer [registers = 9] {
    %p = nest.compute [r0 < 512, r1 < 384] over [k0 < 1024] { sum[k0](mul(%x[r0, k0], %w[k0, r1])) } : f32[512, 384]
    nest.yield(%p)
  }
  func.return
}

// -----

func.func @rows(%x: !graph.tensor<f32[4096, 1024]>) {
  // CHECK: %usual = {{.*}} tile [63]
  // CHECK: loops(vector = k0, lanes = 32, tail = 8)
  %usual = nest.kernel [r0 < 4096] {
    %s = nest.compute [r0 < 4096] over [k0 < 1024] { sum[k0](%x[r0, k0]) } : f32[4096]
    nest.yield(%s)
  }

  // Where a rule gives a size, rank 1 halves it and rank 2 doubles it.
  // CHECK: %scaled = {{.*}} prefer [lanes = 2, tile = 1] tile [31]
  // CHECK: loops(vector = k0, lanes = 64, tail = 8)
  %scaled = nest.kernel [r0 < 4096] prefer [tile = 1, lanes = 2] {
    %s = nest.compute [r0 < 4096] over [k0 < 1024] { sum[k0](%x[r0, k0]) } : f32[4096]
    nest.yield(%s)
  }
  func.return
}

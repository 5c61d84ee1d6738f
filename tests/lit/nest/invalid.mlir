// RUN: fusec-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: {{^}}the body gives f32, not i32[4]
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.compute [i0 < 4] { %x[i0] } : i32[4]
  func.return
}

// -----

// CHECK: {{^}}the axes do not cover f32[4]
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.compute [i0 < 3] { %x[i0] } : f32[4]
  func.return
}

// -----

// CHECK: {{^}}a read does not index f32[4]
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.compute [i0 < 4] { %x[i0, 0] } : f32[4]
  func.return
}

// -----

// CHECK: {{^}}the body uses an axis outside its binder
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.compute [] over [k0 < 4] { add(%x[k0], sum[k0](%x[k0])) } : f32[]
  func.return
}

// -----

// CHECK: {{^}}a nest has at most one reduction or sweep
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.compute [] over [k0 < 4] { add(max[k0](%x[k0]), sum[k0](%x[k0])) } : f32[]
  func.return
}

// -----

// CHECK: add does not take these types
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.compute [i0 < 4] { add(%x[i0], index(i0)) } : f32[4]
  func.return
}

// -----

// CHECK: {{^}}each stage runs over all of the shared axes
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.kernel [r0 < 4] {
    %z = nest.compute [i0 < 4] { %x[i0] } : f32[4]
    nest.yield(%z)
  }
  func.return
}

// -----

// CHECK: {{^}}a stage reads another outside its own rows
func.func @f(%x: !graph.tensor<f32[4]>) {
  %y = nest.kernel [r0 < 4] {
    %a = nest.compute [r0 < 4] { exp(%x[r0]) } : f32[4]
    %b = nest.compute [r0 < 4] { %a[3 - r0] } : f32[4]
    nest.yield(%b)
  }
  func.return
}

// -----

// CHECK: no word holds 3 of u8
func.func @f(%x: !graph.tensor<u8[3]>) {
  %y = nest.compute [] over [k0 < 3] { word[k0](%x[k0]) } : i32[]
  func.return
}

// RUN: fusec-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: {{^}}add does not take f32[2], i32[2]
func.func @f(%a: !graph.tensor<f32[2]>, %b: !graph.tensor<i32[2]>) {
  %r = graph.map(%a, %b) {op = "add"} : f32[2]
  func.return
}

// -----

// CHECK: {{^}}unknown operation cosh
func.func @f(%a: !graph.tensor<f32[2]>) {
  %r = graph.map(%a) {op = "cosh"} : f32[2]
  func.return
}

// -----

// CHECK: {{^}}f32[m] does not broadcast
func.func @f(%a: !graph.tensor<f32[n]>, %b: !graph.tensor<f32[m]>) {
  %r = graph.map(%a, %b) {op = "add"} : f32[n]
  func.return
}

// -----

// CHECK: {{^}}the result should be bool[2], not f32[2]
func.func @f(%a: !graph.tensor<f32[2]>) {
  %r = graph.map(%a, %a) {op = "lt"} : f32[2]
  func.return
}

// -----

// CHECK: {{^}}the result should be f16[2], not f16[3]
func.func @f(%a: !graph.tensor<f32[2]>) {
  %r = graph.cast(%a) : f16[3]
  func.return
}

// -----

// CHECK: {{^}}the result should have one dimension
func.func @f() {
  %r = graph.iota() : i64[2, 2]
  func.return
}

// -----

// CHECK: {{^}}the result should be i64[], not i32[]
func.func @f() {
  %r = graph.size() {value = n} : i32[]
  func.return
}

// -----

// CHECK: {{^}}the number of elements changes
func.func @f(%a: !graph.tensor<f32[n, 4]>) {
  %r = graph.reshape(%a) : f32[n * 4 + 1]
  func.return
}

// -----

// CHECK: {{^}}order is not a permutation
func.func @f(%a: !graph.tensor<f32[2, 3]>) {
  %r = graph.transpose(%a) {order = [0, 0]} : f32[2, 2]
  func.return
}

// -----

// CHECK: {{^}}does not broadcast
func.func @f(%a: !graph.tensor<f32[2]>) {
  %r = graph.broadcast(%a) : f32[2, 3]
  func.return
}

// -----

// CHECK: {{^}}the slice is outside
func.func @f(%a: !graph.tensor<f32[5]>) {
  %r = graph.slice(%a) {start = [1], step = [2]} : f32[3]
  func.return
}

// -----

// CHECK: {{^}}the result should be f32[n + 3], not f32[n + 2]
func.func @f(%a: !graph.tensor<f32[n]>) {
  %r = graph.pad(%a) {before = [1], after = [2], value = 0.0} : f32[n + 2]
  func.return
}

// -----

// CHECK: {{^}}the parts differ in rank
func.func @f(%a: !graph.tensor<f32[2, 3]>, %b: !graph.tensor<f32[2]>) {
  %r = graph.concat(%a, %b) {axis = 0} : f32[4, 3]
  func.return
}

// -----

// CHECK: {{^}}indices must be integers
func.func @f(%a: !graph.tensor<f32[2]>, %b: !graph.tensor<f32[2]>) {
  %r = graph.take(%a, %b) {axis = 0} : f32[2]
  func.return
}

// -----

// CHECK: {{^}}input and indices may differ only along the axis
func.func @f(%a: !graph.tensor<f32[2, 3]>, %b: !graph.tensor<i64[4, 3]>) {
  %r = graph.take_along(%a, %b) {axis = 1} : f32[4, 3]
  func.return
}

// -----

// CHECK: {{^}}cannot combine by mean
func.func @f(%a: !graph.tensor<f32[2]>, %b: !graph.tensor<i64[2]>) {
  %r = graph.scatter(%a, %b, %a) {axis = 0, combine = "mean"} : f32[2]
  func.return
}

// -----

// CHECK: {{^}}f32[2] has no axis 1
func.func @f(%a: !graph.tensor<f32[2]>) {
  %r = graph.reduce(%a) {kind = "sum", axes = [1]} : f32[2]
  func.return
}

// -----

// CHECK: {{^}}sum does not take bool
func.func @f(%a: !graph.tensor<bool[2]>) {
  %r = graph.scan(%a) {kind = "sum", axis = 0} : bool[2]
  func.return
}

// -----

// CHECK: {{^}}unknown order up
func.func @f(%a: !graph.tensor<f32[2]>) {
  %r = graph.argsort(%a) {axis = 0, order = "up"} : i64[2]
  func.return
}

// -----

// CHECK: {{^}}k has two extents
func.func @f(%a: !graph.tensor<f32[2, 3]>) {
  %r = graph.einsum(%a, %a) {equation = "ik,kj->ij"} : f32[2, 3]
  func.return
}

// -----

// CHECK: {{^}}batch or channels differ
func.func @f(%a: !graph.tensor<f32[1, 4, 5]>, %b: !graph.tensor<f32[6, 3, 1]>) {
  %r = graph.conv(%a, %b) {groups = 1, stride = [1], padding = [0], dilation = [1]} : f32[1, 6, 5]
  func.return
}

// -----

// CHECK: {{^}}steps are positive
func.func @f(%a: !graph.tensor<f32[1, 4, 5]>) {
  %r = graph.pool(%a) {kind = "max", window = [2], stride = [0], padding = [0], dilation = [1]} : f32[1, 4, 4]
  func.return
}

// RUN: fusec-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: {{^}}tensor<4xf32> is not a scalar or a vector
func.func @f(%a: tensor<4xf32>) {
  %r = kernel.cast(%a) : f64
  func.return
}

// -----

// CHECK: {{^}}a dimension is an i64
func.func @f() {
  %r = kernel.dim() {dim = "n"} : i32
  func.return
}

// -----

// CHECK: {{^}}a task is an i64
func.func @f() {
  %r = kernel.task() : vector<4xi64>
  func.return
}

// -----

// CHECK: {{^}}lanes are counted in integers
func.func @f() {
  %r = kernel.iota() : vector<4xf32>
  func.return
}

// -----

// CHECK: {{^}}unknown operation cosh
func.func @f(%a: f32) {
  %r = kernel.apply(%a) {op = "cosh"} : f32
  func.return
}

// -----

// CHECK: {{^}}add does not take or give these types
func.func @f(%a: f32, %b: i32) {
  %r = kernel.apply(%a, %b) {op = "add"} : f32
  func.return
}

// -----

// CHECK: {{^}}the lanes differ
func.func @f(%a: vector<8xf32>, %b: f32) {
  %r = kernel.apply(%a, %b) {op = "add"} : vector<8xf32>
  func.return
}

// -----

// CHECK: {{^}}half types are only stored
func.func @f(%a: f16) {
  %r = kernel.apply(%a) {op = "exp"} : f16
  func.return
}

// -----

// CHECK: {{^}}the lanes differ
func.func @f(%a: vector<8xf32>) {
  %r = kernel.cast(%a) : vector<4xf64>
  func.return
}

// -----

// CHECK: {{^}}splats a scalar of its own type
func.func @f(%a: f64) {
  %r = kernel.splat(%a) : vector<8xf32>
  func.return
}

// -----

// CHECK: {{^}}unknown reduction mean
func.func @f(%a: vector<8xf32>) {
  %r = kernel.fold(%a) {kind = "mean"} : f32
  func.return
}

// -----

// CHECK: {{^}}the element type changes
func.func @f(%a: vector<8xf32>) {
  %r = kernel.fold(%a) {kind = "sum"} : f64
  func.return
}

// -----

// CHECK: {{^}}halving does not reach the result's lanes
func.func @f(%a: vector<24xf32>) {
  %r = kernel.fold(%a) {kind = "sum"} : vector<8xf32>
  func.return
}

// -----

// CHECK: {{^}}the value and the buffer differ in type
func.func @f(%buffer: !kernel.buffer<f32>, %i: i64) {
  %r = kernel.load(%buffer, %i, %i) : f64
  func.return
}

// -----

// CHECK: {{^}}bad offset type
func.func @f(%buffer: !kernel.buffer<f32>, %i: i64, %offsets: vector<4xi64>) {
  %r = kernel.load(%buffer, %offsets, %i) : vector<8xf32>
  func.return
}

// -----

// CHECK: {{^}}bad mask type
func.func @f(%buffer: !kernel.buffer<f32>, %i: i64, %a: vector<8xf32>, %mask: i1) {
  kernel.store(%a, %buffer, %i, %i, %mask)
  func.return
}

// -----

// CHECK: {{^}}the condition is a bool
func.func @f(%a: i32) {
  kernel.fail_if(%a) {message = "no"}
  func.return
}

// -----

// CHECK: {{^}}a kernel writes some of its buffers
func.func @f(%a: !graph.tensor<f32[4]>) {
  kernel.launch(%a) {kernel = "k", writes = 2, tasks = 1, scratch = 0, pattern = "map", work = 4, saved = 0}
  func.return
}

// -----

// CHECK: {{^}}the sizes differ
func.func @f(%a: vector<8xui8>) {
  %r = kernel.bitcast(%a) : vector<4xi32>
  func.return
}

// -----

// CHECK: {{^}}the words do not hold equally many of these factors
func.func @f(%a: vector<4xi32>) {
  %r = kernel.dot(%a, %a, %a) {factors = ["u8", "i16"]} : vector<4xi32>
  func.return
}

// -----

// CHECK: {{^}}the side is a power of two
func.func @f(%x: !kernel.buffer<f32>, %n: i64) {
  kernel.transpose(%x, %n, %n, %x, %n, %n) {side = 6}
  func.return
}

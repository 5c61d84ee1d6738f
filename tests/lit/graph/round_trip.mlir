// Every operation prints as it is written, and survives the generic form.
// RUN: fusec-opt %s | filecheck %s
// RUN: fusec-opt %s --print-op-generic | fusec-opt | filecheck %s

// CHECK: func.func @sources(%x: !graph.tensor<f32[n, m]>) {
// CHECK-NEXT: graph.require() {nonnegative = n - 1, message = "n must be \22positive\22"}
// CHECK-NEXT: %weight = graph.weight() {key = "fc.weight"} : bf16[4, 3]
// CHECK-NEXT: %full = graph.full() {value = 1.0e-05} : f32[n, 2]
// CHECK-NEXT: %zero = graph.full() {value = -0.0} : f64[]
// CHECK-NEXT: %low = graph.full() {value = -inf} : f16[]
// CHECK-NEXT: %nan = graph.full() {value = nan} : f32[]
// CHECK-NEXT: %true = graph.full() {value = true} : bool[]
// CHECK-NEXT: %high = graph.full() {value = 18446744073709551615} : u64[]
// CHECK-NEXT: %size = graph.size() {value = m * n + 1} : i64[]
// CHECK-NEXT: %iota = graph.iota() : i64[min(n, 8)]
// CHECK-NEXT: %quoted = graph.iota() : i64["batch size"]
func.func @sources(%x: !graph.tensor<f32[n, m]>) {
  graph.require() {nonnegative = n - 1, message = "n must be \22positive\22"}
  %weight = graph.weight() {key = "fc.weight"} : bf16[4, 3]
  %full = graph.full() {value = 1.0e-05} : f32[n, 2]
  %zero = graph.full() {value = -0.0} : f64[]
  %low = graph.full() {value = -inf} : f16[]
  %nan = graph.full() {value = nan} : f32[]
  %true = graph.full() {value = true} : bool[]
  %high = graph.full() {value = 18446744073709551615} : u64[]
  %size = graph.size() {value = m * n + 1} : i64[]
  %iota = graph.iota() : i64[min(n, 8)]
  %quoted = graph.iota() : i64["batch size"]
  func.return
}

// CHECK: func.func @elementwise(%x: !graph.tensor<f32[n, 4]>, %y: !graph.tensor<f32[4]>) {
// CHECK-NEXT: %less = graph.map(%x, %y) {op = "lt"} : bool[n, 4]
// CHECK-NEXT: %least = graph.map(%less, %x, %y) {op = "where"} : f32[n, 4]
// CHECK-NEXT: %cast = graph.cast(%least) : u8[n, 4]
func.func @elementwise(%x: !graph.tensor<f32[n, 4]>, %y: !graph.tensor<f32[4]>) {
  %less = graph.map(%x, %y) {op = "lt"} : bool[n, 4]
  %least = graph.map(%less, %x, %y) {op = "where"} : f32[n, 4]
  %cast = graph.cast(%least) : u8[n, 4]
  func.return
}

// CHECK: func.func @views(%x: !graph.tensor<f32[n, 4]>) {
// CHECK-NEXT: %reshape = graph.reshape(%x) : f32[n * 2, 2]
// CHECK-NEXT: %transpose = graph.transpose(%x) {order = [1, 0]} : f32[4, n]
// CHECK-NEXT: %broadcast = graph.broadcast(%x) : f32[3, n, 4]
// CHECK-NEXT: %slice = graph.slice(%x) {start = [0, 3], step = [2, -1]} : f32[(n + 1) floordiv 2, 4]
// CHECK-NEXT: %pad = graph.pad(%x) {before = [1, 0], after = [n, 2], value = 0.5} : f32[n * 2 + 1, 6]
// CHECK-NEXT: %concat = graph.concat(%x, %x, %x) {axis = 1} : f32[n, 12]
func.func @views(%x: !graph.tensor<f32[n, 4]>) {
  %reshape = graph.reshape(%x) : f32[n * 2, 2]
  %transpose = graph.transpose(%x) {order = [1, 0]} : f32[4, n]
  %broadcast = graph.broadcast(%x) : f32[3, n, 4]
  %slice = graph.slice(%x) {start = [0, 3], step = [2, -1]} : f32[(n + 1) floordiv 2, 4]
  %pad = graph.pad(%x) {before = [1, 0], after = [n, 2], value = 0.5} : f32[n * 2 + 1, 6]
  %concat = graph.concat(%x, %x, %x) {axis = 1} : f32[n, 12]
  func.return
}

// CHECK: func.func @indexing(%x: !graph.tensor<f32[n, 4]>, %i: !graph.tensor<i32[n, 2]>) {
// CHECK-NEXT: %take = graph.take(%x, %i) {axis = 0} : f32[n, 2, 4]
// CHECK-NEXT: %along = graph.take_along(%x, %i) {axis = 1} : f32[n, 2]
// CHECK-NEXT: %scatter = graph.scatter(%x, %i, %along) {axis = 1, combine = "sum"} : f32[n, 4]
func.func @indexing(%x: !graph.tensor<f32[n, 4]>, %i: !graph.tensor<i32[n, 2]>) {
  %take = graph.take(%x, %i) {axis = 0} : f32[n, 2, 4]
  %along = graph.take_along(%x, %i) {axis = 1} : f32[n, 2]
  %scatter = graph.scatter(%x, %i, %along) {axis = 1, combine = "sum"} : f32[n, 4]
  func.return
}

// CHECK: func.func @reductions(%x: !graph.tensor<f32[n, 4]>) {
// CHECK-NEXT: %reduce = graph.reduce(%x) {kind = "max", axes = [1]} : f32[n, 1]
// CHECK-NEXT: %scan = graph.scan(%x) {kind = "sum", axis = 0} : f32[n, 4]
// CHECK-NEXT: %argsort = graph.argsort(%x) {axis = 1, order = "descending"} : i64[n, 4]
// CHECK-NEXT: %einsum = graph.einsum(%x, %x) {equation = "ki,kj->ij"} : f32[4, 4]
func.func @reductions(%x: !graph.tensor<f32[n, 4]>) {
  %reduce = graph.reduce(%x) {kind = "max", axes = [1]} : f32[n, 1]
  %scan = graph.scan(%x) {kind = "sum", axis = 0} : f32[n, 4]
  %argsort = graph.argsort(%x) {axis = 1, order = "descending"} : i64[n, 4]
  %einsum = graph.einsum(%x, %x) {equation = "ki,kj->ij"} : f32[4, 4]
  func.return
}

// CHECK: func.func @windows(%x: !graph.tensor<f32[n, 4, 9]>, %w: !graph.tensor<f32[6, 2, 3]>) {
// CHECK-NEXT: %y = graph.conv(%x, %w) {groups = 2, stride = [2], padding = [1], dilation = [1]} : f32[n, 6, 5]
// CHECK-NEXT: %dx = graph.conv_grad_input(%y, %w) {groups = 2, stride = [2], padding = [1], dilation = [1]} : f32[n, 4, 9]
// CHECK-NEXT: %dw = graph.conv_grad_weight(%x, %y) {groups = 2, stride = [2], padding = [1], dilation = [1]} : f32[6, 2, 3]
// CHECK-NEXT: %pool = graph.pool(%x) {kind = "max", window = [3], stride = [3], padding = [0], dilation = [1]} : f32[n, 4, 3]
func.func @windows(%x: !graph.tensor<f32[n, 4, 9]>, %w: !graph.tensor<f32[6, 2, 3]>) {
  %y = graph.conv(%x, %w) {groups = 2, stride = [2], padding = [1], dilation = [1]} : f32[n, 6, 5]
  %dx = graph.conv_grad_input(%y, %w) {groups = 2, stride = [2], padding = [1], dilation = [1]} : f32[n, 4, 9]
  %dw = graph.conv_grad_weight(%x, %y) {groups = 2, stride = [2], padding = [1], dilation = [1]} : f32[6, 2, 3]
  %pool = graph.pool(%x) {kind = "max", window = [3], stride = [3], padding = [0], dilation = [1]} : f32[n, 4, 3]
  func.return
}

// CHECK: func.func @model(%x: !graph.tensor<f32[n, 3, 5] order [0, 2, 1] pitch 8>) attributes {inputs = #graph.texts<["x"]>, outputs = #graph.texts<[]>} {
func.func @model(%x: !graph.tensor<f32[n, 3, 5] order [0, 2, 1] pitch 8>) attributes {inputs = #graph.texts<["x"]>, outputs = #graph.texts<[]>} {
  func.return
}

// RUN: fusec-opt %s -p simplify --split-input-file --print-debuginfo | filecheck %s

// CHECK: @identities(
func.func @identities(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f32[n]> {
  // CHECK-NEXT: func.return %x :
  %one = graph.full() {value = 1.0} : f32[]
  %zero = graph.full() {value = 0.0} : f32[]
  %minus = graph.full() {value = -0.0} : f32[]
  %a = graph.map(%one, %x) {op = "mul"} : f32[n]
  %b = graph.map(%a, %one) {op = "div"} : f32[n]
  %c = graph.map(%b, %zero) {op = "sub"} : f32[n]
  %d = graph.map(%c, %minus) {op = "add"} : f32[n]
  %e = graph.map(%d) {op = "neg"} : f32[n]
  %f = graph.map(%e) {op = "neg"} : f32[n]
  %g = graph.map(%f, %one) {op = "pow"} : f32[n]
  func.return %g : !graph.tensor<f32[n]>
}

// -----

// These fail for -0.0, infinity or NaN.
// CHECK: @false_identities(
func.func @false_identities(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f32[n]> {
  // CHECK: %a = graph.map(%x, %zero) {op = "add"}
  // CHECK-NEXT: %b = graph.map(%a, %minus) {op = "sub"}
  // CHECK-NEXT: %c = graph.map(%b, %zero) {op = "mul"}
  // CHECK-NEXT: %d = graph.map(%c, %c) {op = "sub"}
  %zero = graph.full() {value = 0.0} : f32[]
  %minus = graph.full() {value = -0.0} : f32[]
  %a = graph.map(%x, %zero) {op = "add"} : f32[n]
  %b = graph.map(%a, %minus) {op = "sub"} : f32[n]
  %c = graph.map(%b, %zero) {op = "mul"} : f32[n]
  %d = graph.map(%c, %c) {op = "sub"} : f32[n]
  func.return %d : !graph.tensor<f32[n]>
}

// -----

// CHECK: @identity_that_broadcasts(
func.func @identity_that_broadcasts(%x: !graph.tensor<i32[4]>, %y: !graph.tensor<i32[2, 4]>) -> !graph.tensor<i32[2, 4]> {
  // CHECK-NEXT: %b = graph.broadcast(%x) : i32[2, 4]
  // CHECK-NEXT: func.return %b
  %zero = graph.full() {value = 0} : i32[2, 1]
  %false = graph.full() {value = false} : bool[]
  %a = graph.map(%x, %zero) {op = "add"} : i32[2, 4]
  %b = graph.map(%false, %y, %a) {op = "where"} : i32[2, 4]
  func.return %b : !graph.tensor<i32[2, 4]>
}

// -----

// The reciprocal of 3 is inexact, and that of 2 ** -16 is too large for f16.
// CHECK: @division(
func.func @division(%x: !graph.tensor<f16[n]>) -> !graph.tensor<f16[n]> {
  // CHECK: [[QUARTER:%[0-9]+]] = graph.full() {value = -0.25}
  // CHECK-NEXT: %a = graph.map(%x, [[QUARTER]]) {op = "mul"}
  // CHECK-NEXT: %b = graph.map(%a, %three) {op = "div"}
  // CHECK-NEXT: %c = graph.map(%b, %tiny) {op = "div"}
  %four = graph.full() {value = -4.0} : f16[]
  %three = graph.full() {value = 3.0} : f16[]
  %tiny = graph.full() {value = 1.52587890625e-05} : f16[]
  %a = graph.map(%x, %four) {op = "div"} : f16[n]
  %b = graph.map(%a, %three) {op = "div"} : f16[n]
  %c = graph.map(%b, %tiny) {op = "div"} : f16[n]
  func.return %c : !graph.tensor<f16[n]>
}

// -----

// A square root differs at -0.0 and at minus infinity.
// CHECK: @powers(
func.func @powers(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f32[n]> {
  // CHECK: [[SQUARE:%[0-9]+]] = graph.map(%x, %x) {op = "mul"}
  // CHECK-NEXT: %cube = graph.map([[SQUARE]], %x) {op = "mul"}
  // CHECK-NEXT: %root = graph.map(%cube, %half) {op = "pow"}
  %three = graph.full() {value = 3.0} : f32[]
  %half = graph.full() {value = 0.5} : f32[]
  %cube = graph.map(%x, %three) {op = "pow"} : f32[n]
  %root = graph.map(%cube, %half) {op = "pow"} : f32[n]
  func.return %root : !graph.tensor<f32[n]>
}

// -----

// Only the trip through f64 loses nothing.
// CHECK: @casts(
func.func @casts(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f32[n]> {
  // CHECK-NEXT: %c = graph.cast(%x) : f16[n]
  // CHECK-NEXT: %d = graph.cast(%c) : f32[n]
  // CHECK-NEXT: %e = graph.cast(%d) : i64[n]
  // CHECK-NEXT: %f = graph.cast(%e) : f32[n]
  %a = graph.cast(%x) : f64[n]
  %b = graph.cast(%a) : f32[n]
  %c = graph.cast(%b) : f16[n]
  %d = graph.cast(%c) : f32[n]
  %e = graph.cast(%d) : i64[n]
  %f = graph.cast(%e) : f32[n]
  func.return %f : !graph.tensor<f32[n]>
}

// -----

// CHECK: @chains_of_views(
func.func @chains_of_views(%x: !graph.tensor<f32[n, 4, 10]>) -> !graph.tensor<f32[3, 2, n * 16]> {
  // CHECK-NEXT: %b = graph.slice(%x) {start = [0, 0, 8], step = [1, 1, -2]} : f32[n, 4, 4]
  // CHECK-NEXT: %d = graph.transpose(%b) {order = [0, 2, 1]} {{.*}}"m.fg":3:1{{.*}}"m.fg":4:1
  // CHECK-NEXT: %f = graph.reshape(%d) : f32[n * 16]
  // CHECK-NEXT: %h = graph.broadcast(%f) : f32[3, 2, n * 16]
  // CHECK-NEXT: func.return
  %a = graph.slice(%x) {start = [0, 0, 9], step = [1, 1, -1]} : f32[n, 4, 10]
  %b = graph.slice(%a) {start = [0, 0, 1], step = [1, 1, 2]} : f32[n, 4, 4]
  %c = graph.transpose(%b) {order = [1, 2, 0]} : f32[4, 4, n] loc("transpose"("m.fg":3:1))
  %d = graph.transpose(%c) {order = [2, 1, 0]} : f32[n, 4, 4] loc("transpose"("m.fg":4:1))
  %e = graph.reshape(%d) : f32[n, 16]
  %f = graph.reshape(%e) : f32[n * 16]
  %g = graph.broadcast(%f) : f32[2, n * 16]
  %h = graph.broadcast(%g) : f32[3, 2, n * 16]
  func.return %h : !graph.tensor<f32[3, 2, n * 16]>
}

// -----

// CHECK: @idle_views(
func.func @idle_views(%x: !graph.tensor<f32[3, 3]>, %empty: !graph.tensor<f32[0, 3]>) -> !graph.tensor<f32[3, 3]> {
  // CHECK-NEXT: func.return %x :
  %a = graph.transpose(%x) {order = [1, 0]} : f32[3, 3]
  %b = graph.transpose(%a) {order = [1, 0]} : f32[3, 3]
  %c = graph.slice(%b) {start = [0, 0], step = [1, 1]} : f32[3, 3]
  %d = graph.pad(%c) {before = [0, 0], after = [0, 0], value = 1.0} : f32[3, 3]
  %e = graph.concat(%empty, %d) {axis = 0} : f32[3, 3]
  func.return %e : !graph.tensor<f32[3, 3]>
}

// -----

// CHECK: @broadcast_into_map(
func.func @broadcast_into_map(%x: !graph.tensor<f32[n, 4]>, %y: !graph.tensor<f32[4]>) -> !graph.tensor<f32[n, 4]> {
  // CHECK-NEXT: %b = graph.map(%x, %y) {op = "add"} : f32[n, 4]
  %a = graph.broadcast(%y) : f32[n, 4]
  %b = graph.map(%x, %a) {op = "add"} : f32[n, 4]
  func.return %b : !graph.tensor<f32[n, 4]>
}

// -----

// CHECK: @reshape_after_epilogue(
func.func @reshape_after_epilogue(%x: !graph.tensor<f32[n, 4]>, %y: !graph.tensor<f32[]>) -> !graph.tensor<f16[n]> {
  // CHECK-NEXT: %sum = graph.reduce(%x)
  // CHECK-NEXT: [[MEAN:%[0-9]+]] = graph.map(%sum, %y) {op = "div"} : f32[n, 1]
  // CHECK-NEXT: [[HALF:%[0-9]+]] = graph.cast([[MEAN]]) : f16[n, 1]
  // CHECK-NEXT: %half = graph.reshape([[HALF]]) : f16[n]
  %sum = graph.reduce(%x) {kind = "sum", axes = [1]} : f32[n, 1]
  %flat = graph.reshape(%sum) : f32[n]
  %mean = graph.map(%flat, %y) {op = "div"} : f32[n]
  %half = graph.cast(%mean) : f16[n]
  func.return %half : !graph.tensor<f16[n]>
}

// -----

// Zeros become a convolution's padding, but never a pool's.
// CHECK: @padding(
func.func @padding(%x: !graph.tensor<f32[1, 2, 5]>, %w: !graph.tensor<f32[4, 2, 3]>) -> (!graph.tensor<f32[1, 4, 8]>, !graph.tensor<f32[1, 2, 4]>) {
  // CHECK-NEXT: %pad = graph.pad(%x)
  // CHECK-NEXT: %conv = graph.conv(%x, %w) {{.*}}padding = [3]
  // CHECK-NEXT: %pool = graph.pool(%pad) {{.*}}padding = [0]
  %pad = graph.pad(%x) {before = [0, 0, 2], after = [0, 0, 1], value = 0.0} : f32[1, 2, 8]
  %conv = graph.conv(%pad, %w) {groups = 1, stride = [1], padding = [1], dilation = [1]} : f32[1, 4, 8]
  %pool = graph.pool(%pad) {kind = "max", window = [2], stride = [2], padding = [0], dilation = [1]} : f32[1, 2, 4]
  func.return %conv, %pool : !graph.tensor<f32[1, 4, 8]>, !graph.tensor<f32[1, 2, 4]>
}

// -----

// The one that a row's maximum adds would swallow a confident prediction's small loss.
// CHECK: @log_of_total(
func.func @log_of_total(%x: !graph.tensor<f32[n, 4]>) -> !graph.tensor<f32[n, 1]> {
  // CHECK:      graph.map(%shifted, {{.*}}) {op = "eq"}
  // CHECK:      %log = graph.map({{.*}}) {op = "log1p"}
  // CHECK-NEXT: func.return %log
  %top = graph.reduce(%x) {kind = "max", axes = [1]} : f32[n, 1]
  %shifted = graph.map(%x, %top) {op = "sub"} : f32[n, 4]
  %e = graph.map(%shifted) {op = "exp"} : f32[n, 4]
  %total = graph.reduce(%e) {kind = "sum", axes = [1]} : f32[n, 1]
  %log = graph.map(%total) {op = "log"} : f32[n, 1]
  func.return %log : !graph.tensor<f32[n, 1]>
}

// Every operation prints as it is written, and survives the generic form.
// RUN: fusec-opt %s | filecheck %s
// RUN: fusec-opt %s --print-op-generic | fusec-opt | filecheck %s

// CHECK: func.func @rows(%x: !kernel.buffer<f32>, %places: !kernel.buffer<i64>, %y: !kernel.buffer<bf16>) {
// CHECK-NEXT: %zero = kernel.constant() {value = 0} : i64
// CHECK-NEXT: %one = kernel.constant() {value = 1} : i64
// CHECK-NEXT: %low = kernel.constant() {value = -inf} : vector<8xf32>
// CHECK-NEXT: %size = kernel.dim() {dim = "batch size"} : i64
// CHECK-NEXT: %task = kernel.task() : i64
// CHECK-NEXT: %lanes = kernel.iota() : vector<8xi64>
// CHECK-NEXT: %sizes = kernel.splat(%size) : vector<8xi64>
// CHECK-NEXT: %mask = kernel.apply(%lanes, %sizes) {op = "lt"} : vector<8xi1>
// CHECK-NEXT: %stage = kernel.scratch(%zero) : !kernel.buffer<u8>
// CHECK-NEXT: %offsets = kernel.load(%places, %task, %one) : vector<8xi64>
// CHECK-NEXT: %outside = kernel.apply(%offsets, %sizes) {op = "ge"} : vector<8xi1>
// CHECK-NEXT: kernel.fail_if(%outside) {message = "an index of \22take\22 is out of range"}
// CHECK-NEXT: %gathered = kernel.load(%x, %offsets, %one, %mask) : vector<8xf32>
// CHECK-NEXT: %bytes = kernel.cast(%gathered) : vector<8xui8>
// CHECK-NEXT: kernel.store(%bytes, %stage, %zero, %size, %mask)
// CHECK-NEXT: %highs = scf.for %i = %zero to %size step %one iter_args(%high = %low) -> (vector<8xf32>) : i64 {
// CHECK-NEXT: kernel.prefetch(%x, %i)
// CHECK-NEXT: %row = kernel.load(%x, %i, %size) : vector<8xf32>
// CHECK-NEXT: %higher = kernel.apply(%high, %row) {op = "maximum"} : vector<8xf32>
// CHECK-NEXT: scf.yield %higher : vector<8xf32>
// CHECK-NEXT: } {unroll = #graph.int<4>}
// CHECK-NEXT: %highest = kernel.fold(%highs) {kind = "max"} : f32
// CHECK-NEXT: %half = kernel.cast(%highest) : bf16
// CHECK-NEXT: kernel.store(%half, %y, %task, %one)
func.func @rows(%x: !kernel.buffer<f32>, %places: !kernel.buffer<i64>, %y: !kernel.buffer<bf16>) {
  %zero = kernel.constant() {value = 0} : i64
  %one = kernel.constant() {value = 1} : i64
  %low = kernel.constant() {value = -inf} : vector<8xf32>
  %size = kernel.dim() {dim = "batch size"} : i64
  %task = kernel.task() : i64
  %lanes = kernel.iota() : vector<8xi64>
  %sizes = kernel.splat(%size) : vector<8xi64>
  %mask = kernel.apply(%lanes, %sizes) {op = "lt"} : vector<8xi1>
  %stage = kernel.scratch(%zero) : !kernel.buffer<u8>
  %offsets = kernel.load(%places, %task, %one) : vector<8xi64>
  %outside = kernel.apply(%offsets, %sizes) {op = "ge"} : vector<8xi1>
  kernel.fail_if(%outside) {message = "an index of \22take\22 is out of range"}
  %gathered = kernel.load(%x, %offsets, %one, %mask) : vector<8xf32>
  %bytes = kernel.cast(%gathered) : vector<8xui8>
  kernel.store(%bytes, %stage, %zero, %size, %mask)
  %highs = scf.for %i = %zero to %size step %one iter_args(%high = %low) -> (vector<8xf32>) : i64 {
    kernel.prefetch(%x, %i)
    %row = kernel.load(%x, %i, %size) : vector<8xf32>
    %higher = kernel.apply(%high, %row) {op = "maximum"} : vector<8xf32>
    scf.yield %higher : vector<8xf32>
  } {unroll = #graph.int<4>}
  %highest = kernel.fold(%highs) {kind = "max"} : f32
  %half = kernel.cast(%highest) : bf16
  kernel.store(%half, %y, %task, %one)
  func.return
}

// CHECK: func.func @turn(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32>, %n: i64) {
// CHECK-NEXT: %before = kernel.previous() : i64
// CHECK-NEXT: kernel.transpose(%x, %before, %n, %y, %before, %n) {side = 8}
func.func @turn(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32>, %n: i64) {
  %before = kernel.previous() : i64
  kernel.transpose(%x, %before, %n, %y, %before, %n) {side = 8}
  func.return
}

// CHECK: func.func @model(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f32[n]> {
// CHECK-NEXT: %first = kernel.alloc() : f32[n]
// CHECK-NEXT: %second = kernel.alloc(%first) : f32[n]
// CHECK-NEXT: kernel.launch(%x, %first, %second) {kernel = "k", writes = 2, tasks = n, scratch = 64, pattern = "map", work = n * 2, saved = 0}
func.func @model(%x: !graph.tensor<f32[n]>) -> !graph.tensor<f32[n]> {
  %first = kernel.alloc() : f32[n]
  %second = kernel.alloc(%first) : f32[n]
  kernel.launch(%x, %first, %second) {kernel = "k", writes = 2, tasks = n, scratch = 64, pattern = "map", work = n * 2, saved = 0}
  func.return %second : !graph.tensor<f32[n]>
}

// A GPU's operations print as they are written, and survive the generic form.
// RUN: fusec-opt %s | filecheck %s
// RUN: fusec-opt %s --print-op-generic | fusec-opt | filecheck %s

// CHECK: func.func @shared(%x: !kernel.buffer<f16>, %y: !kernel.buffer<f16>) attributes {threads = #graph.int<64>} {
// CHECK-NEXT: %zero = kernel.constant() {value = 0} : index
// CHECK-NEXT: %size = kernel.dim() {dim = "n"} : index
// CHECK-NEXT: %task = kernel.task() : index
// CHECK-NEXT: %thread = kernel.thread() : index
// CHECK-NEXT: %own = kernel.array() {space = "private", size = 8} : !kernel.buffer<f16>
// CHECK-NEXT: %tile = kernel.array() {space = "local", size = 512} : !kernel.buffer<f16>
// CHECK-NEXT: kernel.copy(%x, %task, %own, %zero) {width = 8}
// CHECK-NEXT: kernel.copy(%own, %zero, %tile, %thread) {width = 2}
// CHECK-NEXT: kernel.barrier() {fence = "local"}
// CHECK-NEXT: %value = kernel.load(%tile, %thread, %size) : f16
// CHECK-NEXT: kernel.store(%value, %y, %thread, %size)
// CHECK-NEXT: kernel.barrier() {fence = "global"}
func.func @shared(%x: !kernel.buffer<f16>, %y: !kernel.buffer<f16>) attributes {threads = #graph.int<64>} {
  %zero = kernel.constant() {value = 0} : index
  %size = kernel.dim() {dim = "n"} : index
  %task = kernel.task() : index
  %thread = kernel.thread() : index
  %own = kernel.array() {space = "private", size = 8} : !kernel.buffer<f16>
  %tile = kernel.array() {space = "local", size = 512} : !kernel.buffer<f16>
  kernel.copy(%x, %task, %own, %zero) {width = 8}
  kernel.copy(%own, %zero, %tile, %thread) {width = 2}
  kernel.barrier() {fence = "local"}
  %value = kernel.load(%tile, %thread, %size) : f16
  kernel.store(%value, %y, %thread, %size)
  kernel.barrier() {fence = "global"}
  func.return
}

// CHECK: kernel.launch(%x, %y) {kernel = "shared", writes = 1, tasks = n, scratch = 0, pattern = "elementwise", work = n, saved = 0, reach = n * 64}
func.func @model(%x: !graph.tensor<f16[n]>) {
  %y = kernel.alloc() : f16[n]
  kernel.launch(%x, %y) {kernel = "shared", writes = 1, tasks = n, scratch = 0, pattern = "elementwise", work = n, saved = 0, reach = n * 64}
  func.return
}

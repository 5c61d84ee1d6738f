// RUN: fusec-opt %s -p lower-to-cpu | fusec-opt | filecheck %s

// Whole vectors, then a masked tail. The scale is loaded outside both loops.
// CHECK:      func.func @elementwise_0(%x: !kernel.buffer<f32>, %scale: !kernel.buffer<f32>, %a: !kernel.buffer<f32>)
// CHECK:        kernel.load(%scale, {{.*}}) : f32
// CHECK:        scf.for
// CHECK:          kernel.load(%x, %{{[0-9]+}}, %{{[0-9]+}}) : vector<16xf32>
// CHECK:        scf.for
// CHECK:          kernel.load(%x, %{{[0-9]+}}, %{{[0-9]+}}, %[[MASK:[0-9]+]]) : vector<8xf32>
// CHECK:          kernel.store({{.*}}, %[[MASK]])

// The second kernel is the same code.
// CHECK-NOT:  @elementwise_1
// CHECK:      kernel.launch(%x, %scale, %{{.+}}) {kernel = "elementwise_0", writes = 1, tasks = (n + 1023) floordiv 1024, scratch = 0
// CHECK:      kernel.launch({{.*}}) {kernel = "elementwise_0"
func.func @f(%x: !graph.tensor<f32[n]>, %scale: !graph.tensor<f32[]>) -> !graph.tensor<f32[n]> {
  %y = nest.kernel [r0 < n] tile [1024] {
    %a = nest.compute [r0 < n] { mul(%x[r0], %scale[]) } : f32[n] schedule loops(vector = r0, lanes = 16, tail = 8)
    nest.yield(%a)
  }
  %z = nest.kernel [r0 < n] tile [1024] {
    %b = nest.compute [r0 < n] { mul(%y[r0], %scale[]) } : f32[n] schedule loops(vector = r0, lanes = 16, tail = 8)
    nest.yield(%b)
  }
  func.return %z : !graph.tensor<f32[n]>
}

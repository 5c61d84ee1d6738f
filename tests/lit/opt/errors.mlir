// Bad input is a message and a failure, never a traceback.
// RUN: not fusec-opt %s 2>&1 | filecheck %s --check-prefix=VERIFY
// RUN: echo "graph.full() : f33[]" | not fusec-opt 2>&1 | filecheck %s --check-prefix=PARSE
// RUN: not fusec-opt %s -p canonicalize 2>&1 | filecheck %s --check-prefix=PASS
// RUN: echo "func.func @f() { kernel.alloc() : f32[2] func.return }" | not fusec-opt -p inline 2>&1 | filecheck %s --check-prefix=LEVEL

// LEVEL: error: inline cannot run on a model that has kernel.alloc
// VERIFY-NOT: Traceback
// VERIFY: error: the result should be f32[2], not f32[3]
// PARSE-NOT: Traceback
// PARSE: error: stdin:1:16
// PASS-NOT: Traceback
// PASS: error: Unrecognized passes: ['canonicalize']
func.func @f(%x: !graph.tensor<f32[2]>) {
  %y = graph.cast(%x) : f32[3]
  func.return
}

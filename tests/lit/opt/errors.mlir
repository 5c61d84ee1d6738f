// Bad input is a message and a failure, never a traceback.
// RUN: not fusec-opt %s 2>&1 | filecheck %s --check-prefix=VERIFY
// RUN: echo "graph.full() : f33[]" | not fusec-opt 2>&1 | filecheck %s --check-prefix=PARSE
// RUN: not fusec-opt %s -p canonicalize 2>&1 | filecheck %s --check-prefix=PASS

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

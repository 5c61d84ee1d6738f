// RUN: not fusec-opt %s -p fold-constants 2>&1 | filecheck %s

// CHECK: error: take at m.fg:2:7: index 4 is out of range for 4 elements
func.func @f() -> !graph.tensor<i64[]> {
  %table = graph.iota() : i64[4]
  %index = graph.full() {value = 4} : i32[]
  %y = graph.take(%table, %index) {axis = 0} : i64[] loc("take"("m.fg":2:7))
  func.return %y : !graph.tensor<i64[]>
}

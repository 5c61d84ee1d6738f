; Code for AArch64 needs nothing beyond the baseline.

define internal i128 @cpu_features() nounwind {
  ret i128 0
}

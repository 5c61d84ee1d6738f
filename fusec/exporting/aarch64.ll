; Which instruction sets an AArch64 processor has. features.py names the bits.

declare i64 @getauxval(i64)

define internal i192 @cpu_features() nounwind {
  %capabilities = call i64 @getauxval(i64 16) ; AT_HWCAP
  %bits = zext i64 %capabilities to i192
  ret i192 %bits
}

; Which instruction sets an x86-64 processor has. features.py names the bits.

; From the low end: ECX of leaf 1, EBX of leaf 7, ECX of leaf 0x80000001, XCR0, ECX of leaf 7,
; and EAX of its subleaf 1, which is zero where there is none.
define internal i192 @cpu_features() nounwind "target-features"="+xsave" {
entry:
  %highest = call i32 @register(i32 0, i32 0, i64 0)
  %basic = call i32 @register(i32 1, i32 0, i64 2)
  %leaf_7 = call i32 @register(i32 7, i32 0, i64 1)
  %has_leaf_7 = icmp uge i32 %highest, 7
  %structured = select i1 %has_leaf_7, i32 %leaf_7, i32 0
  %leaf_7.ecx = call i32 @register(i32 7, i32 0, i64 2)
  %structured.ecx = select i1 %has_leaf_7, i32 %leaf_7.ecx, i32 0
  %leaf_7.1 = call i32 @register(i32 7, i32 1, i64 0)
  %structured.1 = select i1 %has_leaf_7, i32 %leaf_7.1, i32 0
  %extended = call i32 @register(i32 u0x80000001, i32 0, i64 2)
  %osxsave = and i32 %basic, u0x08000000
  %has_xcr0 = icmp ne i32 %osxsave, 0
  br i1 %has_xcr0, label %ask, label %exit
ask:
  %xcr0 = call i64 @llvm.x86.xgetbv(i32 0)
  %xcr0.low = trunc i64 %xcr0 to i32
  br label %exit
exit:
  %saved = phi i32 [ 0, %entry ], [ %xcr0.low, %ask ]
  %words.0 = insertelement <6 x i32> poison, i32 %basic, i64 0
  %words.1 = insertelement <6 x i32> %words.0, i32 %structured, i64 1
  %words.2 = insertelement <6 x i32> %words.1, i32 %extended, i64 2
  %words.3 = insertelement <6 x i32> %words.2, i32 %saved, i64 3
  %words.4 = insertelement <6 x i32> %words.3, i32 %structured.ecx, i64 4
  %words.5 = insertelement <6 x i32> %words.4, i32 %structured.1, i64 5
  %bits = bitcast <6 x i32> %words.5 to i192
  ret i192 %bits
}

; EAX, EBX or ECX of a leaf, by position.
define internal i32 @register(i32 %leaf, i32 %subleaf, i64 %position) nounwind {
  %registers = alloca [3 x i32]
  call void @cpuid(i32 %leaf, ptr %registers, i32 %subleaf)
  %register.at = getelementptr i32, ptr %registers, i64 %position
  %register = load i32, ptr %register.at
  ret i32 %register
}

; Machine code, since CPUID has no intrinsic, and llvmlite parses assembly only for its own host.
define internal void @cpuid(i32 %leaf, ptr %registers, i32 %subleaf) naked nounwind prologue [17 x i8] [
  i8 u0x53,                     ; push rbx
  i8 u0x89, i8 u0xF8,           ; mov eax, edi
  i8 u0x89, i8 u0xD1,           ; mov ecx, edx
  i8 u0x0F, i8 u0xA2,           ; cpuid
  i8 u0x89, i8 u0x06,           ; mov [rsi], eax
  i8 u0x89, i8 u0x5E, i8 u0x04, ; mov [rsi + 4], ebx
  i8 u0x89, i8 u0x4E, i8 u0x08, ; mov [rsi + 8], ecx
  i8 u0x5B,                     ; pop rbx
  i8 u0xC3                      ; ret
] {
  unreachable
}

; Runs the program that arithmetic.py writes, with the meaning that runtime/sizes.py gives it.

%Step = type { i64, i64, i64 } ; kind, a, b
%Blank = type { i64, i64 }     ; position among some words, position of the value that goes there

@name.dims = private constant [5 x i8] c"dims\00"

; Stores the value of every step, or returns the status of the first check that fails.
define internal i32 @evaluate(ptr %dims, i64 %threads, ptr %values) nounwind {
entry:
  %count = load i64, ptr @steps.count
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %i.next, %keep ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %fetch, label %exit
fetch:
  %step.at = getelementptr %Step, ptr @steps, i64 %i
  %step = load %Step, ptr %step.at
  %kind = extractvalue %Step %step, 0
  %a = extractvalue %Step %step, 1
  %b = extractvalue %Step %step, 2
  switch i64 %kind, label %combine [
    i64 0, label %const
    i64 1, label %dim
    i64 2, label %thread_count
    i64 3, label %require
  ]
const:
  br label %keep
dim:
  %no_dims = icmp eq ptr %dims, null
  br i1 %no_dims, label %missing, label %read_dim
read_dim:
  %extent = call i64 @word(ptr %dims, i64 %a)
  br label %keep
thread_count:
  br label %keep
require:
  %margin = call i64 @word(ptr %values, i64 %a)
  %met = icmp sge i64 %margin, 0
  br i1 %met, label %keep, label %unmet
combine:
  %x = call i64 @word(ptr %values, i64 %a)
  %y = call i64 @word(ptr %values, i64 %b)
  %outcome = call { i64, i1 } @operate(i64 %kind, i64 %x, i64 %y)
  %result = extractvalue { i64, i1 } %outcome, 0
  %overflowed = extractvalue { i64, i1 } %outcome, 1
  br i1 %overflowed, label %refuse, label %keep
keep:
  %value = phi i64 [ %a, %const ], [ %extent, %read_dim ], [ %threads, %thread_count ],
                   [ %margin, %require ], [ %result, %combine ]
  %value.at = getelementptr i64, ptr %values, i64 %i
  store i64 %value, ptr %value.at
  %i.next = add i64 %i, 1
  br label %loop
unmet:
  %refusal.at = getelementptr ptr, ptr @refusals, i64 %b
  %refusal = load ptr, ptr %refusal.at
  br label %refuse
refuse:
  %problem = phi ptr [ %refusal, %unmet ], [ @problem.overflow, %combine ]
  %refused = call i32 @fail_with_dims(ptr %problem, ptr %dims)
  ret i32 %refused
missing:
  %null = call i32 (ptr, ...) @fail(ptr @problem.null, ptr @name.dims)
  ret i32 %null
exit:
  ret i32 0
}

; The result, and whether it overflowed.
define internal { i64, i1 } @operate(i64 %kind, i64 %x, i64 %y) nounwind {
entry:
  switch i64 %kind, label %choose [
    i64 4, label %add
    i64 5, label %multiply
    i64 6, label %divide
    i64 7, label %divide
  ]
add:
  %sum = call { i64, i1 } @llvm.sadd.with.overflow.i64(i64 %x, i64 %y)
  ret { i64, i1 } %sum
multiply:
  %product = call { i64, i1 } @llvm.smul.with.overflow.i64(i64 %x, i64 %y)
  ret { i64, i1 } %product
divide:
  ; The two divisors that can trap give the quotient x * y, and no remainder.
  %wants_quotient = icmp eq i64 %kind, 6
  switch i64 %y, label %round_down [ i64 0, label %trivial  i64 -1, label %trivial ]
trivial:
  br i1 %wants_quotient, label %multiply, label %exit
round_down:
  %truncated = sdiv i64 %x, %y
  %rest = srem i64 %x, %y
  %inexact = icmp ne i64 %rest, 0
  %signs = xor i64 %x, %y
  %negative = icmp slt i64 %signs, 0
  %rounded_up = and i1 %inexact, %negative
  %excess = zext i1 %rounded_up to i64
  %quotient = sub i64 %truncated, %excess
  %whole = mul i64 %quotient, %y
  %remainder = sub i64 %x, %whole
  %divided = select i1 %wants_quotient, i64 %quotient, i64 %remainder
  br label %exit
choose:
  %wants_least = icmp eq i64 %kind, 8
  %least = call i64 @llvm.smin.i64(i64 %x, i64 %y)
  %most = call i64 @llvm.smax.i64(i64 %x, i64 %y)
  %chosen = select i1 %wants_least, i64 %least, i64 %most
  br label %exit
exit:
  %value = phi i64 [ 0, %trivial ], [ %divided, %round_down ], [ %chosen, %choose ]
  %exact = insertvalue { i64, i1 } zeroinitializer, i64 %value, 0
  ret { i64, i1 } %exact
}

define internal void @fill(ptr %words, ptr %blanks, i64 %count, ptr %values) nounwind {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %i.next, %body ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %body, label %exit
body:
  %blank.at = getelementptr %Blank, ptr %blanks, i64 %i
  %blank = load %Blank, ptr %blank.at
  %to = extractvalue %Blank %blank, 0
  %from = extractvalue %Blank %blank, 1
  %value = call i64 @word(ptr %values, i64 %from)
  %word.at = getelementptr i64, ptr %words, i64 %to
  store i64 %value, ptr %word.at
  %i.next = add i64 %i, 1
  br label %loop
exit:
  ret void
}

define internal i64 @word(ptr %words, i64 %position) nounwind {
  %word.at = getelementptr i64, ptr %words, i64 %position
  %word = load i64, ptr %word.at
  ret i64 %word
}

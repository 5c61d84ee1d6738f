; Checks the contents of a weights file against what weights.py put in the library.

declare i32 @memcmp(ptr, ptr, i64)

; One byte more than the file should have, so that a longer one shows.
define internal i64 @room_for_weights() nounwind {
  %length = load i64, ptr @weights_length
  %room = add i64 %length, 1
  ret i64 %room
}

define internal i32 @check_weights(ptr %contents, i64 %length, ptr %name) nounwind {
entry:
  %has_magic = call i1 @starts_well(ptr %contents, i64 %length, i64 8)
  br i1 %has_magic, label %identity, label %refuse
identity:
  %is_ours = call i1 @starts_well(ptr %contents, i64 %length, i64 64)
  br i1 %is_ours, label %shortness, label %refuse
shortness:
  %expected = load i64, ptr @weights_length
  %short = icmp ult i64 %length, %expected
  br i1 %short, label %refuse, label %sums
sums:
  %data = getelementptr i8, ptr %contents, i64 64
  %end = getelementptr i8, ptr %contents, i64 %expected
  %checksum = call i128 @checksum(ptr %data, ptr %end)
  %recorded = load i128, ptr @weights_checksum
  %same_sums = icmp eq i128 %checksum, %recorded
  %same_length = icmp eq i64 %length, %expected
  %intact = and i1 %same_sums, %same_length
  br i1 %intact, label %exit, label %refuse
refuse:
  %problem = phi ptr [ @problem.foreign, %entry ], [ @problem.mismatched, %identity ],
                     [ @problem.truncated, %shortness ], [ @problem.damaged, %sums ]
  %status = call i32 (ptr, ...) @fail(ptr %problem, ptr %name)
  ret i32 %status
exit:
  ret i32 0
}

; Whether the first %bytes are those of the library's own header, as far as there are any.
define internal i1 @starts_well(ptr %contents, i64 %length, i64 %bytes) nounwind {
  %present = call i64 @llvm.umin.i64(i64 %length, i64 %bytes)
  %order = call i32 @memcmp(ptr %contents, ptr @weights_header, i64 %present)
  %same = icmp eq i32 %order, 0
  ret i1 %same
}

; Fletcher's: the sum of the 32-bit words, and above it the sum of those running sums.
define internal i128 @checksum(ptr %start, ptr %end) nounwind {
entry:
  br label %loop
loop:
  %word.at = phi ptr [ %start, %entry ], [ %word.next, %add ]
  %sum = phi i64 [ 0, %entry ], [ %sum.next, %add ]
  %sums = phi i64 [ 0, %entry ], [ %sums.next, %add ]
  %more = icmp ult ptr %word.at, %end
  br i1 %more, label %add, label %exit
add:
  %word = load i32, ptr %word.at
  %wide = zext i32 %word to i64
  %sum.next = add i64 %sum, %wide
  %sums.next = add i64 %sums, %sum.next
  %word.next = getelementptr i32, ptr %word.at, i64 1
  br label %loop
exit:
  %low = zext i64 %sum to i128
  %high = zext i64 %sums to i128
  %shifted = shl i128 %high, 64
  %both = or i128 %shifted, %low
  ret i128 %both
}

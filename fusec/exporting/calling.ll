; The functions of model.h that take dimensions. `@api.run` becomes NAME_run, and so on.
;
; The header's structs hold only words, so here they are arrays.

%Model = type { ptr, i64, ptr } ; the first %Call, threads, the contents of the weights file

; What one call writes to. A model has a list of them, as long as the most calls that overlapped.
; The list only grows, so it needs no lock, which a fork could inherit in the locked state.
; next, busy, workspace, its capacity, the values of the steps, the pool's table and its bases
%Call = type { ptr, i64, ptr, i64, %Values, %Words, %Bases }
%Bases.named = type { ptr, ptr, ptr, [0 x ptr] } ; scratch, arena, weights, inputs and outputs
%Tensor = type { ptr, i64 }                      ; its name in messages, the value of its bytes

@nothing = internal global [64 x i8] zeroinitializer, align 64 ; where empty tensors are
@name.model = private constant [6 x i8] c"model\00"
@name.shapes = private constant [7 x i8] c"shapes\00"

define i32 @api.get_shapes(ptr %dims, ptr %shapes) nounwind {
entry:
  %values.at = alloca ptr
  %nowhere = icmp eq ptr %shapes, null
  br i1 %nowhere, label %missing, label %allocate
missing:
  %null = call i32 (ptr, ...) @fail(ptr @problem.null, ptr @name.shapes)
  ret i32 %null
allocate:
  %bytes = ptrtoint ptr getelementptr (%Values, ptr null, i64 1) to i64
  %allocation = call i32 @allocate(ptr %values.at, i64 %bytes)
  %values = load ptr, ptr %values.at
  %allocated = icmp eq i32 %allocation, 0
  br i1 %allocated, label %evaluate, label %exit
evaluate:
  %evaluation = call i32 @evaluate(ptr %dims, i64 1, ptr %values)
  %evaluated = icmp eq i32 %evaluation, 0
  br i1 %evaluated, label %fill, label %exit
fill:
  %count = load i64, ptr @shape_blanks.count
  call void @fill(ptr %shapes, ptr @shape_blanks, i64 %count, ptr %values)
  br label %exit
exit:
  %status = phi i32 [ %allocation, %allocate ], [ %evaluation, %evaluate ], [ 0, %fill ]
  call void @free(ptr %values)
  ret i32 %status
}

define i32 @api.run(ptr %model, ptr %dims, ptr %inputs, ptr %outputs) nounwind {
entry:
  %call.at = alloca ptr
  %no_model = icmp eq ptr %model, null
  br i1 %no_model, label %missing, label %claim
missing:
  %null = call i32 (ptr, ...) @fail(ptr @problem.null, ptr @name.model)
  ret i32 %null
claim:
  %claiming = call i32 @claim_call(ptr %model, ptr %call.at)
  %claimed = icmp eq i32 %claiming, 0
  br i1 %claimed, label %evaluate, label %unclaimed
unclaimed:
  ret i32 %claiming
evaluate:
  %call = load ptr, ptr %call.at
  %values = getelementptr %Call, ptr %call, i64 0, i32 4
  %table = getelementptr %Call, ptr %call, i64 0, i32 5
  %bases = getelementptr %Call, ptr %call, i64 0, i32 6
  %threads.at = getelementptr %Model, ptr %model, i64 0, i32 1
  %threads = load i64, ptr %threads.at
  %evaluation = call i32 @evaluate(ptr %dims, i64 %threads, ptr %values)
  %evaluated = icmp eq i32 %evaluation, 0
  br i1 %evaluated, label %bind, label %exit
bind:
  %addresses = getelementptr %Bases.named, ptr %bases, i64 0, i32 3
  %binding = call i32 @bind(ptr %addresses, ptr %inputs, ptr %outputs, ptr %values)
  %bound = icmp eq i32 %binding, 0
  br i1 %bound, label %reserve, label %exit
reserve:
  %reservation = call i32 @reserve_workspace(ptr %call)
  %reserved = icmp eq i32 %reservation, 0
  br i1 %reserved, label %launch, label %exit
launch:
  %blanks = load i64, ptr @table_blanks.count
  call void @fill(ptr %table, ptr @table_blanks, i64 %blanks, ptr %values)
  %code = call i32 @fusec_run(ptr %table, ptr %bases)
  %healthy = icmp eq i32 %code, 0
  br i1 %healthy, label %exit, label %failed
failed:
  ; The last of the failures stands for any code that has no message.
  %number = zext i32 %code to i64
  %known = load i64, ptr @failures.count
  %clamped = call i64 @llvm.umin.i64(i64 %number, i64 %known)
  %position = sub i64 %clamped, 1
  %problem.at = getelementptr ptr, ptr @failures, i64 %position
  %problem = load ptr, ptr %problem.at
  %failure = call i32 (ptr, ...) @fail(ptr %problem, i32 %code)
  br label %exit
exit:
  %status = phi i32 [ %evaluation, %evaluate ], [ %binding, %bind ], [ %reservation, %reserve ],
                    [ 0, %launch ], [ %failure, %failed ]
  %busy = getelementptr %Call, ptr %call, i64 0, i32 1
  store atomic i64 0, ptr %busy release, align 8
  ret i32 %status
}

; Finds a %Call that is not busy, or adds one at the end of the list.
define internal i32 @claim_call(ptr %model, ptr %call.at) nounwind {
entry:
  br label %loop
loop:
  %link = phi ptr [ %model, %entry ], [ %call, %try ] ; both start with a pointer to the next
  %call = load atomic ptr, ptr %link acquire, align 8
  %at_end = icmp eq ptr %call, null
  br i1 %at_end, label %allocate, label %try
try:
  store ptr %call, ptr %call.at
  %busy = getelementptr %Call, ptr %call, i64 0, i32 1
  %was_busy = atomicrmw xchg ptr %busy, i64 1 acquire
  %claimed = icmp eq i64 %was_busy, 0
  br i1 %claimed, label %exit, label %loop
allocate:
  %bytes = ptrtoint ptr getelementptr (%Call, ptr null, i64 1) to i64
  %allocation = call i32 @allocate(ptr %call.at, i64 %bytes)
  %allocated = icmp eq i32 %allocation, 0
  br i1 %allocated, label %prepare, label %exit
prepare:
  %new = load ptr, ptr %call.at
  store { ptr, i64, ptr, i64 } { ptr null, i64 1, ptr null, i64 0 }, ptr %new
  %table = getelementptr %Call, ptr %new, i64 0, i32 5
  %table_bytes = ptrtoint ptr getelementptr (%Words, ptr null, i64 1) to i64
  call void @llvm.memcpy.p0.p0.i64(ptr %table, ptr @table, i64 %table_bytes, i1 false)
  %weights.from = getelementptr %Model, ptr %model, i64 0, i32 2
  %weights = load ptr, ptr %weights.from
  %weights.to = getelementptr %Call, ptr %new, i64 0, i32 6, i64 2
  store ptr %weights, ptr %weights.to
  br label %append
append:
  %last = phi ptr [ %link, %prepare ], [ %rival, %append ]
  %exchange = cmpxchg ptr %last, ptr null, ptr %new acq_rel acquire
  %rival = extractvalue { ptr, i1 } %exchange, 0
  %appended = extractvalue { ptr, i1 } %exchange, 1
  br i1 %appended, label %exit, label %append
exit:
  %status = phi i32 [ 0, %try ], [ %allocation, %allocate ], [ 0, %append ]
  ret i32 %status
}

; Lists the addresses of the inputs and then the outputs, and checks them.
define internal i32 @bind(ptr %addresses, ptr %inputs, ptr %outputs, ptr %values) nounwind {
entry:
  %count = load i64, ptr @tensors.count
  %input_count = load i64, ptr @input_count
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %i.next, %compare ]
  %i.next = add i64 %i, 1
  %more = icmp ult i64 %i, %count
  br i1 %more, label %find, label %exit
find:
  %tensor = call { ptr, i64 } @tensor(i64 %i, ptr %values)
  %name = extractvalue { ptr, i64 } %tensor, 0
  %bytes = extractvalue { ptr, i64 } %tensor, 1
  %is_input = icmp ult i64 %i, %input_count
  %struct = select i1 %is_input, ptr %inputs, ptr %outputs
  %empty = icmp eq i64 %bytes, 0
  br i1 %empty, label %keep, label %needed
needed:
  %no_struct = icmp eq ptr %struct, null
  br i1 %no_struct, label %missing, label %read
read:
  %skipped = select i1 %is_input, i64 0, i64 %input_count
  %member = sub i64 %i, %skipped
  %given.at = getelementptr ptr, ptr %struct, i64 %member
  %given = load ptr, ptr %given.at
  %no_data = icmp eq ptr %given, null
  br i1 %no_data, label %missing, label %keep
keep:
  %start = phi ptr [ @nothing, %find ], [ %given, %read ]
  %start.at = getelementptr ptr, ptr %addresses, i64 %i
  store ptr %start, ptr %start.at
  %end = getelementptr i8, ptr %start, i64 %bytes
  %rivals = select i1 %is_input, i64 0, i64 %i ; inputs may overlap each other
  br label %compare
compare:
  %j = phi i64 [ 0, %keep ], [ %j.next, %other ]
  %others = icmp ult i64 %j, %rivals
  br i1 %others, label %other, label %loop
other:
  %rival = call { ptr, i64 } @tensor(i64 %j, ptr %values)
  %rival.bytes = extractvalue { ptr, i64 } %rival, 1
  %rival.start.at = getelementptr ptr, ptr %addresses, i64 %j
  %rival.start = load ptr, ptr %rival.start.at
  %rival.end = getelementptr i8, ptr %rival.start, i64 %rival.bytes
  %before = icmp ule ptr %end, %rival.start
  %after = icmp ule ptr %rival.end, %start
  %apart = or i1 %before, %after
  %j.next = add i64 %j, 1
  br i1 %apart, label %compare, label %overlapping
overlapping:
  %rival.name = extractvalue { ptr, i64 } %rival, 0
  %overlap = call i32 (ptr, ...) @fail(ptr @problem.overlap, ptr %name, ptr %rival.name)
  ret i32 %overlap
missing:
  %null = call i32 (ptr, ...) @fail(ptr @problem.null, ptr %name)
  ret i32 %null
exit:
  ret i32 0
}

; The name and the bytes of an input or an output.
define internal { ptr, i64 } @tensor(i64 %position, ptr %values) nounwind {
  %tensor.at = getelementptr %Tensor, ptr @tensors, i64 %position
  %tensor = load { ptr, i64 }, ptr %tensor.at
  %value = extractvalue { ptr, i64 } %tensor, 1
  %bytes = call i64 @word(ptr %values, i64 %value)
  %sized = insertvalue { ptr, i64 } %tensor, i64 %bytes, 1
  ret { ptr, i64 } %sized
}

; Makes room for the threads' scratch and, after it, the arena.
define internal i32 @reserve_workspace(ptr %call) nounwind {
entry:
  %workspace.at = getelementptr %Call, ptr %call, i64 0, i32 2
  %capacity.at = getelementptr %Call, ptr %call, i64 0, i32 3
  %values = getelementptr %Call, ptr %call, i64 0, i32 4
  %needed.value = load i64, ptr @workspace_bytes
  %needed = call i64 @word(ptr %values, i64 %needed.value)
  %capacity = load i64, ptr %capacity.at
  %fits = icmp ult i64 %needed, %capacity
  br i1 %fits, label %place, label %grow
grow:
  ; Forgotten before it is freed, or the child of a fork in between would free it again.
  %old = atomicrmw xchg ptr %workspace.at, ptr null acq_rel
  store i64 0, ptr %capacity.at
  call void @free(ptr %old)
  ; With a quarter more, so that sizes which creep upwards seldom need a new block.
  %quarter = lshr i64 %needed, 2
  %headroom = add i64 %quarter, 64
  %larger = add i64 %needed, %headroom
  %allocation = call i32 @allocate(ptr %workspace.at, i64 %larger)
  %allocated = icmp eq i32 %allocation, 0
  br i1 %allocated, label %grown, label %failed
failed:
  ret i32 %allocation
grown:
  store i64 %larger, ptr %capacity.at
  br label %place
place:
  %workspace = load ptr, ptr %workspace.at
  %offset.value = load i64, ptr @scratch_bytes
  %offset = call i64 @word(ptr %values, i64 %offset.value)
  %arena = getelementptr i8, ptr %workspace, i64 %offset
  %scratch.to = getelementptr %Call, ptr %call, i64 0, i32 6, i64 0
  %arena.to = getelementptr %Call, ptr %call, i64 0, i32 6, i64 1
  store ptr %workspace, ptr %scratch.to
  store ptr %arena, ptr %arena.to
  ret i32 0
}

; The functions of model.h that make and free a model.

%Feature = type { ptr, i192 }   ; name, the bits of @cpu_features that it needs

@registered = internal global i32 0 ; a pthread_once_t
@name.path = private constant [5 x i8] c"path\00"
@name.weights = private constant [8 x i8] c"weights\00"
@name.memory = private constant [22 x i8] c"the weights in memory\00"

declare i32 @pthread_once(ptr, ptr)
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @atexit(ptr)
declare i64 @fread(ptr, i64, i64, ptr)
declare i32 @ferror(ptr)

define i32 @api.load(ptr %path, i32 %threads, ptr %model.at) nounwind {
entry:
  %creation = call i32 @create(ptr %model.at, i32 %threads, ptr %path, ptr @name.path)
  %created = icmp eq i32 %creation, 0
  br i1 %created, label %open, label %exit
open:
  %contents = call ptr @contents(ptr %model.at)
  %file = call ptr @open_to_read(ptr %path)
  %absent = icmp eq ptr %file, null
  br i1 %absent, label %unopened, label %read
unopened:
  %open_error = call i32 (ptr, ...) @fail(ptr @problem.unreadable, ptr %path)
  br label %exit
read:
  %room = call i64 @room_for_weights()
  %length = call i64 @fread(ptr %contents, i64 1, i64 %room, ptr %file)
  %error = call i32 @ferror(ptr %file)
  %whole = icmp eq i32 %error, 0
  br i1 %whole, label %check, label %unread
unread:
  %read_error = call i32 (ptr, ...) @fail(ptr @problem.unreadable, ptr %path)
  br label %close
check:
  %verdict = call i32 @check_weights(ptr %contents, i64 %length, ptr %path)
  br label %close
close:
  %reading = phi i32 [ %read_error, %unread ], [ %verdict, %check ]
  call i32 @fclose(ptr %file)
  br label %exit
exit:
  %status = phi i32 [ %creation, %entry ], [ %open_error, %unopened ], [ %reading, %close ]
  call void @discard_on_error(ptr %model.at, i32 %status)
  ret i32 %status
}

define i32 @api.load_from_memory(ptr %weights, i64 %bytes, i32 %threads, ptr %model.at) nounwind {
entry:
  %creation = call i32 @create(ptr %model.at, i32 %threads, ptr %weights, ptr @name.weights)
  %created = icmp eq i32 %creation, 0
  br i1 %created, label %copy, label %exit
copy:
  %contents = call ptr @contents(ptr %model.at)
  %room = call i64 @room_for_weights()
  %length = call i64 @llvm.umin.i64(i64 %bytes, i64 %room)
  call void @llvm.memcpy.p0.p0.i64(ptr %contents, ptr %weights, i64 %length, i1 false)
  %verdict = call i32 @check_weights(ptr %contents, i64 %length, ptr @name.memory)
  br label %exit
exit:
  %status = phi i32 [ %creation, %entry ], [ %verdict, %copy ]
  call void @discard_on_error(ptr %model.at, i32 %status)
  ret i32 %status
}

define i32 @api.threads(ptr %model) nounwind {
entry:
  %none = icmp eq ptr %model, null
  br i1 %none, label %exit, label %read
read:
  %threads.at = getelementptr %Model, ptr %model, i64 0, i32 1
  %threads = load i64, ptr %threads.at
  %count = trunc i64 %threads to i32
  ret i32 %count
exit:
  ret i32 0
}

define void @api.free(ptr %model) nounwind {
entry:
  %none = icmp eq ptr %model, null
  br i1 %none, label %exit, label %open
open:
  %fields = load %Model, ptr %model
  %first = extractvalue %Model %fields, 0
  %weights = extractvalue %Model %fields, 2
  call void @free(ptr %weights)
  call void @free(ptr %model)
  call void @fusec_stop_workers()
  br label %loop
loop:
  %call = phi ptr [ %first, %open ], [ %next, %body ]
  %at_end = icmp eq ptr %call, null
  br i1 %at_end, label %exit, label %body
body:
  %next = load ptr, ptr %call
  %workspace.at = getelementptr %Call, ptr %call, i64 0, i32 2
  %workspace = load ptr, ptr %workspace.at
  call void @free(ptr %workspace)
  call void @free(ptr %call)
  br label %loop
exit:
  ret void
}

; Checks the arguments and the CPU, and makes a model with room for the weights from %source.
define internal i32 @create(ptr %model.at, i32 %threads, ptr %source, ptr %source.name) nounwind {
entry:
  %nowhere = icmp eq ptr %model.at, null
  br i1 %nowhere, label %missing, label %check_source
check_source:
  store ptr null, ptr %model.at
  %no_source = icmp eq ptr %source, null
  br i1 %no_source, label %missing, label %check_threads
missing:
  %name = phi ptr [ @name.model, %entry ], [ %source.name, %check_source ]
  %null = call i32 (ptr, ...) @fail(ptr @problem.null, ptr %name)
  ret i32 %null
check_threads:
  %asked = zext i32 %threads to i64
  %most = load i64, ptr @most_threads
  %sensible = icmp ule i64 %asked, %most
  br i1 %sensible, label %check_cpu, label %senseless
senseless:
  %range = call i32 (ptr, ...) @fail(ptr @problem.threads, i32 %threads)
  ret i32 %range
check_cpu:
  %verdict = call i32 @check_cpu()
  %capable = icmp eq i32 %verdict, 0
  br i1 %capable, label %allocate, label %exit
allocate:
  call i32 @pthread_once(ptr @registered, ptr @register_hooks)
  %bytes = ptrtoint ptr getelementptr (%Model, ptr null, i64 1) to i64
  %allocation = call i32 @allocate(ptr %model.at, i64 %bytes)
  %allocated = icmp eq i32 %allocation, 0
  br i1 %allocated, label %choose, label %exit
choose:
  %by_default = icmp eq i64 %asked, 0
  br i1 %by_default, label %count_cores, label %prepare
count_cores:
  %cores = call i64 @usable_cores()
  %default = call i64 @llvm.umin.i64(i64 %cores, i64 %most)
  br label %prepare
prepare:
  %count = phi i64 [ %asked, %choose ], [ %default, %count_cores ]
  %model = load ptr, ptr %model.at
  %fields = insertvalue %Model zeroinitializer, i64 %count, 1
  store %Model %fields, ptr %model
  %weights.at = getelementptr %Model, ptr %model, i64 0, i32 2
  %room = call i64 @room_for_weights()
  %reservation = call i32 @allocate(ptr %weights.at, i64 %room)
  br label %exit
exit:
  %status = phi i32 [ %verdict, %check_cpu ], [ %allocation, %allocate ], [ %reservation, %prepare ]
  ret i32 %status
}

; `dlclose` runs a library's exit hooks before it unmaps the workers' code, and drops its fork hooks.
define internal void @register_hooks() nounwind {
  call i32 @pthread_atfork(ptr null, ptr null, ptr @fusec_forget_workers)
  call i32 @atexit(ptr @fusec_stop_workers)
  ret void
}

define internal void @discard_on_error(ptr %model.at, i32 %status) nounwind {
entry:
  %failed = icmp ne i32 %status, 0
  %given = icmp ne ptr %model.at, null
  %unwanted = and i1 %failed, %given
  br i1 %unwanted, label %discard, label %exit
discard:
  %model = load ptr, ptr %model.at
  call void @api.free(ptr %model)
  store ptr null, ptr %model.at
  br label %exit
exit:
  ret void
}

define internal ptr @contents(ptr %model.at) nounwind {
  %model = load ptr, ptr %model.at
  %contents.at = getelementptr %Model, ptr %model, i64 0, i32 2
  %contents = load ptr, ptr %contents.at
  ret ptr %contents
}

define internal i32 @check_cpu() nounwind {
entry:
  %present = call i192 @cpu_features()
  %count = load i64, ptr @features.count
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %i.next, %check ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %check, label %exit
check:
  %feature.at = getelementptr %Feature, ptr @features, i64 %i
  %feature = load %Feature, ptr %feature.at
  %needed = extractvalue %Feature %feature, 1
  %found = and i192 %present, %needed
  %has_it = icmp eq i192 %found, %needed
  %i.next = add i64 %i, 1
  br i1 %has_it, label %loop, label %lacking
lacking:
  %name = extractvalue %Feature %feature, 0
  %status = call i32 (ptr, ...) @fail(ptr @problem.cpu, ptr %name)
  ret i32 %status
exit:
  ret i32 0
}

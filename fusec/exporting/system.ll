; What a library asks of Linux and its C library: messages, memory, and the number of cores.

%Problem = type { i32, [0 x i8] } ; status, format

@message = internal thread_local global [2048 x i8] zeroinitializer

@mode.read = private constant [4 x i8] c"rbe\00"
@path.groups = private constant [18 x i8] c"/proc/self/cgroup\00"
@format.limit = private constant [25 x i8] c"/sys/fs/cgroup%s/cpu.max\00"
@format.quota = private constant [38 x i8] c"/sys/fs/cgroup/cpu%s/cpu.cfs_quota_us\00"
@format.period = private constant [39 x i8] c"/sys/fs/cgroup/cpu%s/cpu.cfs_period_us\00"
@line.version_2 = private constant [13 x i8] c"0::%4095[^\0A]\00"
@line.cpu = private constant [18 x i8] c"%*d:cpu:%4095[^\0A]\00"
@line.cpu_first = private constant [26 x i8] c"%*d:cpu,cpuacct:%4095[^\0A]\00"
@line.cpu_last = private constant [26 x i8] c"%*d:cpuacct,cpu:%4095[^\0A]\00"
@format.pair = private constant [10 x i8] c"%lld %lld\00"

declare i32 @snprintf(ptr, i64, ptr, ...)
declare i32 @vsnprintf(ptr, i64, ptr, ptr)
declare i32 @sscanf(ptr, ptr, ...)
declare i32 @fscanf(ptr, ptr, ...)
declare ptr @fopen(ptr, ptr)
declare ptr @fgets(ptr, i32, ptr)
declare i32 @fclose(ptr)
declare ptr @strrchr(ptr, i32)
declare i32 @posix_memalign(ptr, i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare void @free(ptr)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @__sched_cpucount(i64, ptr) ; CPU_COUNT_S
declare i64 @sysconf(i32)

; ---- Messages ----

define ptr @api.last_error() nounwind {
  %message = call ptr @llvm.threadlocal.address.p0(ptr @message)
  ret ptr %message
}

; Writes the thread's message, and returns the problem's status.
define internal i32 @fail(ptr %problem, ...) nounwind {
  %arguments = alloca [4 x i64] ; a va_list, which both architectures pass by address
  call void @llvm.va_start.p0(ptr %arguments)
  %message = call ptr @llvm.threadlocal.address.p0(ptr @message)
  %format = getelementptr %Problem, ptr %problem, i64 0, i32 1
  call i32 @vsnprintf(ptr %message, i64 2048, ptr %format, ptr %arguments)
  call void @llvm.va_end.p0(ptr %arguments)
  %status = load i32, ptr %problem
  ret i32 %status
}

; ---- Memory ----

; Stores a block for `free`, or null. It is aligned for kernels, and in huge pages if it fills one.
define internal i32 @allocate(ptr %block.at, i64 %bytes) nounwind {
entry:
  %huge = icmp uge i64 %bytes, 2097152
  %alignment = select i1 %huge, i64 2097152, i64 64
  %error = call i32 @posix_memalign(ptr %block.at, i64 %alignment, i64 %bytes)
  %allocated = icmp eq i32 %error, 0
  br i1 %allocated, label %consider, label %failed
failed:
  store ptr null, ptr %block.at
  %status = call i32 (ptr, ...) @fail(ptr @problem.memory, i64 %bytes)
  ret i32 %status
consider:
  br i1 %huge, label %advise, label %exit
advise:
  %block = load ptr, ptr %block.at
  call i32 @madvise(ptr %block, i64 %bytes, i32 14) ; MADV_HUGEPAGE, which a system may decline
  br label %exit
exit:
  ret i32 0
}

; ---- Cores ----

; As many as the affinity mask and the control groups allow, as in runtime/host.py.
define internal i64 @usable_cores() nounwind {
  %allowed = call i64 @cores_by_affinity()
  %first = call i64 @within_groups(i64 %allowed, ptr @line.version_2, ptr @limit_of_version_2)
  %second = call i64 @within_groups(i64 %first, ptr @line.cpu, ptr @limit_of_version_1)
  %third = call i64 @within_groups(i64 %second, ptr @line.cpu_first, ptr @limit_of_version_1)
  %cores = call i64 @within_groups(i64 %third, ptr @line.cpu_last, ptr @limit_of_version_1)
  ret i64 %cores
}

define internal i64 @cores_by_affinity() nounwind {
entry:
  %mask = alloca [128 x i64]
  %error = call i32 @sched_getaffinity(i32 0, i64 1024, ptr %mask)
  %known = icmp eq i32 %error, 0
  br i1 %known, label %count, label %all
count:
  %count.narrow = call i32 @__sched_cpucount(i64 1024, ptr %mask)
  %allowed = zext i32 %count.narrow to i64
  ret i64 %allowed
all:
  %online = call i64 @sysconf(i32 84) ; _SC_NPROCESSORS_ONLN
  %some = call i64 @llvm.smax.i64(i64 %online, i64 1)
  ret i64 %some
}

; Applies the limits of the control group that a line of that format names, and of those around it.
define internal i64 @within_groups(i64 %most, ptr %format, ptr %limit_of) nounwind {
entry:
  %line = alloca [4096 x i8]
  %group = alloca [4096 x i8]
  %file = call ptr @open_to_read(ptr @path.groups)
  %absent = icmp eq ptr %file, null
  br i1 %absent, label %exit, label %read
read:
  %text = call ptr @fgets(ptr %line, i32 4096, ptr %file)
  %at_end = icmp eq ptr %text, null
  br i1 %at_end, label %close, label %match
match:
  %matches = call i32 (ptr, ptr, ...) @sscanf(ptr %line, ptr %format, ptr %group)
  %found = icmp eq i32 %matches, 1
  br i1 %found, label %close, label %read
close:
  call i32 @fclose(ptr %file)
  br i1 %at_end, label %exit, label %apply
apply:
  %cores = phi i64 [ %most, %close ], [ %fewer, %ascend ]
  %limit = call { i64, i64 } %limit_of(ptr %group)
  %fewer = call i64 @within(i64 %cores, { i64, i64 } %limit)
  %slash = call ptr @strrchr(ptr %group, i32 47)
  %at_root = icmp eq ptr %slash, null
  br i1 %at_root, label %exit, label %ascend
ascend:
  store i8 0, ptr %slash
  br label %apply
exit:
  %result = phi i64 [ %most, %entry ], [ %most, %close ], [ %fewer, %apply ]
  ret i64 %result
}

define internal { i64, i64 } @limit_of_version_1(ptr %group) nounwind {
  %quota.pair = call { i64, i64 } @read_pair(ptr @format.quota, ptr %group)
  %period.pair = call { i64, i64 } @read_pair(ptr @format.period, ptr %group)
  %period = extractvalue { i64, i64 } %period.pair, 0
  %limit = insertvalue { i64, i64 } %quota.pair, i64 %period, 1
  ret { i64, i64 } %limit
}

define internal { i64, i64 } @limit_of_version_2(ptr %group) nounwind {
  %limit = call { i64, i64 } @read_pair(ptr @format.limit, ptr %group)
  ret { i64, i64 } %limit
}

; Applies a quota and its period. No limit reads "-1" in version 1, and "max" in version 2.
define internal i64 @within(i64 %cores, { i64, i64 } %limit) nounwind {
entry:
  %quota = extractvalue { i64, i64 } %limit, 0
  %period = extractvalue { i64, i64 } %limit, 1
  %smaller = call i64 @llvm.smin.i64(i64 %quota, i64 %period)
  %limited = icmp sgt i64 %smaller, 0
  br i1 %limited, label %apply, label %exit
apply:
  %short = sub i64 %quota, 1
  %whole = udiv i64 %short, %period
  %rounded_up = add i64 %whole, 1
  %fewer = call i64 @llvm.umin.i64(i64 %cores, i64 %rounded_up)
  ret i64 %fewer
exit:
  ret i64 %cores
}

; The two numbers that a group's file starts with, and 0 for each that is not there.
define internal { i64, i64 } @read_pair(ptr %format, ptr %group) nounwind {
entry:
  %path = alloca [4096 x i8]
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %path, i64 4096, ptr %format, ptr %group)
  %first = alloca { i64, i64 }
  store { i64, i64 } zeroinitializer, ptr %first
  %file = call ptr @open_to_read(ptr %path)
  %absent = icmp eq ptr %file, null
  br i1 %absent, label %exit, label %read
read:
  %second = getelementptr i64, ptr %first, i64 1
  call i32 (ptr, ptr, ...) @fscanf(ptr %file, ptr @format.pair, ptr %first, ptr %second)
  call i32 @fclose(ptr %file)
  br label %exit
exit:
  %pair = load { i64, i64 }, ptr %first
  ret { i64, i64 } %pair
}

define internal ptr @open_to_read(ptr %path) nounwind {
  %file = call ptr @fopen(ptr %path, ptr @mode.read)
  ret ptr %file
}

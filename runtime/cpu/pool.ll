; Runs a table of launches on the calling thread and a persistent pool of workers.
;
; A launch is cut into chunks of tasks, and each thread gets a contiguous range of the chunks. It
; takes its own from the front, then steals the others' from the back. The launch is over when no
; chunk is unfinished, so nobody waits for a worker that is asleep or has lost its core.
;
; A range is one atomic word: the next chunk in bits 0 to 15, the end in bits 16 to 31, and above
; them the width of the launch, which is how many threads may take part. A thread reads @job only
; while it holds an unfinished chunk. So a worker that is late either claims nothing, or claims a
; chunk of the current launch, and that is as good as any.
;
; table.py builds the table. pool.py appends what depends on the host: @relax and @monotonic_clock.

%Table = type { i64, i64, i64, i64, [0 x i64] } ; threads, scratch stride, launches, dim count, dims
%Launch = type { ptr, i64, i64, [0 x %Buffer] } ; kernel, tasks, buffer count, buffers
%Buffer = type { i64, i64 }                     ; position among the bases, byte offset

; kernel, buffers, dims, status, scratch, scratch stride, tasks, tasks per chunk
%Job = type { ptr, ptr, ptr, ptr, ptr, i64, i64, i64 }

; range, asleep, pthread_mutex_t, pthread_cond_t, pthread_t: each alone in its cache lines
%Line = type [16 x i64]
%Thread = type { %Line, %Line, %Line, %Line, %Line }

@threads = internal global [1024 x %Thread] zeroinitializer, align 128
@job = internal global %Job zeroinitializer, align 128
@unfinished = internal global i64 0, align 128
@in_use = internal global i64 0, align 128
@workers = internal global i64 0

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)

; ---- The caller ----

; Runs the launches that follow the table's dims, up to the first that fails, and returns its
; status. The first base is the workspace, which starts with the threads' scratch.
define i32 @fusec_run(ptr %table, ptr %bases) nounwind {
entry:
  %job = alloca %Job
  %status = alloca i32
  store i32 0, ptr %status
  %header = load { i64, i64, i64, i64 }, ptr %table
  %threads = extractvalue { i64, i64, i64, i64 } %header, 0
  %stride = extractvalue { i64, i64, i64, i64 } %header, 1
  %launches = extractvalue { i64, i64, i64, i64 } %header, 2
  %dim_count = extractvalue { i64, i64, i64, i64 } %header, 3
  %dims = getelementptr %Table, ptr %table, i64 0, i32 4
  %first = getelementptr i64, ptr %dims, i64 %dim_count
  %scratch = load ptr, ptr %bases
  %job.0 = insertvalue %Job zeroinitializer, ptr %dims, 2
  %job.1 = insertvalue %Job %job.0, ptr %status, 3
  %job.2 = insertvalue %Job %job.1, ptr %scratch, 4
  %job.3 = insertvalue %Job %job.2, i64 %stride, 5
  store %Job %job.3, ptr %job
  br label %loop
loop:
  %launch = phi ptr [ %first, %entry ], [ %following, %body ]
  %i = phi i64 [ 0, %entry ], [ %i.next, %body ]
  %result = load i32, ptr %status
  %healthy = icmp eq i32 %result, 0
  %more = icmp ult i64 %i, %launches
  %continue = and i1 %healthy, %more
  br i1 %continue, label %body, label %exit
body:
  %following = call ptr @run_launch(ptr %launch, ptr %bases, ptr %job, i64 %threads)
  %i.next = add i64 %i, 1
  br label %loop
exit:
  ret i32 %result
}

; Completes the job from one launch, runs it, and returns the launch that follows.
define internal ptr @run_launch(ptr %launch, ptr %bases, ptr %job, i64 %threads) nounwind {
entry:
  %header = load { ptr, i64, i64 }, ptr %launch
  %kernel = extractvalue { ptr, i64, i64 } %header, 0
  %tasks = extractvalue { ptr, i64, i64 } %header, 1
  %count = extractvalue { ptr, i64, i64 } %header, 2
  %buffers = alloca ptr, i64 %count
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %i.next, %resolve ]
  %buffer.at = getelementptr %Launch, ptr %launch, i64 0, i32 3, i64 %i
  %more = icmp ult i64 %i, %count
  br i1 %more, label %resolve, label %divide
resolve:
  %buffer = load %Buffer, ptr %buffer.at
  %position = extractvalue %Buffer %buffer, 0
  %offset = extractvalue %Buffer %buffer, 1
  %base.at = getelementptr ptr, ptr %bases, i64 %position
  %base = load ptr, ptr %base.at
  %address = getelementptr i8, ptr %base, i64 %offset
  %address.at = getelementptr ptr, ptr %buffers, i64 %i
  store ptr %address, ptr %address.at
  %i.next = add i64 %i, 1
  br label %loop
divide:
  ; At most 4096 chunks, so that a range fits its word.
  %excess = udiv i64 %tasks, 4096
  %grain = add i64 %excess, 1
  %rounded = add i64 %tasks, %excess
  %chunks = udiv i64 %rounded, %grain
  %width = call i64 @llvm.umin.i64(i64 %chunks, i64 %threads)
  %job.0 = load %Job, ptr %job
  %job.1 = insertvalue %Job %job.0, ptr %kernel, 0
  %job.2 = insertvalue %Job %job.1, ptr %buffers, 1
  %job.3 = insertvalue %Job %job.2, i64 %tasks, 6
  %job.4 = insertvalue %Job %job.3, i64 %grain, 7
  %parallel = icmp ugt i64 %width, 1
  br i1 %parallel, label %borrow, label %alone
borrow:
  ; While another caller has the pool, its cores are busy: working alone beats waiting.
  %was_in_use = atomicrmw xchg ptr @in_use, i64 1 acquire
  %borrowed = icmp eq i64 %was_in_use, 0
  br i1 %borrowed, label %together, label %alone
together:
  store %Job %job.4, ptr @job
  call void @start_workers(i64 %width)
  call void @hand_out(i64 %chunks, i64 %width)
  call void @take_part(i64 0, i64 %width)
  call void @await_chunks()
  store atomic i64 0, ptr @in_use release, align 8
  ret ptr %buffer.at
alone:
  store %Job %job.4, ptr %job
  call i64 @run_chunks(ptr %job, i64 0, i64 0, i64 %chunks, i64 -1)
  ret ptr %buffer.at
}

; A thread that the system refuses needs no handling: its ranges get stolen.
define internal void @start_workers(i64 %width) nounwind {
entry:
  br label %loop
loop:
  %started = load i64, ptr @workers
  %thread = add i64 %started, 1
  %more = icmp ult i64 %thread, %width
  br i1 %more, label %start, label %exit
start:
  %mutex = getelementptr %Thread, ptr @threads, i64 %thread, i32 2
  %condition = getelementptr %Thread, ptr @threads, i64 %thread, i32 3
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  %argument = inttoptr i64 %thread to ptr
  %handle = getelementptr %Thread, ptr @threads, i64 %thread, i32 4
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @work, ptr %argument)
  store i64 %thread, ptr @workers
  %created = icmp eq i32 %error, 0
  br i1 %created, label %loop, label %refused
refused:
  store ptr null, ptr %handle
  br label %loop
exit:
  ret void
}

; Gives each thread its range, and wakes those that sleep.
define internal void @hand_out(i64 %chunks, i64 %width) nounwind {
entry:
  store atomic i64 %chunks, ptr @unfinished monotonic, align 8
  %width.bits = shl i64 %width, 32
  br label %give
give:
  %thread = phi i64 [ 0, %entry ], [ %thread.next, %give ]
  %begin = phi i64 [ 0, %entry ], [ %end, %give ]
  %thread.next = add i64 %thread, 1
  %scaled = mul i64 %chunks, %thread.next
  %end = udiv i64 %scaled, %width
  %end.bits = shl i64 %end, 16
  %bounds = or i64 %end.bits, %begin
  %range = or i64 %width.bits, %bounds
  %range.at = getelementptr %Thread, ptr @threads, i64 %thread, i32 0
  store atomic i64 %range, ptr %range.at release, align 8
  %more = icmp ult i64 %thread.next, %width
  br i1 %more, label %give, label %given
given:
  ; Pairs with the fence in @sleep: the worker sees its range, or we see that it sleeps.
  fence seq_cst
  br label %check
check:
  %worker = phi i64 [ 1, %given ], [ %worker.next, %checked ]
  %asleep.at = getelementptr %Thread, ptr @threads, i64 %worker, i32 1
  %asleep = load atomic i64, ptr %asleep.at monotonic, align 8
  %sleeps = icmp ne i64 %asleep, 0
  br i1 %sleeps, label %wake, label %checked
wake:
  %mutex = getelementptr %Thread, ptr @threads, i64 %worker, i32 2
  %condition = getelementptr %Thread, ptr @threads, i64 %worker, i32 3
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 0, ptr %asleep.at monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  br label %checked
checked:
  %worker.next = add i64 %worker, 1
  %others = icmp ult i64 %worker.next, %width
  br i1 %others, label %check, label %exit
exit:
  ret void
}

; Yields now and then, in case the thread with the last chunk is waiting for this core.
define internal void @await_chunks() nounwind {
entry:
  br label %loop
loop:
  %spins = phi i64 [ 0, %entry ], [ %spins.next, %spin ], [ 0, %yield ]
  %unfinished = load atomic i64, ptr @unfinished acquire, align 8
  %finished = icmp eq i64 %unfinished, 0
  br i1 %finished, label %exit, label %spin
spin:
  call void @relax()
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins.next, 4096
  br i1 %patient, label %loop, label %yield
yield:
  call i32 @sched_yield()
  br label %loop
exit:
  ret void
}

; The child of a fork has no workers, and may have been copied in the middle of a launch.
define void @fusec_forget_workers() nounwind {
entry:
  %workers = load i64, ptr @workers
  %next = add i64 %workers, 1
  %bytes = mul i64 %next, ptrtoint (ptr getelementptr (%Thread, ptr null, i64 1) to i64)
  call void @llvm.memset.p0.i64(ptr @threads, i8 0, i64 %bytes, i1 false)
  store i64 0, ptr @workers
  store atomic i64 0, ptr @in_use release, align 8
  ret void
}

; Ends the workers, unless a launch is using them. The next launch starts new ones.
define void @fusec_stop_workers() nounwind {
entry:
  %was_in_use = atomicrmw xchg ptr @in_use, i64 1 acquire
  %borrowed = icmp eq i64 %was_in_use, 0
  br i1 %borrowed, label %loop, label %exit
loop:
  %stopped = phi i64 [ 0, %entry ], [ %thread, %find ], [ %thread, %stop ]
  %thread = add i64 %stopped, 1
  %workers = load i64, ptr @workers
  %more = icmp ult i64 %stopped, %workers
  br i1 %more, label %find, label %forget
find:
  %handle.at = getelementptr %Thread, ptr @threads, i64 %thread, i32 4
  %handle = load ptr, ptr %handle.at
  %refused = icmp eq ptr %handle, null
  br i1 %refused, label %loop, label %stop
stop:
  ; One chunk, in a launch of width 0: nobody can claim it, and its owner takes it as dismissal.
  %range.at = getelementptr %Thread, ptr @threads, i64 %thread, i32 0
  %mutex = getelementptr %Thread, ptr @threads, i64 %thread, i32 2
  %condition = getelementptr %Thread, ptr @threads, i64 %thread, i32 3
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 65536, ptr %range.at monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  call i32 @pthread_join(ptr %handle, ptr null)
  br label %loop
forget:
  call void @fusec_forget_workers()
  br label %exit
exit:
  ret void
}

; ---- Every thread ----

; Drains the thread's own range, and then the others, starting with its neighbour's.
define internal void @take_part(i64 %thread, i64 %width) nounwind {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %i.next, %loop ]
  %ahead = add i64 %thread, %i
  %owner = urem i64 %ahead, %width
  call void @drain(i64 %thread, i64 %owner)
  %i.next = add i64 %i, 1
  %more = icmp ult i64 %i.next, %width
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

define internal void @drain(i64 %thread, i64 %owner) nounwind {
entry:
  %range.at = getelementptr %Thread, ptr @threads, i64 %owner, i32 0
  %own = icmp eq i64 %thread, %owner
  %shrink = select i1 %own, i64 1, i64 -65536
  br label %loop
loop:
  %finished = phi i64 [ 0, %entry ], [ %finished, %claim ], [ %finished.next, %run ]
  %previous = phi i64 [ -1, %entry ], [ %previous, %claim ], [ %last, %run ]
  %range = load atomic i64, ptr %range.at monotonic, align 8
  %width = lshr i64 %range, 32
  %invited = icmp ult i64 %thread, %width
  %has_chunks = call i1 @has_chunks(i64 %range)
  %available = and i1 %invited, %has_chunks
  br i1 %available, label %claim, label %drained
claim:
  %rest = add i64 %range, %shrink
  %exchange = cmpxchg ptr %range.at, i64 %range, i64 %rest acquire monotonic
  %claimed = extractvalue { i64, i1 } %exchange, 1
  br i1 %claimed, label %run, label %loop
run:
  %back = lshr i64 %rest, 16
  %side = select i1 %own, i64 %range, i64 %back
  %chunk = and i64 %side, 65535
  %chunk.next = add i64 %chunk, 1
  %last = call i64 @run_chunks(ptr @job, i64 %thread, i64 %chunk, i64 %chunk.next, i64 %previous)
  %finished.next = add i64 %finished, 1
  br label %loop
drained:
  %any = icmp ne i64 %finished, 0
  br i1 %any, label %report, label %exit
report:
  atomicrmw sub ptr @unfinished, i64 %finished release
  br label %exit
exit:
  ret void
}

define internal i1 @has_chunks(i64 %range) nounwind {
  %shifted = lshr i64 %range, 16
  %next = trunc i64 %range to i16
  %end = trunc i64 %shifted to i16
  %has_chunks = icmp ult i16 %next, %end
  ret i1 %has_chunks
}

; Takes and returns the task of this launch that the thread ran last.
define internal i64 @run_chunks(ptr %job.at, i64 %thread, i64 %from, i64 %to, i64 %before) nounwind {
entry:
  %job = load %Job, ptr %job.at
  %kernel = extractvalue %Job %job, 0
  %buffers = extractvalue %Job %job, 1
  %dims = extractvalue %Job %job, 2
  %status = extractvalue %Job %job, 3
  %all_scratch = extractvalue %Job %job, 4
  %stride = extractvalue %Job %job, 5
  %tasks = extractvalue %Job %job, 6
  %grain = extractvalue %Job %job, 7
  %offset = mul i64 %thread, %stride
  %scratch = getelementptr i8, ptr %all_scratch, i64 %offset
  %begin = mul i64 %from, %grain
  %limit = mul i64 %to, %grain
  %end = call i64 @llvm.umin.i64(i64 %limit, i64 %tasks)
  br label %loop
loop:
  %task = phi i64 [ %begin, %entry ], [ %task.next, %body ]
  %previous = phi i64 [ %before, %entry ], [ %task, %body ]
  %more = icmp ult i64 %task, %end
  br i1 %more, label %body, label %exit
body:
  call void %kernel(ptr %buffers, ptr %dims, i64 %task, ptr %scratch, ptr %status, i64 %previous)
  %task.next = add i64 %task, 1
  br label %loop
exit:
  ret i64 %previous
}

; ---- The workers ----

; Watches the thread's own range. It offers its core to others every few microseconds, and sleeps
; after 2 ms without work: long enough to sit out a launch that has only one task.
define internal ptr @work(ptr %argument) nounwind {
entry:
  %thread = ptrtoint ptr %argument to i64
  %range.at = getelementptr %Thread, ptr @threads, i64 %thread, i32 0
  br label %idle
idle:
  %idle_since = call i64 @nanoseconds()
  br label %watch
watch:
  %spins = phi i64 [ 0, %idle ], [ %spins.next, %spin ], [ 0, %yield ]
  %range = load atomic i64, ptr %range.at monotonic, align 8
  %has_chunks = call i1 @has_chunks(i64 %range)
  br i1 %has_chunks, label %busy, label %spin
busy:
  %width = lshr i64 %range, 32
  %dismissed = icmp eq i64 %width, 0
  br i1 %dismissed, label %exit, label %help
help:
  call void @take_part(i64 %thread, i64 %width)
  br label %idle
spin:
  call void @relax()
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins.next, 1024
  br i1 %patient, label %watch, label %yield
yield:
  call i32 @sched_yield()
  %now = call i64 @nanoseconds()
  %waited = sub i64 %now, %idle_since
  %hopeful = icmp ult i64 %waited, 2000000
  br i1 %hopeful, label %watch, label %rest
rest:
  call void @sleep(i64 %thread)
  br label %idle
exit:
  ret ptr null
}

define internal void @sleep(i64 %thread) nounwind {
entry:
  %range.at = getelementptr %Thread, ptr @threads, i64 %thread, i32 0
  %asleep = getelementptr %Thread, ptr @threads, i64 %thread, i32 1
  %mutex = getelementptr %Thread, ptr @threads, i64 %thread, i32 2
  %condition = getelementptr %Thread, ptr @threads, i64 %thread, i32 3
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 1, ptr %asleep monotonic, align 8
  fence seq_cst
  %range = load atomic i64, ptr %range.at monotonic, align 8
  %has_chunks = call i1 @has_chunks(i64 %range)
  br i1 %has_chunks, label %awake, label %wait
wait:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %awake
awake:
  store atomic i64 0, ptr %asleep monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

define internal i64 @nanoseconds() nounwind {
  %time.at = alloca { i64, i64 }
  %clock = load i32, ptr @monotonic_clock
  call i32 @clock_gettime(i32 %clock, ptr %time.at)
  %time = load { i64, i64 }, ptr %time.at
  %seconds = extractvalue { i64, i64 } %time, 0
  %fraction = extractvalue { i64, i64 } %time, 1
  %whole = mul i64 %seconds, 1000000000
  %nanoseconds = add i64 %whole, %fraction
  ret i64 %nanoseconds
}

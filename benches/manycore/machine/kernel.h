// The clock, the futex and threads, in place of the C library's.

static long real_syscall(long n, long a, long b, long c, long d, long e, long f) {
    register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = f;
    asm volatile("syscall" : "+a"(n) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return n;
}

static const long EPOCH_SECONDS = 1000;
static Time to_time(const struct timespec *t, int is_absolute) {
    long seconds = t->tv_sec - (is_absolute ? EPOCH_SECONDS : 0);
    return seconds > 1000000 ? NEVER : (seconds * 1000000000ull + t->tv_nsec) * NS + (is_absolute ? 0 : clocks[me]);
}

int clock_gettime(clockid_t id, struct timespec *t) {
    uint64_t ns = (clocks[me] += CLOCK_READ) / NS;
    *t = (struct timespec){EPOCH_SECONDS + ns / 1000000000, ns % 1000000000};
    return let_others_catch_up(SLACK), 0;
}

int sched_yield(void) { return clocks[me] += about(SYSCALL), let_others_catch_up(0), 0; }

int clock_nanosleep(clockid_t id, int flags, const struct timespec *t, struct timespec *left) {
    return clocks[me] = later(clocks[me], to_time(t, flags & TIMER_ABSTIME)), run_earliest(), 0;
}
int nanosleep(const struct timespec *t, struct timespec *left) { return clock_nanosleep(CLOCK_MONOTONIC, 0, t, left); }

static int futex_wait(const uint32_t *word, uint32_t expected, Time deadline) {
    sched_yield();
    if (*word != expected) return EAGAIN;
    threads[me].futex = word, threads[me].slept_at = clocks[me];
    clocks[me] = deadline == NEVER ? NEVER : later(deadline, clocks[me]) + wake_latency;
    run_earliest();
    return threads[me].futex ? threads[me].futex = NULL, ETIMEDOUT : 0;
}

static int futex_wake(const uint32_t *word, int most) {
    int woken = 0;
    for (sched_yield(); woken < most; woken++) {
        int oldest = -1;
        for (int t = 0; t < thread_count; t++)
            if (threads[t].futex == word && (oldest < 0 || threads[t].slept_at < threads[oldest].slept_at)) oldest = t;
        if (oldest < 0) break;
        threads[oldest].futex = NULL;
        // A core that has only just gone idle is quicker to wake.
        Time asleep_for = clocks[me] - threads[oldest].slept_at, latency = wake_latency / 4 + asleep_for;
        clocks[me] += about(WAKE_CALL);
        make_runnable(oldest, clocks[me] + about(latency < wake_latency ? latency : wake_latency));
    }
    return woken;
}

long syscall(long n, long a, long b, long c, long d, long e, long f) {
    int operation = b & FUTEX_CMD_MASK;
    long result;
    if (n != SYS_futex) result = real_syscall(n, a, b, c, d, e, f);
    else if (operation == FUTEX_WAKE) result = futex_wake((void *)a, c);
    else result = -futex_wait((void *)a, c, d ? to_time((void *)d, operation == FUTEX_WAIT_BITSET) : NEVER);
    return result < 0 ? errno = -result, -1 : result;
}

// A real thread that only lends its thread-local storage to a coroutine.
_Noreturn static void *lend_tls(void *thread) {
    ((Thread *)thread)->tls = _readfsbase_u64();
    for (;;) real_syscall(SYS_pause, 0, 0, 0, 0, 0, 0);
}

static void thread_main(void) {
    threads[me].start(threads[me].argument);
    ((void (*)(void))dlvsym(RTLD_NEXT, "__call_tls_dtors", "GLIBC_PRIVATE"))();
    threads[me].has_ended = 1;
    futex_wake(&threads[me].has_ended, MAX_THREADS);
    clocks[me] = NEVER;
    run_earliest();
}

int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
    if (thread_count == MAX_THREADS) fail("too many threads");
    Thread *thread = &threads[thread_count];
    void **stack = mmap(NULL, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) + STACK;
    stack[-2] = thread_main;
    *thread = (Thread){.stack_pointer = stack - 8, .start = start, .argument = argument};
    ((__typeof__(pthread_create) *)dlsym(RTLD_NEXT, "pthread_create"))(id, NULL, lend_tls, thread);
    while (!thread->tls) real_syscall(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
    clocks[me] += wake_latency;
    make_runnable(thread_count++, clocks[me] + wake_latency);
    return 0;
}

int pthread_detach(pthread_t id) { return 0; }

int pthread_join(pthread_t id, void **result) {
    for (int t = 0; t < thread_count; t++)
        while (threads[t].tls == id && !threads[t].has_ended) futex_wait(&threads[t].has_ended, 0, NEVER);
    return 0;
}

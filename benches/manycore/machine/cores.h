// All threads run as coroutines on one real thread. Each has a clock of its own, and the one whose clock is
// earliest runs next.

enum { MAX_THREADS = 512, STREAMS = 8, STACK = 16 << 20 };

typedef struct {
    void *stack_pointer, *(*start)(void *), *argument;
    volatile uint64_t tls;
    Time stores_done;  // when its store buffer will be empty
    Time slept_at;
    const uint32_t *futex;
    uint32_t has_ended;
    uintptr_t streams[STREAMS];
    unsigned next_stream;
} Thread;

static Thread threads[MAX_THREADS];
static Time clocks[MAX_THREADS], earliest_other = NEVER;
static int me, thread_count = 1;

static void fail(const char *why) { fprintf(stderr, "simulator: %s\n", why); _Exit(3); }

__attribute__((constructor)) static void adopt_main_thread(void) { threads[0].tls = _readfsbase_u64(); }

void switch_stack(void **save, void *load);
asm("switch_stack: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi);"
    "mov %rsi, %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

static void run_earliest(void) {
    int first = me, previous = me;
    earliest_other = NEVER;
    for (int t = 0; t < thread_count; t++) {
        if (t == first) continue;
        if (clocks[t] < clocks[first]) earliest_other = clocks[first], first = t;
        else if (clocks[t] < earliest_other) earliest_other = clocks[t];
    }
    if (clocks[first] == NEVER) fail("deadlock: every thread is blocked");
    if (first == previous) return;
    me = first;
    _writefsbase_u64(threads[first].tls);
    switch_stack(&threads[previous].stack_pointer, threads[first].stack_pointer);
}

static inline void let_others_catch_up(Time slack) {
    if (clocks[me] > earliest_other && clocks[me] - earliest_other > slack) run_earliest();
}

static void make_runnable(int t, Time at) {
    clocks[t] = at;
    if (at < earliest_other) earliest_other = at;
}

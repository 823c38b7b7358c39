// Who holds each cache line, and how long an access waits for it.

enum { LINES = 1 << 22, SITES = 1 << 16 };

typedef struct {
    uintptr_t address;
    uint64_t holders[MAX_THREADS / 64];
    Time busy_until;
    uint8_t is_exclusive, last_request_writes;
} Line;

static Line lines[LINES];
static size_t lines_used;

static Line *line_of(uintptr_t address) {
    for (size_t i = (address ^ address >> 22) % LINES;; i = (i + 7919) % LINES) {
        if (lines[i].address == address) return &lines[i];
        if (lines[i].address) continue;
        if (++lines_used > LINES / 2) fail("the load touches too much memory");
        lines[i].address = address;
        return &lines[i];
    }
}

static void take(Line *line, int writes) {
    if (writes) memset(line->holders, 0, sizeof line->holders);
    line->holders[me / 64] |= 1ull << me % 64;
    line->is_exclusive = writes;
}

// Whether this miss follows one on the line before, so that a prefetcher would have hidden it.
static int continues_stream(uintptr_t address) {
    Thread *thread = &threads[me];
    for (int s = 0; s < STREAMS; s++)
        if (thread->streams[s] + 1 == address) return thread->streams[s] = address, 1;
    thread->streams[thread->next_stream++ % STREAMS] = address;
    return 0;
}

// Time spent waiting for cache lines, by the address of the code that waited.
static struct { uintptr_t code; Time waited; } sites[SITES];
static uintptr_t current_site;
#define NOTE_SITE (current_site = (uintptr_t)__builtin_return_address(0))

static void charge(uintptr_t code, Time waited) {
    size_t i = code % SITES;
    while (sites[i].code && sites[i].code != code) i = (i + 1) % SITES;
    sites[i].code = code, sites[i].waited += waited;
}

enum Kind { LOAD, STORE, READ_MODIFY_WRITE };

static void touch(const volatile void *pointer, enum Kind kind) {
    uintptr_t address = (uintptr_t)pointer / 64;
    Line *line = line_of(address);
    int writes = kind != LOAD;
    clocks[me] += ACCESS;
    if (line->holders[me / 64] >> me % 64 & 1 && (line->is_exclusive || !writes)) return;
    if (!line->busy_until) return line->busy_until = 1, line->last_request_writes = 1, take(line, 1);

    uintptr_t site = current_site;
    let_others_catch_up(0);
    Time asked = clocks[me];
    Time start = later(clocks[me], line->busy_until), arrives = start + about(transfer);
    if (continues_stream(address) && line->busy_until + 4 * transfer < clocks[me]) arrives = start + PREFETCHED;
    // A line serves one writer at a time. Readers of a clean line overlap.
    line->busy_until = writes || line->last_request_writes ? arrives : start + SHARED_READ;
    line->last_request_writes = writes;
    if (kind == STORE) {
        // The store buffer hides a miss or two.
        if (threads[me].stores_done > clocks[me] + 2 * transfer) clocks[me] = threads[me].stores_done - 2 * transfer;
        threads[me].stores_done = later(threads[me].stores_done, arrives);
    } else {
        clocks[me] = arrives;
    }
    charge(site, clocks[me] - asked);
    if (kind != STORE) let_others_catch_up(0);
    take(line, writes);
    current_site = site;
}

static void touch_range(const void *start, size_t size, enum Kind kind) {
    for (uintptr_t at = (uintptr_t)start & ~63ul; size && at < (uintptr_t)start + size; at += 64) touch((void *)at, kind);
}

static void drain_stores(void) { clocks[me] = later(clocks[me], threads[me].stores_done) + LOCKED; }

static void atomic_access(const volatile void *pointer, enum Kind kind) {
    uintptr_t site = current_site;
    if (kind == READ_MODIFY_WRITE) drain_stores();
    let_others_catch_up(kind == LOAD ? SLACK : 0);
    current_site = site;
    touch(pointer, kind);
}

// What each step costs.

typedef uint64_t Time;  // picoseconds
#define NS 1000ull
#define NEVER UINT64_MAX

static Time transfer = 40 * NS;         // a cache line moves between cores; SIM_TRANSFER_NS
static Time wake_latency = 20000 * NS;  // from a futex wake until the sleeper runs; SIM_WAKE_NS
static const Time ACCESS = 300, CALL = 1 * NS, LOCKED = 5 * NS, PREFETCHED = 6 * NS, SHARED_READ = 3 * NS,
                  PAUSE = 20 * NS, CLOCK_READ = 25 * NS, SYSCALL = 300 * NS, WAKE_CALL = 2000 * NS;
// How far a thread may run ahead of the others while it hits its own cache.
static const Time SLACK = 40 * NS;

static uint64_t jitter = 1;

__attribute__((constructor)) static void read_settings(void) {
    if (getenv("SIM_TRANSFER_NS")) transfer = atol(getenv("SIM_TRANSFER_NS")) * NS;
    if (getenv("SIM_WAKE_NS")) wake_latency = atol(getenv("SIM_WAKE_NS")) * NS;
    if (getenv("SIM_SEED")) jitter = atol(getenv("SIM_SEED")) * 2654435761u + 1;
}

// A cost, give or take a quarter, so that threads do not fall into step.
static Time about(Time cost) {
    jitter ^= jitter << 13, jitter ^= jitter >> 7, jitter ^= jitter << 17;
    return cost * 3 / 4 + jitter % (cost / 2 + 1);
}

static Time later(Time a, Time b) { return a > b ? a : b; }

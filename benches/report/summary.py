"""The results in words, for readers who have not seen the benchmarks page."""

import re
from statistics import geometric_mean

from results import MACHINE, MIMALLOC, SYSTEM
from tables import figure, markdown

# Every entrant that a user could choose in place of millpond. It counts here even in a table whose
# ratio is to something else. The others are millpond itself, or bare limits such as serial code.
RIVALS = {
    "threadpool": "`threadpool`",
    "rayon": "rayon",
    "par_iter": "rayon's `par_iter`",
    "tokio": "tokio",
    "crossbeam": "a crossbeam channel",
    "chili": "chili",
    "paralight": "paralight",
    "forkunion": "forkunion",
    "plain": "a plain mutex pool",
    "careful": "a careful mutex pool",
    "heap": "a mutex round a heap",
    "scheduled": "`scheduled-thread-pool`",
    "futures": "the `futures` pool",
    "async-exec": "`async-executor`",
    "SegQueue": "`SegQueue`",
    "Injector": "`Injector`",
    "flume": "flume",
    "python": "Python's `multiprocessing`",
}

FOUR_POOLS = ("threadpool", "rayon", "tokio", "crossbeam")

# The words, the load, how the names of its chosen cells begin, and the peers.
HEADLINES = [
    ("Tiny jobs", "tiny jobs", "", FOUR_POOLS),
    ("Jobs that capture 128 bytes", "closures of 128 bytes", "", FOUR_POOLS),
    ("Jobs that compute for 10 µs", "job length", "10 µs", FOUR_POOLS),
    ("Median start, on a busy pool", "start latency when busy", "p50", FOUR_POOLS),
    ("Slowest 1% of those starts", "start latency when busy", "p99", FOUR_POOLS),
    ("Tiny jobs through a bounded queue", "bounded", "", ("crossbeam",)),
    ("Tiny jobs that return a result", "submit and join", "", ("tokio",)),
    ("Tiny jobs that borrow, in a scope", "scope", "", ("rayon",)),
    ("Recursive fork-join", "forks", "", ("rayon",)),
    ("Parallel loops", "loops", "", ("rayon",)),
]

# A cell is a loss if its ratio is below this.
LOSS = 0.95

LOADS = {
    "tiny jobs": "Tiny jobs",
    "batches": "Batches of tiny jobs",
    "closures of 64 bytes": "Jobs that capture 64 bytes",
    "closures of 128 bytes": "Jobs that capture 128 bytes",
    "closures of 512 bytes": "Jobs that capture 512 bytes",
    "job length": "Jobs that compute for a given time",
    "jobs that submit": "Jobs that submit jobs",
    "bounded": "Tiny jobs through a bounded queue",
    "submit and join": "Tiny jobs that return a result",
    "scope": "Tiny jobs in a scope",
    "map by default": "`map` of tiny items",
    "map with look_ahead(1024)": "`map` of tiny items with `look_ahead(1024)`",
    "forks": "Recursive fork-join",
    "loops": "Parallel loops",
    "recursive scopes": "Recursion by scopes",
    "CPU of small loops": "CPU time, with a small loop every 4 ms",
    "start latency when busy": "Time until a job starts, on a new and busy pool",
    "start latency when busy and warm": "Time until a job starts, on a warm and busy pool",
    "start latency when cold": "Time until a job starts, on a sleeping pool",
    "CPU at a trickle": "CPU time, with a job every millisecond",
    "workers' CPU": "Workers' CPU time, at a given interval between jobs",
    "100 jobs and join": "100 tiny jobs and then `join`",
    "round trip": "One job and its result",
    "tiny jobs when crowded": "Tiny jobs on a busy machine",
    "tiny jobs when pinned": "Tiny jobs with pinned threads",
    "memory": "Memory for each waiting job",
    "queue alone": "The queue alone",
    "design steps": "Tiny jobs",
    "three priorities": "Tiny jobs at three priorities",
    "urgent job": "Time until an urgent job starts",
    "timers": "Setting timers",
    "timer latency": "Lateness of timers",
    "keyed jobs": "Tiny jobs in order for each key",
    "job set": "Tiny jobs in a `JobSet`",
    "futures": "Futures",
    "processes": "Worker processes, by size of message",
}

# What each loss buys. A load that loses and is not named here is listed as unexplained.
CAUSES = {
    "**One lock-free order.** Every job passes through one first-in, first-out queue that no stopped thread can block, "
    "where rayon keeps a worker's jobs to itself and crossbeam waits for a slow producer.": (
        "jobs that submit",
        "scope",
        "queue alone",
    ),
    "**A job for each item.** Each can be counted, cancelled and joined, and a map holds only a few. Loops and forks do without.": (
        "batches",
        "map by default",
        "recursive scopes",
    ),
    "**Work is always on offer.** A fork checks that, and a loop every 32 items, so that idle workers start at once and "
    "uneven work is shared, with no heartbeat and no endless spin.": ("forks", "loops"),
    "**Workers seldom sleep.** That buys the busy pool's latency. A spin costs most when jobs come just often enough to keep "
    "it going, and two workers that the kernel starts on one core stay there for some milliseconds.": (
        "job length",
        "workers' CPU",
        "CPU at a trickle",
        "start latency when cold",
        "100 jobs and join",
        "tiny jobs when crowded",
    ),
    "**A cache line for each job.** That spares a small closure its box.": ("memory",),
    "**Timers and futures are whole jobs,** with a handle, a priority and a place in the counts. A timer also sits in a "
    "tree, so that a cancel frees it at once, and passes through the clock thread, so that it needs no worker to wait.": ("timers", "timer latency", "futures"),
}

CELLS = {
    "p50": "median",
    "p99": "slowest 1%",
    "hogged": "beside spinning threads",
    "16 B jobs": "16-byte closures",
    "comb": "a lopsided tree",
    "integers": "a tiny body",
    "uneven": "uneven items",
    "1M keys": "a million keys",
    "spawn": "spawning",
    "yield": "yielding",
    "ping-pong": "waking each other",
}


def against_best(race, rivals):
    """Returns millpond's ratio to the best of these rivals, and that rival."""
    best = max(rivals, key=lambda name: race[name].merit)
    return next(iter(race.values())).merit / race[best].merit, best


def headline():
    def mean(run, load, prefix, peers):
        if load not in run:
            return ""
        races = (race for cell, race in run[load].items() if cell.startswith(prefix))
        return f"{geometric_mean(against_best(race, peers)[0] for race in races):.1f}x"

    body = []
    for words, load, prefix, peers in HEADLINES:
        peer = "four pools" if peers == FOUR_POOLS else RIVALS[peers[0]]
        body.append([words, peer, *(mean(run, load, prefix, peers) for run in (SYSTEM, MIMALLOC))])
    return markdown(["Load", "Against", "With glibc", "With mimalloc"], body, text_columns=2) + (
        "\nEach figure is millpond's mean speed-up over the best peer. The four pools are `threadpool`, rayon's `spawn`, tokio's\n"
        "`spawn_blocking` and threads on a crossbeam channel.\n"
        f"The machine: {MACHINE}.\n"
    )


def describe(cell):
    """Spells a cell's name out: `p99 1x8` is the slowest 1% with 8 workers."""
    shape = re.fullmatch(r"(p\d+ )?(\d+)x(\d+)", cell)
    if not shape:
        return CELLS.get(cell, cell).replace("1 workers", "1 worker")
    percentile, producers, workers = shape.groups()
    words = f"{workers} worker{'s' * (workers != '1')}"
    if producers != "1":
        words = f"{producers} submitting threads and {words}"
    return f"{CELLS[percentile.strip()]} with {words}" if percentile else words


def loss(load):
    """An item with every cell that loses under either allocator, or nothing."""
    lost, winners = [], {}
    for cell, race in SYSTEM[load].items():
        rivals = [name for name in race if name in RIVALS]
        ratios = []
        for run, note in ((SYSTEM, ""), (MIMALLOC, " with mimalloc")):
            if rivals and load in run:
                ratio, _ = against_best(run[load][cell], rivals)
                if ratio < LOSS:
                    ratios.append(f"{ratio:.2f}x{note}")
                    for rival in rivals:
                        if against_best(run[load][cell], [rival])[0] < LOSS:
                            winners[RIVALS[rival]] = None
        if ratios:
            lost.append(f"{describe(cell)} ({', '.join(ratios)})")
    return f"   - {LOADS.get(load, load)}, against {' or '.join(winners)}: {'; '.join(lost)}.\n" if lost else ""


def losses():
    explained = {load for loads in CAUSES.values() for load in loads}
    causes = CAUSES | {"**Unexplained.**": [load for load in SYSTEM if load not in explained]}
    items = ((cause, "".join(map(loss, loads))) for cause, loads in causes.items())
    items = [f"{cause}\n{lost}" for cause, lost in items if lost]
    return "".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def wake_up():
    cost = figure(SYSTEM["start latency when cold"]["p50 1x2"]["lock-free"].median)
    return f"On the benchmark machine, a job that has to wake a worker starts **{cost} µs** after its submit.\n"

"""Runs loads on a simulated machine with many cores, and prints simulated microseconds."""

import argparse
import collections
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from loads import LOADS, ROOT, build_simulated, load_name, run

# The most that a load may take on CHECKED_CORES with the default settings.
LIMITS: dict[str, int] = {
    "tiny": 1300,
    "stream": 1300,
    "producers": 2500,
    "bounded": 2500,
    "fan-out": 350,
    "tree": 3000,
    "priorities": 3000,
    "elastic": 3500,
    "round-trips": 2200,
    "handles": 3500,
    "keys": 2600,
    "map": 2900,
    "futures": 850,
    "scope": 1200,
    "fork": 850,
    "loop": 600,
    "short-loops": 1150,
}
CHECKED_CORES = 64

# Textbook queues, which src/rings.rs runs with this many messages.
RINGS = ("cas", "add", "mutex")
RING_MESSAGES = 6720


def times(program: str, load: str, pools: list[str], cores: int) -> dict[str, float]:
    """Simulated time does not depend on the real machine's load, so the pools run side by side."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        results = threads.map(lambda pool: run(program, load, pool, cores).micros, pools)
        return dict(zip(pools, results, strict=True))


def table(program: str, loads: list[str], sizes: list[int], with_peers: bool) -> None:
    print(f"{'load':12}{'cores':>6}{'millpond':>10}{'best peer':>20}{'speed-up':>10}")
    for load in loads:
        peers = LOADS[load] if with_peers else ()
        for cores in sizes:
            micros = times(program, load, ["millpond", *peers], cores)
            row = f"{load:12}{cores:6}{micros['millpond']:10.0f}"
            if peers:
                best = min(peers, key=micros.__getitem__)
                row += f"{best:>12}{micros[best]:8.0f}{micros[best] / micros['millpond']:9.2f}x"
            print(row, flush=True)


def profile(program: str, load: str, cores: int) -> None:
    root = f"{ROOT}/"
    sites = [line.split() for line in run(program, load, "millpond", cores).profile.splitlines()]
    waits: collections.Counter[str] = collections.Counter()
    for nanos, address in sorted(sites, key=lambda site: -int(site[0]))[:40]:
        command = ["addr2line", "--inlines", "--exe", program, address]
        frames = subprocess.check_output(command, text=True).splitlines()
        own = [frame.removeprefix(root) for frame in frames if frame.startswith(f"{root}src/")]
        waits[" < ".join(own[:2]) or Path(frames[-1]).name] += int(nanos)
    for place, waited in waits.most_common(10):
        print(f"{waited / 1e3 / cores:9.0f} µs a core  {place}")


def rings(program: str) -> None:
    print("million messages a second, at 4, 14 and 28 threads")
    for ring in RINGS:
        rates = (RING_MESSAGES / run(program, "ring", ring, n).micros for n in (4, 14, 28))
        print(f"{ring:6}", *(f"{rate:6.1f}" for rate in rates))


def check(program: str) -> bool:
    """Returns whether every load kept to its limit."""
    has_passed = True
    for load, limit in LIMITS.items():
        micros = run(program, load, "millpond", CHECKED_CORES).micros
        verdict = "ok" if micros <= limit else "TOO SLOW"
        print(f"{load:12}{micros:8.0f} of {limit:5}  {verdict}", flush=True)
        has_passed &= micros <= limit
    return has_passed


def core_counts(text: str) -> list[int]:
    counts = [int(count) for count in text.split(",")]
    if not all(1 <= count <= 128 for count in counts):
        raise argparse.ArgumentTypeError("the machine has from 1 to 128 cores")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/manycore/run", description=__doc__)
    parser.add_argument("loads", nargs="*", type=load_name, metavar="LOAD", help=", ".join(LOADS))
    parser.add_argument("--cores", type=core_counts, default=[4, 16, 64], help="default: 4,16,64")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--alone", action="store_true", help="leave the peers out")
    mode.add_argument("--profile", action="store_true", help="show the lines that wait longest")
    mode.add_argument("--rings", action="store_true", help="run the textbook queues")
    mode.add_argument("--check", action="store_true", help="fail if a load is over its limit")
    args = parser.parse_args()
    if args.profile and len(args.loads) != 1:
        parser.error("--profile needs one load")

    program = build_simulated()
    if args.profile:
        profile(program, args.loads[0], args.cores[-1])
    elif args.rings:
        rings(program)
    elif args.check:
        sys.exit(not check(program))
    else:
        table(program, args.loads or list(LOADS), args.cores, not args.alone)


if __name__ == "__main__":
    main()

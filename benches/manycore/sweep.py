"""Runs loads on one core and up to all cores, beside the peers, and plots their throughput."""

import argparse
import csv
import math
import os
from pathlib import Path
from statistics import median

import matplotlib.pyplot as plt
from loads import LOADS, ROOT, build_real, build_simulated, load_name, run

SIMULATED_CORES = 128
SAMPLES = 3

# Each pool's label, and its colour from Okabe and Ito's palette.
STYLES = {
    "millpond": ("millpond", "#0072b2"),
    "mutex": ("mutex pool", "#56b4e9"),
    "threadpool": ("threadpool", "#e69f00"),
    "rayon": ("rayon", "#d55e00"),
    "tokio": ("tokio", "#cc79a7"),
    "channel": ("crossbeam channel", "#009e73"),
    "chili": ("chili", "#777777"),
}

# For each pool, its million jobs a second by the number of cores.
Curves = dict[str, dict[int, float]]


def powers_of_two_and(most: int) -> list[int]:
    return sorted({2**power for power in range(most.bit_length())} | {most})


def measure(program: str, load: str, sizes: list[int], samples: int) -> Curves:
    """The pools take turns in rotating order, so that a noisy moment falls on all alike."""
    pools = ["millpond", "mutex", *LOADS[load]]
    curves: Curves = {pool: {} for pool in pools}
    for cores in sizes:
        rates: dict[str, list[float]] = {pool: [] for pool in pools}
        for sample in range(samples):
            first = sample % len(pools)
            for pool in pools[first:] + pools[:first]:
                jobs, micros, _ = run(program, load, pool, cores)
                rates[pool].append(jobs / micros)
        for pool in pools:
            curves[pool][cores] = median(rates[pool])
        figures = (f"{pool} {curves[pool][cores]:<7.3g}" for pool in pools)
        print(f"{load:12}{cores:4} cores ", *figures, flush=True)
    return curves


def write_csv(results: dict[str, Curves], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["load", "pool", "cores", "million_a_second"])
        for load, curves in results.items():
            for pool, curve in curves.items():
                writer.writerows([load, pool, n, f"{rate:.4g}"] for n, rate in curve.items())


def draw(results: dict[str, Curves], kind: str, path: Path) -> None:
    # A fixed salt and no date keep the file the same for the same data.
    plt.rcParams.update({"svg.hashsalt": "millpond", "svg.fonttype": "none"})
    columns = min(len(results), 4)
    rows = math.ceil(len(results) / columns)
    picture = plt.figure(figsize=(max(8, 3.5 * columns), 0.8 + 2.8 * rows), layout="constrained")
    lines = {}
    for place, (load, curves) in enumerate(results.items(), start=1):
        axes = picture.add_subplot(rows, columns, place)
        for pool, curve in curves.items():
            label, colour = STYLES[pool]
            [lines[label]] = axes.plot(list(curve), list(curve.values()), "o-", color=colour, ms=4)
        sizes = list(curves["millpond"])
        axes.set_xscale("log", base=2)
        axes.set_xticks(sizes, [str(size) for size in sizes])
        axes.set(xlabel=f"{kind} cores", ylabel="million jobs a second", ylim=(0, None))
        axes.set_title(f"{kind.capitalize()}: {load}", loc="left")
        axes.grid(axis="y", color="#e4e4e4")
        axes.spines[["top", "right"]].set_visible(False)
    picture.legend(
        lines.values(), lines, loc="outside upper center", ncols=7, frameon=False, columnspacing=1
    )
    picture.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/manycore/sweep", description=__doc__)
    parser.add_argument("loads", nargs="*", type=load_name, metavar="LOAD", help=", ".join(LOADS))
    parser.add_argument("--simulated", action="store_true", help="sweep the simulated machine")
    parser.add_argument("--plot", type=Path, default=ROOT / "target" / "scaling.svg")
    parser.add_argument("--csv", type=Path, default=ROOT / "target" / "scaling.csv")
    args = parser.parse_args()
    for path in (args.plot, args.csv):
        path.parent.mkdir(parents=True, exist_ok=True)

    if args.simulated:
        kind, program, cores, samples = "simulated", build_simulated(), SIMULATED_CORES, 1
    else:
        kind, program, cores, samples = "real", build_real(), os.cpu_count() or 1, SAMPLES
    print(f"million jobs a second, on {kind} cores")
    sizes = powers_of_two_and(cores)
    results = {load: measure(program, load, sizes, samples) for load in args.loads or LOADS}
    write_csv(results, args.csv)
    draw(results, kind, args.plot)
    print(f"wrote {args.plot} and {args.csv}")


if __name__ == "__main__":
    main()

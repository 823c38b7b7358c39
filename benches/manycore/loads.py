"""Builds the program in src/, and runs its loads."""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

POOLS = ("threadpool", "rayon", "channel", "tokio")

# Each load, with the peers that can run it.
LOADS: dict[str, tuple[str, ...]] = {
    "tiny": POOLS,
    "stream": POOLS,
    "producers": POOLS,
    "bounded": ("channel",),
    "overload": ("channel",),
    "priorities": POOLS,
    "elastic": POOLS,
    "uneven": POOLS,
    "paced": POOLS,
    "fan-out": POOLS,
    "bursts": POOLS,
    "batches": ("threadpool",),
    "round-trips": POOLS,
    "tree": POOLS,
    "handles": ("tokio",),
    "keys": (),
    "map": (),
    "futures": ("tokio",),
    "scope": ("rayon",),
    "fork": ("rayon", "chili"),
    "loop": ("rayon",),
    "short-loops": ("rayon",),
}


class Run(NamedTuple):
    jobs: int
    micros: float
    profile: str


def build_simulated() -> str:
    """Returns the path of the program."""
    return subprocess.check_output([HERE / "build"], text=True).strip()


def build_real() -> str:
    """Returns the path of the program."""
    target = ROOT / "target" / "manycore-real"
    command = ["cargo", "build", "--quiet", "--locked", "--release", f"--target-dir={target}"]
    subprocess.run(command, cwd=HERE, check=True)
    return str(target / "release" / "manycore")


def run(program: str, load: str, pool: str, cores: int) -> Run:
    command = [program, load, pool, str(cores)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{load} failed on {pool} with {cores} cores:\n{done.stderr}")
    jobs, micros = done.stdout.split()
    return Run(int(jobs), float(micros), done.stderr)


def load_name(text: str) -> str:
    if text not in LOADS:
        raise argparse.ArgumentTypeError(f"there is no load called {text}")
    return text

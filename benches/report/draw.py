"""Redraws the plots, and the tables in README.md, paper.md and docs/benchmarks.md, from docs/data."""

import re

import matplotlib.pyplot as plt

import summary
import tables
from results import DOCS, MACHINE, MIMALLOC, SYSTEM, ratio

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#cc79a7", "#009e73", "#777777"]

# A plot may be seen without the text that says whose engines these are.
LEGEND = {"lock-free": "millpond", "mutex": "its mutex engine"}

# Any other block is named after a load, and holds that load's table, or is `means of LOAD; LOAD`.
BLOCKS = {
    "machine": lambda: f"{MACHINE}\n",
    "headline": summary.headline,
    "losses": summary.losses,
    "wake-up": summary.wake_up,
    "freezes": tables.freezes,
    "kv-server": tables.kv_server,
}


def fill_in(page, names=".+?"):
    """Replaces what stands between `<!-- NAME -->` and `<!-- end -->`, if NAME matches `names`."""

    def fill(match):
        name = match[1]
        if name.startswith("means of "):
            block = tables.means(name.removeprefix("means of ").split("; "))
        else:
            block = BLOCKS[name]() if name in BLOCKS else tables.races(name)
        return f"<!-- {name} -->\n{block}<!-- end -->"

    text = page.read_text(encoding="utf-8")
    page.write_text(re.sub(rf"<!-- ({names}) -->\n(?s:.*?)<!-- end -->", fill, text), encoding="utf-8")


def bars(axes, cells, order=list):
    """A group of bars for each cell: medians, with whiskers from the lowest to the highest sample."""
    entrants = list(next(iter(cells.values())))
    width = 0.84 / len(entrants)
    for slot, entrant in enumerate(order(entrants)):
        series = [race[entrant] for race in cells.values()]
        places = [index + (slot + 0.5) * width - 0.42 for index in range(len(cells))]
        spread = [[s.median - s.low for s in series], [s.high - s.median for s in series]]
        colour = COLOURS[entrants.index(entrant)]
        style = {"color": colour, "error_kw": {"elinewidth": 0.6, "ecolor": "#333333"}}
        axes.bar(places, [s.median for s in series], width, yerr=spread, label=entrant, **style)
    axes.set_xticks(range(len(cells)), cells)


def throughput(axes):
    bars(axes, SYSTEM["tiny jobs"])
    axes.set(xlabel="producers x workers", ylabel="million tiny jobs a second")


def steps(axes, run=SYSTEM, allocator="the system allocator"):
    bars(axes, run["design steps"], order=reversed)
    axes.set(xlabel=f"producers x workers, with {allocator}", ylabel="million tiny jobs a second")


def steps_mimalloc(axes):
    steps(axes, MIMALLOC, "mimalloc")


def latency(axes):
    bars(axes, SYSTEM["start latency when busy"])
    axes.set(xlabel="percentile, and producers x workers", ylabel="µs from submit to start", yscale="log")


def job_length(axes):
    cells = SYSTEM["job length"]
    for entrant, colour in zip(next(iter(cells.values())), COLOURS):
        ratios = [ratio(race, entrant) for race in cells.values()]
        axes.plot(list(cells), ratios, marker="o", color=colour, label=entrant)
    axes.set(xlabel="length of a job", ylabel="throughput, as a ratio to the best peer", ylim=(0, None))


def draw_plots():
    # A fixed salt and no date keep the files the same for the same data.
    plt.rcParams.update({"svg.hashsalt": "millpond", "svg.fonttype": "none", "axes.axisbelow": True})
    (DOCS / "plots").mkdir(exist_ok=True)
    for plot in (throughput, steps, steps_mimalloc, latency, job_length):
        picture, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
        plot(axes)
        axes.grid(axis="y", color="#e4e4e4")
        axes.spines[["top", "right"]].set_visible(False)
        marks, names = axes.get_legend_handles_labels()
        names = [LEGEND.get(name, name) for name in names]
        picture.legend(marks, names, loc="outside upper center", ncols=7, frameon=False)
        picture.savefig(DOCS / "plots" / f"{plot.__name__}.svg", metadata={"Date": None})


if __name__ == "__main__":
    fill_in(DOCS / "benchmarks.md")
    fill_in(DOCS.parent / "paper.md")
    fill_in(DOCS.parent / "README.md", "headline")
    draw_plots()

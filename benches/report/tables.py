"""The Markdown tables of measurements."""

from statistics import geometric_mean

from results import MIMALLOC, SYSTEM, ratio, rows

HEADINGS = {"lock-free": "millpond", "lock-free large": "millpond, large closures", "mutex": "mutex engine"}


def figure(value):
    """About three significant digits, and never an exponent."""
    return f"{value:,.{sum(value < bound for bound in (100, 10, 1, 0.1))}f}"


def markdown(headings, body, text_columns=1):
    rule = ["---"] * text_columns + ["---:"] * (len(headings) - text_columns)
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, rule, *body))


def races(load):
    cells = SYSTEM[load]
    first = next(iter(cells.values()))
    runs = {"ratio": cells} | ({"with mimalloc": MIMALLOC[load]} if load in MIMALLOC else {})
    body = []
    for cell, race in cells.items():
        ratios = (f"{ratio(run[cell]):.2f}x" for run in runs.values())
        body.append([cell, *(figure(series.median) for series in race.values()), *ratios])
    # A mean of medians and tails, or of two placements, would say nothing about either.
    if len(cells) > 1 and "latency" not in load and "pinned" not in load:
        means = (geometric_mean(map(ratio, run.values())) for run in runs.values())
        body.append(["mean", *[""] * len(first), *(f"**{mean:.2f}x**" for mean in means)])
    unit = next(iter(first.values())).unit
    return markdown([unit, *(HEADINGS.get(name, name) for name in first), *runs], body)


def means(loads):
    """One row for each load, where the whole table would add little."""

    def row(load):
        ratios = [ratio(race) for race in SYSTEM[load].values()]
        figures = [geometric_mean(ratios), min(ratios)]
        if load in MIMALLOC:
            figures.append(geometric_mean(map(ratio, MIMALLOC[load].values())))
        return [load, *(f"{value:.2f}x" for value in figures), ""][:4]

    return markdown(["load", "mean ratio", "lowest", "mean with mimalloc"], map(row, loads))


def freezes():
    pools = {"millpond": {}}
    for allocator in ("glibc", "mimalloc"):
        for row in rows(f"freeze_{allocator}"):
            scores = pools.setdefault(HEADINGS.get(row["pool"], row["pool"]), {})
            scores[f"{row['victim']} frozen, {allocator}"] = f"{row['stalls']} in {int(row['trials']):,}"
    body = [[pool, *scores.values()] for pool, scores in pools.items()]
    return markdown(["trials that stalled", *next(iter(pools.values()))], body)


def kv_server():
    def line(row):
        refused = int(row["refused"]) / int(row["answered"])
        return [row["load"], row["engine"], f"{int(row['served_a_second']):,}", row["p99_ms"], f"{refused:.0%}"]

    headings = ["load", "engine", "requests served a second", "p99 in ms", "refused"]
    return markdown(headings, map(line, rows("kv_server")), text_columns=2)

"""This acp beside another, such as a release, taking turns: `python -m tests.bench.versions PATH_OF_ITS_ACP`.

Both go through the relay, on `chat/`. It needs Linux.
"""

import argparse
import statistics
from collections import defaultdict
from functools import partial

from tests.bench import peers, scale
from tests.bench.agents import ACP, Acp
from tests.bench.measures import figure, print_table, scratch, spread

ROWS = [row for row in peers.ROWS if row.name != "quickest"]
MODES = {"no sandbox": "full", "default mode": "workspace"}
PARTS = [scale.long_session, scale.large_output, scale.command_line]


def latencies(programs, starts, rounds, samples=peers.SAMPLES_PER_ROUND):
    contenders = {
        f"{name}, {title}": partial(Acp, permissions=mode, program=program)
        for title, mode in MODES.items()
        for name, program in programs.items()
    }
    results = peers.run(contenders, ROWS, starts, rounds, samples)
    rows = [[row.title, *(spread(found[row.measures[0]]) for found in results.values())] for row in ROWS]
    return ["Measure", *results], rows


def _first_figure(cell):
    return float(cell.partition(" /")[0].replace(",", ""))


def at_scale(programs, sizes, runs):
    """The last row of each part's table, as medians of several runs."""
    found = defaultdict(lambda: defaultdict(list))
    for part in PARTS * runs:
        for name, program in programs.items():
            with scratch() as root, Acp(root, program=program) as acp:
                acp.open()
                head, rows = part(acp, sizes)
            for title, cell in zip(head, rows[-1], strict=True):
                found[title][name].append(_first_figure(cell))
    rows = [[title, *map(figure, map(statistics.median, each.values()))] for title, each in found.items()]
    return ["Measure", *programs], rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the other version's `acp`")
    parser.add_argument("--starts", type=int, default=9)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--runs", type=int, default=7, help="of the second table")
    options = parser.parse_args()
    programs = {"Other": options.other, "This": ACP}
    print_table(*latencies(programs, options.starts, options.rounds))
    print_table(*at_scale(programs, scale.Sizes(steps=(1000,)), options.runs))


if __name__ == "__main__":
    main()

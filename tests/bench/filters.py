"""Wirewatch's filter, alarms and training beside their peers, on the same lines. Needs the `bench` extra."""

import argparse
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

from tests.bench.peers import accuracy, anfis, published, speed
from tests.scoring import KnownLine
from wirewatch_sim.line.line import simulate, write_line
from wirewatch_sim.line.scenario import Scenario

LINES = ("sheltered", "open")
PARTS = ("accuracy", "published", "training", "updates", "commands")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, help="a folder with lines/sheltered and lines/open; simulated afresh without it")
    add("--lines", nargs="+", choices=LINES, default=LINES)
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add(
        "--peers", nargs="+", choices=accuracy.PEERS, default=accuracy.PEERS, help="rows of the accuracy part"
    )
    add("--kalmannet-steps", type=int, default=1200, help="batches to train on; more still lower its error")
    add("--anfis-epochs", nargs="+", type=int, default=[1], help="when it trains on every reading")
    return parser.parse_args()


def compare(folders, options):
    lines = {name: KnownLine.read(folder) for name, folder in folders.items()}
    if "accuracy" in options.parts:
        for name, line in lines.items():
            accuracy.compare(name, line, options.peers, options.kalmannet_steps)
    if "published" in options.parts:
        published.compare(lines)
    if "training" in options.parts:
        anfis.compare(lines, options.anfis_epochs)
    if "updates" in options.parts:
        speed.compare_updates(lines[options.lines[-1]])
    if "commands" in options.parts:
        speed.time_commands(folders)


def main():
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        folders = {name: (options.data or Path(scratch)) / "lines" / name for name in options.lines}
        if not options.data:
            for name, folder in folders.items():
                write_line(simulate(Scenario(sheltered=name == "sheltered")), folder)
        compare(folders, options)


if __name__ == "__main__":
    main()

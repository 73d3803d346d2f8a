"""How the default settings do on simulated lines in conditions that their training never saw."""

import argparse
from dataclasses import replace
from datetime import date

from tests.scoring import KnownLine, score_replay
from wirewatch.replay import replay
from wirewatch.training import train
from wirewatch_sim.line.scenario import Scenario

CASES = {
    "same season": Scenario(),
    "another climate": Scenario(climate="highland", start=date(2024, 3, 5)),
    "summer, then a cold snap": Scenario(
        climate="continental", start=date(2024, 7, 15), pause_days=110, watch_weather="cold-snap"
    ),
    "winter, then a heat wave": Scenario(start=date(2024, 1, 10), pause_days=160, watch_weather="heat-wave"),
    "calm, then storms": Scenario(start=date(2024, 10, 1), training_weather="calm", watch_weather="storms"),
}


def row(name, scores, lines):
    faults, breaks = sum(score.faults for score in scores), [f for line in lines for f in line.faults]
    missed_breaks = sum(fault.kind == "break" for score in scores for fault in score.missed)
    breaks = sum(fault.kind == "break" for fault in breaks)
    false_alarms = sum(len(score.false_alarms) for score in scores)
    cells = [
        f"{sum(score.caught for score in scores)} of {faults}",
        f"{breaks - missed_breaks} of {breaks}",
        sum(score.named_right for score in scores),
        sum(score.held for score in scores),
        f"{false_alarms / sum(score.healthy_months for score in scores):.3f} ({false_alarms})",
        f"{max(score.rmse_mm for score in scores):.1f}",
    ]
    print("|", " | ".join(map(str, [name, *cells])), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not used: these lines are always simulated")
    parser.add_argument("--seed", type=int, default=1000, help="the first line's")
    parser.add_argument(
        "--lines", type=int, default=2, help="of each kind, sheltered and open, for each case"
    )
    options = parser.parse_args()
    print("| case | caught in time | breaks | named | held | false per device-month | worst RMSE, mm |")
    print("|---" * 7 + "|")
    every_line, every_score, lone_scores, seed = [], [], [], options.seed
    for name, case in CASES.items():
        lines, scores = [], []
        for sheltered in (True, False) * options.lines:
            line = KnownLine.simulate(replace(case, seed=(seed := seed + 1), sheltered=sheltered))
            models = train(line.healthy, line.sites).models
            scores.append(score_replay(line, replay(line.watch, line.sites, models)))
            apart = {device: replace(site, line=None) for device, site in line.sites.items()}
            lone_scores.append(score_replay(line, replay(line.watch, apart, models)))
            lines.append(replace(line, healthy=None, watch=None, true_mm=None))
        row(name, scores, lines)
        every_line += lines
        every_score += scores
    row("all", every_score, every_line)
    row("all, without neighbours", lone_scores, every_line)


if __name__ == "__main__":
    main()

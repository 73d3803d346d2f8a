"""Several stacks' curves over one period: those of a tension length, or those that an alarm rests on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from wirewatch.alarms import Evidence, line_of
from wirewatch.alarms.neighbours import choose_neighbours
from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.store.records import AlarmRecord, SiteRecord
from wirewatch.settings import FilterSettings
from wirewatch.web.tension_lengths import shares_tension_length
from wirewatch_core import parameters

Others = Literal["temperature", "nearest", "line", "tension_length"]

# How much of the time before an alarm its chart shows, by the evidence or else by the kind.
_LEADS_S = {"break": 3 * HOUR_S, "creep": 14 * DAY_S, "high": 14 * DAY_S, "binding": 7 * DAY_S}
_USUAL_LEAD_S = DAY_S
# A slip shows at both ends of a wire, and ice on the whole line.
_OTHERS_OF_KIND: dict[str, Others] = {"slip": "tension_length", "ice": "line"}
_LEVEL_SHARE = 0.2  # of a curve's first values, whose median is its zero


@dataclass(frozen=True)
class AlarmChart:
    start_s: int
    end_s: int
    onset_s: int | None
    others: Others | None  # None if the alarm rests on the stack's own readings only


@dataclass(frozen=True)
class StackCurves:
    record: SiteRecord
    step_s: int
    columns: dict[str, np.ndarray]


def alarm_chart(alarm: AlarmRecord, now_s: int) -> AlarmChart:
    """A period that starts before the fault did, and what the first comparison was with."""
    first = alarm.evidence[0] if alarm.evidence else Evidence("note", alarm.raised_s)
    evidence = next((each for each in alarm.evidence if each.compared_with), first)
    lead_s = _LEADS_S.get(evidence.what) or _LEADS_S.get(alarm.kind, _USUAL_LEAD_S)
    start_s = min(alarm.raised_s - lead_s, (evidence.onset_s or alarm.raised_s) - lead_s // 2)
    end_s = min(max(alarm.raised_s, evidence.time_s) + lead_s // 2, now_s + lead_s // 20)
    others = _OTHERS_OF_KIND.get(alarm.kind, evidence.compared_with)
    return AlarmChart(start_s, end_s, evidence.onset_s, others)


def compared_sites(depot: Depot, record: SiteRecord, others: Others) -> list[SiteRecord]:
    """The site, and then the others, chosen as the engine chooses them today."""
    site = record.site
    if others == "temperature" or line_of(site) is None:
        return [record]
    line = {each.site.device: each for each in depot.sites.all() if line_of(each.site) == line_of(site)}
    line[site.device] = record
    if others == "tension_length":
        mates = (each for each in line.values() if shares_tension_length(site, each.site))
        return [record, *(each for each in mates if each is not record)]
    neighbours = choose_neighbours({device: each.site for device, each in line.items()})[site.device]
    devices = neighbours.others if others == "line" and neighbours.others else neighbours.nearest
    return [record, *(line[device] for device in devices)]


def curves(
    depot: Depot, records: list[SiteRecord], start_s: int, end_s: int, max_points: int
) -> list[StackCurves]:
    """`movement_mm` is what the air temperature does not explain, scaled to the first stack's gearing."""
    slopes = [_slope_mm_per_k(depot, record) for record in records]
    found = []
    for record, slope in zip(records, slopes, strict=True):
        step_s, rows = depot.history.series(record.id, start_s, end_s, max_points)
        movement_mm = (rows["filtered_mm"] / slope - rows["temperature_c"]) * slopes[0]
        if len(known_mm := movement_mm[np.isfinite(movement_mm)]):
            movement_mm -= np.median(known_mm[: 1 + int(_LEVEL_SHARE * len(known_mm))])
        deviation_mm = rows["filtered_mm"] - rows["expected_mm"]
        columns = {"time_s": rows["time_s"], "deviation_mm": deviation_mm, "movement_mm": movement_mm}
        found.append(StackCurves(record, step_s, columns))
    return found


def _slope_mm_per_k(depot: Depot, record: SiteRecord) -> float:
    if model := depot.models.running(record.id):
        trained = FilterSettings.of_parameters(parameters.decode(model.block)).slope_mm_per_k
        return trained or record.site.slope_mm_per_k
    return record.site.slope_mm_per_k

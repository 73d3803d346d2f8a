"""The sites as the overview shows them: searched, worst first, and laid out by kilometre."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from wirewatch.alarms import KINDS
from wirewatch.monitor.service import Monitor
from wirewatch.monitor.store.records import (
    AlarmRecord,
    NotFoundError,
    SiteRecord,
    SiteView,
    State,
)
from wirewatch.sites import Site
from wirewatch.web.search import SiteSearch
from wirewatch.web.tension_lengths import TensionLength, shares_tension_length, tension_lengths
from wirewatch.web.wording import STATE_NAMES

_STATE_RANKS = {state: rank for rank, state in enumerate(STATE_NAMES)}
_MOST_TICKS = 11


@dataclass(frozen=True)
class SiteMatch:
    """A site that fits a search. A retired one has no view."""

    record: SiteRecord
    view: SiteView | None
    former_names: list[str]

    def has_state(self, state: State | None) -> bool:
        return state is None or (self.view is not None and self.view.state == state)


@dataclass(frozen=True)
class StripLength:
    """A tension length on a strip. Its first stack is its worst."""

    left: float
    width: float
    tension_length: TensionLength


@dataclass(frozen=True)
class LineStrip:
    """One line. Positions are percentages of the strip's width."""

    line: str
    counts: Counter[State]
    marks: list[tuple[float, SiteView]]
    ticks: list[tuple[float, float]]  # position and kilometre
    spans: list[StripLength]


def find(
    monitor: Monitor, views: Iterable[SiteView], search: SiteSearch, line: str | None
) -> list[SiteMatch]:
    """Those of these sites, and of the retired ones, that fit the search. The best fit is first."""
    former_names = monitor.depot.sites.former_names()
    pairs: list[tuple[SiteRecord, SiteView | None]] = [(view.record, view) for view in views]
    pairs += [(record, None) for record in monitor.depot.sites.retired()]

    def describe(found: SiteMatch) -> tuple[Site, list[str]]:
        record, view = found.record, found.view
        texts = [STATE_NAMES[view.state] if view else "retired", *found.former_names]
        if view:
            texts += [text for alarm in view.alarms for text in (alarm.kind, KINDS[alarm.kind].title)]
            texts += [STATE_NAMES["silent"]] * view.is_silent
        return record.site, texts

    sites = [
        SiteMatch(record, view, former_names.get(record.board.name, []))
        for record, view in pairs
        if not line or record.site.line == line
    ]
    return search.best_first(sites, describe)


def of_tension_length(monitor: Monitor, record: SiteRecord) -> list[SiteView]:
    """The stacks in service that share this site's tension length."""
    mates = [each for each in monitor.depot.sites.all() if shares_tension_length(record.site, each.site)]
    if not mates:
        raise NotFoundError(f"{record.site.device} belongs to no tension length that is in service")
    return [monitor.view(each.id) for each in mates]


def matching_alarms(
    alarms: Iterable[AlarmRecord],
    search: SiteSearch,
    sites: Mapping[int, Site],
    former_names: Mapping[str, list[str]],
) -> list[AlarmRecord]:
    def describe(alarm: AlarmRecord) -> tuple[Site, list[str]]:
        site = sites[alarm.site_id]
        texts = [alarm.kind, KINDS[alarm.kind].title, alarm.cause or ""]
        texts += [STATE_NAMES["silent"]] * (alarm.kind == "offline")
        return site, texts + former_names.get(site.board or site.device, [])

    return search.best_first(alarms, describe)


def is_urgent(view: SiteView) -> bool:
    return any(alarm.urgent and alarm.cleared_s is None for alarm in view.alarms)


def severity(view: SiteView) -> tuple[bool, int, int, str]:
    """A key that sorts the worst site first: by urgency, by state, then by how much of its band it uses."""
    status = view.status
    bands = abs(status.deviation_mm or 0) / status.band_mm if status and status.band_mm else 0
    # In half bands, so that noise does not shuffle healthy rows at every refresh.
    return not is_urgent(view), _STATE_RANKS[view.state], -int(2 * bands), view.record.site.device


def strips(worst_first: list[SiteView], unfiltered: list[SiteView]) -> list[LineStrip]:
    """Lay out each line, in the order of their worst sites. Both lists have the worst first.

    A tension length shows its worst stack even if a filter hides that one.
    """
    whole = {view.record.id: each for each in tension_lengths(unfiltered) for view in each.views}
    lines = defaultdict(list)
    for view in worst_first:
        lines[view.record.site.line or ""].append(view)
    return [strip for line, views in lines.items() for strip in _strips_of(line, views, whole)]


def _strips_of(line: str, views: list[SiteView], whole: Mapping[int, TensionLength]) -> Iterable[LineStrip]:
    """Sites with no kilometre get a strip of their own, evenly spaced, rather than a made-up place."""
    placed = [(km, view) for view in views if (km := view.record.site.km) is not None]
    if placed:
        placed.sort(key=lambda pair: pair[0])
        # A short line is centred on a strip of one kilometre.
        length_km = max(placed[-1][0] - placed[0][0], 1)
        first_km = (placed[0][0] + placed[-1][0] - length_km) / 2
        step_km = _round_step(length_km / _MOST_TICKS)
        steps = range(math.ceil(first_km / step_km), math.floor((first_km + length_km) / step_km) + 1)
        marks = [(100 * (km - first_km) / length_km, view) for km, view in placed]
        ticks = [(100 * (step * step_km - first_km) / length_km, round(step * step_km, 3)) for step in steps]
        yield LineStrip(line, Counter(view.state for _, view in placed), marks, ticks, _spans(marks, whole))
    unplaced = [view for view in views if view.record.site.km is None]
    unplaced.sort(key=lambda view: (view.record.site.tension_length or "", view.record.id))
    if unplaced:
        marks = [(100 * (index + 0.5) / len(unplaced), view) for index, view in enumerate(unplaced)]
        yield LineStrip(line, Counter(view.state for view in unplaced), marks, [], _spans(marks, whole))


def _spans(marks: list[tuple[float, SiteView]], whole: Mapping[int, TensionLength]) -> list[StripLength]:
    """`marks` run from left to right."""
    spans: dict[str, StripLength] = {}
    for position, view in marks:
        if each := whole.get(view.record.id):
            left = spans[each.name].left if each.name in spans else position
            spans[each.name] = StripLength(left, position - left, each)
    return list(spans.values())


def _round_step(least: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least))
    return next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= least)

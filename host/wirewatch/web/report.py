"""The monthly report. It is made from stored readings and alarms alone, so it can be checked against them."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from importlib import resources
from zoneinfo import ZoneInfo

import polars as pl

from wirewatch.durations import HOUR_S, WEEK_S
from wirewatch.errors import InputError
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.store.coverage import Coverage
from wirewatch.monitor.store.records import AlarmRecord, FormerSite, SiteRecord
from wirewatch.sites import with_further_columns
from wirewatch.tables import csv_text
from wirewatch.web.downloads import UTF8_MARK
from wirewatch.web.templating import environment
from wirewatch.web.wording import amount, counted, in_zone, moment, percent

_DECIMALS = 3
_YEAR_H = 365.25 * 24

# A site joins the work list past either of these.
LITTLE_TRAVEL_MM = 200
POOR_AVAILABILITY = 0.95


@dataclass(frozen=True)
class SiteMonth:
    record: SiteRecord  # with its description and retirement as they were at the month's end
    readings: int
    hours_with_readings: int
    hours_in_service: int
    hours_watched: int  # the same, without history from before the site was added
    deviation_mm: float | None  # mean of filtered minus expected, over the month's last week
    least_travel_mm: float | None
    travel_left_mm: float | None  # the least in the last week, leaving out the time before a repair
    raised: list[AlarmRecord]
    standing: list[AlarmRecord]  # at the month's end, whenever raised

    @property
    def availability(self) -> float:
        return self.hours_with_readings / self.hours_in_service


@dataclass(frozen=True)
class WorkListEntry:
    site: SiteMonth
    reasons: list[str]


@dataclass(frozen=True)
class ResponseTimes:
    """How a group of alarms was handled. Times run from the moment that the monitor raised them."""

    group: str
    raised: int
    answered: int
    median_s: float | None
    longest_s: int | None
    closed: int


@dataclass(frozen=True)
class Verdicts:
    """What people found when they looked into the alarms of a kind."""

    kind: str
    raised: int
    real: int
    false: int
    unknown: int
    device_years: float

    @property
    def false_per_device_year(self) -> float | None:
        return self.false / self.device_years if self.device_years else None


@dataclass(frozen=True)
class Availability:
    line: str
    sites: int
    readings: int
    fraction: float | None


@dataclass(frozen=True)
class MonthlyReport:
    month: str
    zone: ZoneInfo
    start_s: int
    end_s: int
    complete: bool
    sites: list[SiteMonth]
    work_list: list[WorkListEntry]
    alarms: list[AlarmRecord]

    def responses(self) -> list[ResponseTimes]:
        """For all faults, the urgent alarms, and each kind. Work and imported history need no answer."""
        alarms = [alarm for alarm in self.alarms if not (alarm.during_work or alarm.imported)]
        groups = {
            "All faults": [alarm for alarm in alarms if alarm.kind != "offline"],
            "Urgent": [alarm for alarm in alarms if alarm.urgent],
        }
        for alarm in sorted(alarms, key=lambda alarm: alarm.kind):
            groups.setdefault(alarm.kind.capitalize(), []).append(alarm)
        return [_response(name, group) for name, group in groups.items()]

    def verdicts(self) -> list[Verdicts]:
        """For all alarms, then for each kind. History from before a site was added is left out."""
        device_years = sum(month.hours_watched for month in self.sites) / _YEAR_H
        added_s = {month.record.id: month.record.added_s for month in self.sites}
        alarms = [
            each for each in self.alarms if not each.imported or each.raised_s >= added_s.get(each.site_id, 0)
        ]
        counts: dict[str, Counter[str]] = {"all": Counter(alarm.verdict for alarm in alarms)}
        for alarm in sorted(alarms, key=lambda alarm: alarm.kind):
            counts.setdefault(alarm.kind, Counter())[alarm.verdict] += 1
        return [
            Verdicts(kind, count.total(), count["real"], count["false"], count["unknown"], device_years)
            for kind, count in counts.items()
        ]

    def availabilities(self) -> list[Availability]:
        """For all sites, then for each line, worst first."""
        lines = defaultdict(list)
        for month in self.sites:
            lines[month.record.site.line or "No line"].append(month)
        each = sorted((_availability(*line) for line in lines.items()), key=lambda line: line.fraction or 0)
        return [_availability("All", self.sites), *each]


def build(depot: Depot, month: str | None = None) -> MonthlyReport:
    """Report on a month such as "2026-03", in the depot's time zone. The default is this month so far."""
    zone, now_s = ZoneInfo(depot.policy().time_zone), depot.now_s()
    first_day = _first_day(month or f"{datetime.fromtimestamp(now_s, zone):%Y-%m}").replace(tzinfo=zone)
    start_s = int(first_day.timestamp())
    month_end_s = int((first_day + timedelta(days=31)).replace(day=1).timestamp())
    if start_s > now_s:
        raise InputError(f"{month} has not begun")
    end_s = min(month_end_s, now_s + 1)

    alarms = depot.alarms.find(start_s=start_s, end_s=end_s)[::-1]
    sites = list(_site_months(depot, alarms, start_s, end_s))
    complete = end_s == month_end_s
    return MonthlyReport(
        f"{first_day:%Y-%m}", zone, start_s, end_s, complete, sites, _work_list(sites, end_s), alarms
    )


def response_s(alarm: AlarmRecord) -> int | None:
    """Until a person first acknowledged the alarm, which closing it also does."""
    return None if alarm.acknowledged_s is None else alarm.acknowledged_s - alarm.recorded_s


def site_table(report: MonthlyReport) -> pl.DataFrame:
    """A row for every site: the work list in its order, then the rest with no rank."""
    jobs = {
        job.site.record.id: (rank, "; ".join(job.reasons)) for rank, job in enumerate(report.work_list, 1)
    }
    rows = [
        (
            *jobs.get(month.record.id, (None, None)),
            *(getattr(month.record.site, name) for name in ("device", "line", "km", "mast")),
            len(month.raised),
            len(month.standing),
            month.deviation_mm,
            month.least_travel_mm,
            month.readings,
            month.hours_with_readings,
            month.hours_in_service,
            100 * month.availability,
            month.travel_left_mm,
        )
        for month in report.sites
    ]
    schema = {"rank": int, "reasons": str, "device": str, "line": str, "km": float, "mast": str}
    schema |= {"alarms_raised": int, "alarms_standing": int, "deviation_mm": float, "least_travel_mm": float}
    schema |= {
        "readings": int,
        "hours_with_readings": int,
        "hours_in_service": int,
        "availability_pct": float,
        "travel_left_mm": float,
    }
    table = pl.DataFrame(rows, schema, orient="row").sort("rank", "device", nulls_last=True)
    return with_further_columns(table, [month.record.site for month in report.sites])


def alarm_table(report: MonthlyReport) -> pl.DataFrame:
    """A row for every alarm raised in the month."""

    def column(name: str, kind: type[pl.DataType]) -> pl.Series:
        return pl.Series(name, [getattr(alarm, name) for alarm in report.alarms], kind)

    def times(name: str) -> pl.Series:
        times_s = (getattr(alarm, f"{name}_s") for alarm in report.alarms)
        spelt = [each and datetime.fromtimestamp(each, report.zone).isoformat() for each in times_s]
        return pl.Series(name, spelt, pl.String)

    table = pl.DataFrame(
        [
            column("id", pl.Int64),
            *(column(name, pl.String) for name in ("device", "kind")),
            *(column(name, pl.Boolean) for name in ("urgent", "during_work")),
            *map(times, ("raised", "recorded", "acknowledged", "cleared", "closed")),
            pl.Series("response_s", [response_s(alarm) for alarm in report.alarms], pl.Int64),
            *(column(name, pl.String) for name in ("acknowledged_by", "closed_by", "cause")),
            pl.Series(
                "evidence",
                [in_zone(alarm.evidence_text(report.zone), report.zone) for alarm in report.alarms],
                pl.String,
            ),
            column("verdict", pl.String),
        ]
    )
    return with_further_columns(table, [month.record.site for month in report.sites])


def verdict_table(report: MonthlyReport) -> pl.DataFrame:
    """A row for all alarms, and one for each kind. The counts and device-years of several months add up."""
    rows = [vars(each) | {"false_per_device_year": each.false_per_device_year} for each in report.verdicts()]
    return pl.DataFrame(rows)


TABLES = {"sites": site_table, "alarms": alarm_table, "verdicts": verdict_table}


def as_csv(report: MonthlyReport, table: str) -> str:
    return UTF8_MARK + csv_text(TABLES[table](report), decimals=_DECIMALS)


def as_html(report: MonthlyReport) -> str:
    """A page that stands alone, to print or to send."""
    style = resources.files("wirewatch.web").joinpath("static/style.css").read_text("utf-8")
    template = environment.get_template("report_file.html")
    return template.render(report=report, most_rows=None, style=style, when=partial(moment, zone=report.zone))


def _first_day(month: str) -> datetime:
    try:
        day = datetime.strptime(month, "%Y-%m")
    except ValueError:
        day = None
    if day is None or not 1971 <= day.year <= 2100:
        raise InputError(f"{month[:20]!r} is not a month such as 2026-03")
    return day


def _by_site(alarms: list[AlarmRecord]) -> dict[int, list[AlarmRecord]]:
    grouped = defaultdict(list)
    for alarm in alarms:
        grouped[alarm.site_id].append(alarm)
    return grouped


def _site_months(depot: Depot, alarms: list[AlarmRecord], start_s: int, end_s: int) -> Iterator[SiteMonth]:
    week_s = max(start_s, (end_s - WEEK_S) // HOUR_S * HOUR_S)
    of_month = depot.alarms.find(standing_at_s=start_s) + alarms
    raised = _by_site(alarms)
    standing = _by_site([each for each in of_month if each.cleared_s is None or each.cleared_s >= end_s])
    records, former = depot.sites.all(retired=True), depot.sites.former(start_s)
    repairs_s = _repairs_s(depot, of_month, week_s, end_s)
    periods = [(record.id, since_s, end_s) for record in records for since_s in (start_s, week_s)]
    periods += [(site_id, since_s, end_s) for site_id, since_s in repairs_s.items()]
    coverages = dict(zip(periods, depot.history.coverage(periods), strict=True))
    read_before = depot.history.sites_read_before(start_s)
    for present in records:
        coverage = coverages[present.id, start_s, end_s]
        versions = [*former[present.id], FormerSite(end_s, present.site, present.retired)]
        # With imported history, a site's readings start before it was added.
        since_s = start_s if present.id in read_before else min(present.added_s, coverage.first_s or end_s)
        if hours := _hours_in_service(versions, coverage, max(start_s, since_s), end_s):
            then = next(version for version in versions if version.until_s >= end_s)
            record = (
                present if then is versions[-1] else replace(present, site=then.site, retired=then.retired)
            )
            hours_watched = hours
            if max(start_s, since_s) < present.added_s:
                hours_watched = _hours_in_service(versions, Coverage(), present.added_s, end_s)
            yield SiteMonth(
                record,
                coverage.readings,
                coverage.hours_with_readings,
                hours,
                hours_watched,
                coverages[record.id, week_s, end_s].deviation_mm,
                _least_travel_mm(record, coverage),
                _least_travel_mm(record, coverages[record.id, repairs_s.get(record.id, week_s), end_s]),
                raised[record.id],
                standing[record.id],
            )


def _repairs_s(depot: Depot, alarms: list[AlarmRecord], start_s: int, end_s: int) -> dict[int, int]:
    """The last time in the period at which work ended or a fault cleared, for the sites that have one."""
    repairs_s = {
        site_id: time_s for site_id, time_s in depot.work.last_ends_s(end_s).items() if time_s > start_s
    }
    for alarm in alarms:
        if alarm.kind != "offline" and alarm.cleared_s is not None and start_s <= alarm.cleared_s < end_s:
            repairs_s[alarm.site_id] = max(alarm.cleared_s, repairs_s.get(alarm.site_id, 0))
    return repairs_s


def _hours_in_service(versions: list[FormerSite], coverage: Coverage, since_s: int, end_s: int) -> int:
    """Count the UTC hours in which the site was not retired. It has at least one if it served at all."""
    hours, has_served = 0, False
    for version in versions:
        until_s = min(version.until_s, end_s)
        if since_s < until_s and not version.retired:
            hours, has_served = hours + until_s // HOUR_S - since_s // HOUR_S, True
        since_s = max(since_s, until_s)
    # The hour under way counts only once it has a reading, which may still be waiting to be sent.
    last_until_s = max((min(each.until_s, end_s) for each in versions if not each.retired), default=0)
    if coverage.last_s is not None and coverage.last_s >= last_until_s // HOUR_S * HOUR_S:
        hours += 1
    return max(hours, has_served, coverage.hours_with_readings)


def _least_travel_mm(record: SiteRecord, coverage: Coverage) -> float | None:
    if coverage.lowest_mm is None or coverage.highest_mm is None:
        return None
    to_ground_mm = (record.site.max_length_mm or math.inf) - coverage.highest_mm
    return max(0.0, min(coverage.lowest_mm - record.site.min_length_mm, to_ground_mm))


def _work_list(sites: list[SiteMonth], end_s: int) -> list[WorkListEntry]:
    needing = [
        (needs, month) for month in sites if not month.record.retired and (needs := _needs(month, end_s))
    ]
    needing.sort(key=lambda pair: (pair[0][0][:2], pair[1].record.site.device))
    return [WorkListEntry(month, [reason for _, _, reason in needs]) for needs, month in needing]


def _needs(month: SiteMonth, end_s: int) -> list[tuple[int, float, str]]:
    """Each reason for a visit, the most pressing first, as its class, its rank in that class, and words."""
    needs: list[tuple[int, float, str]] = []
    for alarm in month.standing:
        if alarm.kind == "offline" and not alarm.urgent:
            needs.append((3, alarm.raised_s, "silent"))
        else:
            needs.append((0 if alarm.urgent else 1, alarm.raised_s, f"{alarm.kind} alarm standing"))
    if month.travel_left_mm is not None and month.travel_left_mm < LITTLE_TRAVEL_MM:
        needs.append((2, month.travel_left_mm, f"only {amount(month.travel_left_mm, 'mm')} of travel left"))
    faults = (alarm for alarm in month.raised if alarm.kind != "offline" and not alarm.during_work)
    unclosed = (alarm for alarm in faults if alarm.closed_s is None or alarm.closed_s >= end_s)
    if unexplained := sum(alarm not in month.standing for alarm in unclosed):
        needs.append((4, -unexplained, f"{counted(unexplained, 'alarm')} cleared with no cause found"))
    if month.availability < POOR_AVAILABILITY:
        needs.append((5, month.availability, f"readings in only {percent(month.availability)} of hours"))
    return sorted(needs)


def _response(group: str, alarms: list[AlarmRecord]) -> ResponseTimes:
    delays_s = [delay_s for alarm in alarms if (delay_s := response_s(alarm)) is not None]
    median_s = statistics.median(delays_s) if delays_s else None
    closed = sum(alarm.closed_s is not None for alarm in alarms)
    return ResponseTimes(group, len(alarms), len(delays_s), median_s, max(delays_s, default=None), closed)


def _availability(line: str, sites: list[SiteMonth]) -> Availability:
    in_service = sum(month.hours_in_service for month in sites)
    fraction = sum(month.hours_with_readings for month in sites) / in_service if in_service else None
    return Availability(line, len(sites), sum(month.readings for month in sites), fraction)


environment.filters.update(response_s=response_s)

"""The overview, the list of sites, and each site's own page."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from wirewatch.monitor.store.records import SiteView, State
from wirewatch.web import alarm_lists, outlook, site_lists
from wirewatch.web.context import DepotOfApp, MonitorOfApp
from wirewatch.web.pages.frame import Page, PageNumber, render
from wirewatch.web.search import SiteSearch
from wirewatch.web.templating import environment
from wirewatch.web.tension_lengths import TensionLength, travel_share, wire_of
from wirewatch.web.wording import amount, duration

router = APIRouter()

Order = Literal["state", "device", "place", "deviation", "creep", "travel", "limit", "heard"]

_WEAK_SIGNAL_DBM = -100

environment.filters.update(travel_share=travel_share, wire_of=wire_of)
environment.tests.update(urgent=site_lists.is_urgent)


@dataclass(frozen=True)
class Filters:
    search: str = ""
    line: str | None = None
    state: State | None = None


def _status_value(view: SiteView, name: str, unknown: float) -> float:
    value = getattr(view.status, name, None)
    return unknown if value is None else value


# Each order puts the worst first.
_ORDERS: dict[Order, Callable[[SiteView], Any]] = {
    "state": site_lists.severity,
    "device": lambda view: view.record.site.device,
    "place": lambda view: (view.record.site.line or "", view.record.site.km or 0),
    "deviation": lambda view: -abs(_status_value(view, "deviation_mm", 0)),
    "creep": lambda view: -abs(_status_value(view, "creep_mm_per_month", 0)),
    "travel": lambda view: _status_value(view, "travel_left_mm", math.inf),
    "limit": lambda view: _status_value(view, "days_to_travel_limit", math.inf),
    "heard": lambda view: view.latest.time_s if view.latest else 0,
}


@router.get("/")
def overview(request: Request, monitor: MonitorOfApp, filters: Annotated[Filters, Depends()]) -> Response:
    now_s = monitor.depot.now_s()
    everything = sorted(monitor.overview(), key=site_lists.severity)
    search = SiteSearch(filters.search)
    found = site_lists.find(monitor, everything, search, filters.line)
    matches = [each for each in found if each.has_state(filters.state)]
    views = [each.view for each in matches if each.view]
    if search:
        views.sort(key=site_lists.severity)
    alarms = [each for view in everything for each in view.alarms if not alarm_lists.is_shelved(each, now_s)]
    sites = {view.record.id: view.record.site for view in everything if view.alarms}
    shown_ids = {view.record.id for view in views}
    shown = alarm_lists.by_priority((alarm for alarm in alarms if alarm.site_id in shown_ids), now_s)
    rows, event_members = alarm_lists.one_row_an_event(shown, alarms, sites)
    return render(
        request,
        "overview.html",
        "/",
        total=len(everything),
        filters=filters,
        matches=matches if search else None,
        counts=Counter(each.view.state for each in found if each.view),
        views=views,
        strips=site_lists.strips(views, everything),
        alarms=rows,
        event_members=event_members,
        sites=sites,
        warned_days=outlook.warned_days(monitor.depot.data_dir, now_s, request.app.state.zone),
    )


@router.get("/sites")
def site_list(
    request: Request,
    monitor: MonitorOfApp,
    filters: Annotated[Filters, Depends()],
    sort: Order | None = None,
    page: PageNumber = 1,
) -> Response:
    search = SiteSearch(filters.search)
    found = site_lists.find(
        monitor, sorted(monitor.overview(), key=site_lists.severity), search, filters.line
    )
    matches = [each for each in found if each.has_state(filters.state)]
    views = [each.view for each in matches if each.view]
    if sort:
        views.sort(key=_ORDERS[sort])
    return render(
        request,
        "sites.html",
        "/sites",
        filters=filters,
        sort=sort or ("fit" if search else "state"),
        matches=matches if search else None,
        count=len(views),
        job=request.app.state.history_job,
        page=Page.of_all(views, page),
        retired=[each.record for each in matches if not each.view],
    )


@router.get("/devices/{device}")
def device_page(depot: DepotOfApp, device: str) -> Response:
    """An address for other systems to link to, which know the device's name but not its site."""
    return RedirectResponse(f"/sites/{depot.sites.of_device(device).id}", 303)


@router.get("/sites/{site_id}")
def site_page(request: Request, monitor: MonitorOfApp, site_id: int) -> Response:
    depot = monitor.depot
    record = depot.sites.get(site_id)
    open_alarms = depot.alarms.find(site_id=site_id, open_only=True)
    latest_alarms = depot.alarms.find(site_id=site_id, limit=len(open_alarms) + 10)
    model = depot.models.running(site_id)
    return render(
        request,
        "site.html",
        "/sites",
        record=record,
        view=None if record.retired else monitor.view(site_id),
        open_alarms=alarm_lists.by_priority(open_alarms, depot.now_s()),
        past_alarms=[alarm for alarm in latest_alarms if alarm not in open_alarms],
        events=depot.audit.find(site_id=site_id, limit=10),
        markable_work=depot.work.markable(site_id),
        former_names=depot.sites.former_names().get(record.board.name, []),
        same_board=[
            each.site.device for each in depot.sites.on_board(record.board.name) if each.id != site_id
        ],
        summary=model and model.summary,
        health_facts=_health_facts(record.health or {}),
    )


@router.get("/sites/{site_id}/tension-length")
def tension_length_page(request: Request, monitor: MonitorOfApp, site_id: int) -> Response:
    """It is found by any of its sites, since a name may be used on several lines."""
    record = monitor.depot.sites.get(site_id)
    views = sorted(site_lists.of_tension_length(monitor, record), key=site_lists.severity)
    return render(
        request,
        "tension_length.html",
        "/sites",
        record=record,
        tension_length=TensionLength(record.site.tension_length or "", views),
        alarms=alarm_lists.by_priority(
            (alarm for view in views for alarm in view.alarms), monitor.depot.now_s()
        ),
        sites={view.record.id: view.record.site for view in views},
    )


def _health_facts(health: dict[str, Any]) -> list[tuple[str, str, bool]]:
    """A label, a text, and whether to worry, for each thing that the device has reported."""
    shown: dict[str, tuple[str, Callable[[Any], str], Callable[[Any], Any]]] = {
        "signal_dbm": ("Signal", lambda dbm: amount(dbm, "dBm"), lambda dbm: dbm <= _WEAK_SIGNAL_DBM),
        "supply_mv": ("Supply", lambda mv: amount(mv / 1000, "V", 2), lambda _: health.get("supply_low")),
        "fpga": ("FPGA", str, "ok".__ne__),
        "sht30": ("Air sensor", str, "ok".__ne__),
        "humidity_saturated": ("Humidity", lambda _: "saturated: fog, or a wet sensor", bool),
        "encoder": ("Rope encoder", str, "ok".__ne__),
        "queued": ("Readings queued", amount, lambda _: False),
        "dropped": ("Readings dropped", amount, bool),
        "period_s": ("Reads every", duration, lambda _: False),
        "uptime_s": ("Running for", duration, lambda _: False),
        "reset_cause": ("Last reset", str, lambda _: False),
        "last_error": ("Last error", str, bool),
        "refusal": ("Refused an update", str, bool),
        "firmware": ("Firmware", str, lambda _: False),
    }
    return [
        (label, text(value), bool(worrying(value)))
        for name, (label, text, worrying) in shown.items()
        if (value := health.get(name)) is not None
    ]

"""What surrounds every page: the bar, the banners, and the status that keeps it live."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from fastapi import Query, Request
from fastapi.responses import HTMLResponse
from sqlalchemy.exc import SQLAlchemyError

from wirewatch.alarms import KINDS
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.notify.channels import NO_CHANNEL
from wirewatch.monitor.store.records import AlarmRecord
from wirewatch.web import alarm_lists, wording
from wirewatch.web.access import csrf_token
from wirewatch.web.accounts import MIN_PASSWORD_LENGTH
from wirewatch.web.assets import PLOTLY_PATH
from wirewatch.web.templating import environment

ROWS_PER_PAGE = 100
_URGENT_NAMED = 2  # in the banner, which stays on the screen

PageNumber = Annotated[int, Query(ge=1, le=10**6)]

environment.globals.update(
    MIN_PASSWORD_LENGTH=MIN_PASSWORD_LENGTH, PLOTLY_PATH=PLOTLY_PATH, KINDS=KINDS, ROWS_PER_PAGE=ROWS_PER_PAGE
)


@dataclass(frozen=True)
class Page:
    """Part of a long table."""

    number: int
    rows: Sequence[Any]
    has_next: bool

    @staticmethod
    def window(number: int) -> dict[str, Any]:
        """The limit and offset of a query for `of_window`. One row too many tells that more follow."""
        return {"limit": ROWS_PER_PAGE + 1, "offset": (number - 1) * ROWS_PER_PAGE}

    @classmethod
    def of_window(cls, rows: Sequence[Any], number: int) -> "Page":
        return cls(number, rows[:ROWS_PER_PAGE], len(rows) > ROWS_PER_PAGE)

    @classmethod
    def of_all(cls, rows: Sequence[Any], number: int, size: int = ROWS_PER_PAGE) -> "Page":
        return cls(number, rows[(number - 1) * size : number * size], len(rows) > number * size)


def live_status(request: Request) -> dict[str, Any]:
    """What a page polls. It needs no database, and its revision changes when the page should."""
    monitor = request.app.state.monitor
    problems = monitor.health().problems
    return {
        "revision": f"{monitor.revision}-{zlib.crc32(repr(problems).encode())}",
        "problems": problems,
        "clock": f"{datetime.fromtimestamp(monitor.depot.now_s(), request.app.state.zone):%H:%M:%S %Z}",
    }


async def note_revision(request: Request) -> None:
    """Runs before a page's queries, so that a change during them makes the page refresh."""
    request.state.revision = live_status(request)["revision"]


def render(
    request: Request, template: str, section: str = "", status: int = 200, **values: Any
) -> HTMLResponse:
    """Render a page. `section` is the path of the bar's entry that it belongs to."""
    if user := getattr(request.state, "user", None):
        values |= _signed_in_values(request) | {"user": user, "operator": user.may_act_as("operator")}
    html = environment.get_template(template).render(values, request=request, section=section, status=status)
    return HTMLResponse(html, status)


def _urgent_banner(depot: Depot, alarms: list[AlarmRecord], now_s: int) -> dict[str, Any] | None:
    """An urgent alarm shows until it is acknowledged, and then while it stands, unless shelved or closed."""
    shown = [
        alarm
        for alarm in alarms
        if alarm.urgent
        and alarm.closed_s is None
        and not alarm_lists.is_shelved(alarm, now_s)
        and (alarm.acknowledged_s is None or alarm.cleared_s is None)
    ]
    if not shown:
        return None
    shown.sort(key=lambda alarm: (alarm.acknowledged_s is not None, alarm.kind != "break"))
    return {
        "named": [(alarm, depot.sites.get(alarm.site_id).site) for alarm in shown[:_URGENT_NAMED]],
        "others": len(shown[_URGENT_NAMED:]),
        "waiting": shown[0].acknowledged_s is None,
    }


def _signed_in_values(request: Request) -> dict[str, Any]:
    depot = request.app.state.monitor.depot
    now_s = depot.now_s()
    waiting, heights, has_no_channel, urgent = 0, False, False, None
    with suppress(SQLAlchemyError):  # the page that tells of an outage needs the frame too
        policy = depot.policy()
        request.app.state.zone, heights = ZoneInfo(policy.time_zone), policy.show_heights
        alarms = depot.alarms.find(open_only=True)
        waiting = sum(alarm_lists.is_waiting(alarm, now_s) for alarm in alarms)
        urgent = _urgent_banner(depot, alarms, now_s)
        has_no_channel = depot.channels.is_empty()
    zone = request.app.state.zone

    def with_query(**changes: Any) -> str:
        query = {**request.query_params, **changes}
        return "?" + urlencode({name: value for name, value in query.items() if value is not None})

    return {
        "csrf_token": csrf_token(request),
        "live_status": live_status(request)
        | {"waiting": waiting, "revision": getattr(request.state, "revision", "")},
        "urgent_banner": urgent,
        "no_channel": NO_CHANNEL if has_no_channel else None,
        "now_s": now_s,
        "zone": zone,
        "heights": heights,
        "shows_height": lambda site: heights and site.max_length_mm is not None,
        "when": lambda time_s: wording.moment(time_s, zone),
        "ago": lambda time_s: wording.age(time_s, now_s),
        "with_query": with_query,
    }

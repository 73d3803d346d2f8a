"""The lists of alarms, and each alarm's own page."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from wirewatch.monitor.store.records import AlarmRecord
from wirewatch.web import alarm_lists, site_lists
from wirewatch.web.comparison import alarm_chart
from wirewatch.web.context import DepotOfApp
from wirewatch.web.pages.frame import Page, PageNumber, render
from wirewatch.web.search import SiteSearch

router = APIRouter()


@router.get("/alarms")
def alarm_list(
    request: Request,
    depot: DepotOfApp,
    show: Literal["open", "shelved", "all"] = "open",
    search: str = "",
    page: PageNumber = 1,
) -> Response:
    now_s = depot.now_s()
    sites = {record.id: record.site for record in depot.sites.all(retired=True)}

    former_names = depot.sites.former_names() if search else {}

    def matching(alarms: list[AlarmRecord]) -> list[AlarmRecord]:
        return site_lists.matching_alarms(alarms, SiteSearch(search), sites, former_names)

    open_alarms = alarm_lists.by_priority(depot.alarms.find(open_only=True), now_s)
    shelved = [alarm for alarm in open_alarms if alarm_lists.is_shelved(alarm, now_s)]
    unshelved = [alarm for alarm in open_alarms if not alarm_lists.is_shelved(alarm, now_s)]
    listed = matching(unshelved)
    rows, members = alarm_lists.one_row_an_event(listed, unshelved, sites)
    shelved_rows, shelved_members = alarm_lists.one_row_an_event(matching(shelved), shelved, sites)
    if show != "all":
        shown = Page.of_all(rows if show == "open" else shelved_rows, page)
    elif search:
        shown = Page.of_all(matching(depot.alarms.find()), page)
    else:
        shown = Page.of_window(depot.alarms.find(**Page.window(page)), page)
    waiting_ids = [alarm.id for alarm in listed if alarm_lists.is_waiting(alarm, now_s) and not alarm.urgent]
    return render(
        request,
        "alarms.html",
        "/alarms",
        show=show,
        page=shown,
        sites=sites,
        event_members={} if show == "all" else members | shelved_members,
        open_count=len(rows),
        shelved_count=len(shelved_rows),
        waiting_ids=waiting_ids if show == "open" else [],
    )


@router.get("/alarms/{alarm_id}")
def alarm_page(request: Request, depot: DepotOfApp, alarm_id: int, page: PageNumber = 1) -> Response:
    alarm = depot.alarms.get(alarm_id)
    event = depot.alarms.event(alarm_id)
    return render(
        request,
        "alarm.html",
        "/alarms",
        alarm=alarm,
        record=depot.sites.get(alarm.site_id),
        event_size=len(event),
        same_event=Page.of_all(event, page),
        sites={record.id: record.site for record in depot.sites.all(retired=True)} if len(event) > 1 else {},
        chart=alarm_chart(alarm, depot.now_s()),
        events=depot.audit.find(alarm_id=alarm_id),
    )

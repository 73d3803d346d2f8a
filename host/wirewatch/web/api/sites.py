"""Sites, their readings, and the work done at them."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Query, Response
from fastapi import Body as JsonBody
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, ValidationError

from wirewatch.durations import DAY_S
from wirewatch.errors import InputError
from wirewatch.field_errors import explain_fields
from wirewatch.monitor.depot import Depot
from wirewatch.monitor.export import frames
from wirewatch.monitor.store.packing import END_OF_TIME_S
from wirewatch.monitor.store.records import NotFoundError, State
from wirewatch.sites import Site
from wirewatch.tables import csv_text
from wirewatch.web import comparison, site_lists
from wirewatch.web.access import Operator
from wirewatch.web.api import schemas
from wirewatch.web.api.schemas import NO_COMMENT, Body, CommentBody, MessageAnswer, SiteDescription
from wirewatch.web.context import DepotOfApp, MonitorOfApp, Time, optional_seconds, seconds, time_zone
from wirewatch.web.downloads import UTF8_MARK, attachment
from wirewatch.web.search import SiteSearch
from wirewatch.web.wording import counted

router = APIRouter(prefix="/sites", tags=["Sites"])

_MEASURING = "A new baseline is measured over the next day."
# Programs that were written before these existed must not erase them.
_KEPT_UNLESS_SENT = {"tension_length", "tensioner", "strung", "board", "channel", "fields", "other"}


class DeviceBody(Body):
    device: str


class NewSite(SiteDescription, DeviceBody):
    pass


class AddedSiteAnswer(MessageAnswer):
    id: int


class WorkBody(CommentBody):
    until: Time = Field(description="When the window ends by itself.")
    retensioning: bool = Field(default=False, description="Take a new baseline when a person ends it.")


class SiteSelection(Body):
    devices: list[str] = Field(default=[], max_length=50_000)
    line: str | None = None
    tension_length: str | None = None
    from_km: float | None = None
    to_km: float | None = None

    def site_ids(self, depot: Depot) -> list[int]:
        conditions = {name: getattr(self, name) for name in SiteSelection.model_fields}
        return [record.id for record in depot.sites.select(**conditions)]


class WorkOnSeveral(WorkBody, SiteSelection):
    pass


class EndOfWork(CommentBody):
    cancel: bool = Field(default=False, description="Nothing was changed, so keep the old baseline.")
    retensioning: bool | None = Field(default=None, description="Take a new baseline. Default: as planned.")

    def end(self, depot: Depot, site_ids: list[int], by: str) -> list[int]:
        return depot.work.end(
            site_ids, by=by, comment=self.comment, cancel=self.cancel, retensioning=self.retensioning
        )


class EndOfWorkOnSeveral(EndOfWork, SiteSelection):
    pass


_AS_PLANNED = EndOfWork()


class AlarmSpan(schemas.Answer):
    id: int
    kind: str
    raised_s: int
    cleared_s: int | None


class SeriesAnswer(BaseModel):
    start_s: int
    end_s: int
    now_s: int
    step_s: int = Field(description="The length of each mean, or 0 for single readings.")
    columns: dict[str, list[int | float | None]] = Field(
        description="Lists of equal length: time_s, count, temperature_c, displacement_mm, "
        "displacement_min_mm, displacement_max_mm, filtered_mm, expected_mm, band_mm and vibration_mm."
    )
    alarms: list[AlarmSpan]


class StackSeries(BaseModel):
    site_id: int
    device: str
    step_s: int
    columns: dict[str, list[int | float | None]] = Field(
        description="time_s; deviation_mm, which is filtered minus expected; and movement_mm, which the air "
        "temperature does not explain, counted from the period's start and scaled to the first stack."
    )


class ComparisonAnswer(BaseModel):
    start_s: int
    end_s: int
    now_s: int
    stacks: list[StackSeries]


@router.get("", response_model=list[schemas.SiteAnswer])
def list_sites(
    monitor: MonitorOfApp, search: str = "", line: str | None = None, state: State | None = None
) -> object:
    """List the sites with their state: the best fit of the search first, and then the worst state."""
    found = site_lists.find(
        monitor, sorted(monitor.overview(), key=site_lists.severity), SiteSearch(search), line
    )
    return [each.view for each in found if each.view and each.has_state(state)]


@router.post("", status_code=201)
def add_site(depot: DepotOfApp, user: Operator, site: NewSite) -> AddedSiteAnswer:
    """Add a site."""
    try:
        depot.sites.of_device(site.device)
    except NotFoundError:
        _save(depot, Site(**site.model_dump()), user.name)
        return AddedSiteAnswer(id=depot.sites.of_device(site.device).id, message=f"Added {site.device}.")
    raise InputError(f"there is already a site with the device {site.device}")


@router.post("/work")
def start_work_on_several(depot: DepotOfApp, user: Operator, work: WorkOnSeveral) -> MessageAnswer:
    """Open a work window on every site of a tension length, a line or a km range."""
    site_ids, until_s = work.site_ids(depot), seconds(work.until, depot)
    depot.work.start(site_ids, until_s, work.retensioning, by=user.name, comment=work.comment)
    return MessageAnswer(message=f"The work window is open on {counted(len(site_ids), 'site')}.")


@router.post("/end-work")
def end_work_on_several(depot: DepotOfApp, user: Operator, body: EndOfWorkOnSeveral) -> MessageAnswer:
    """End the work on a tension length, a line or a km range."""
    ended = body.end(depot, body.site_ids(depot), user.name)
    return MessageAnswer(message=f"The work has ended on {counted(len(ended), 'site')}.")


@router.get("/{site_id}", response_model=schemas.SiteAnswer)
def get_site(monitor: MonitorOfApp, site_id: int) -> object:
    """Get a site's state, forecasts, open alarms and device health."""
    return monitor.view(site_id)


@router.put("/{site_id}")
def edit_site(depot: DepotOfApp, user: Operator, site_id: int, description: SiteDescription) -> MessageAnswer:
    """Replace a site's description. `tension_length` and the fields after it change only if sent."""
    site = depot.sites.get(site_id).site
    kept = _KEPT_UNLESS_SENT - description.model_fields_set
    _save(depot, replace(site, **description.model_dump(exclude=kept)), user.name)
    return MessageAnswer(message="Saved.")


@router.patch("/{site_id}")
def change_site(
    depot: DepotOfApp, user: Operator, site_id: int, changes: Annotated[dict[str, Any], JsonBody()]
) -> MessageAnswer:
    """Change the fields of a site's description that you send, and keep the rest."""
    site = depot.sites.get(site_id).site
    present = {name: getattr(site, name) for name in SiteDescription.model_fields}
    try:
        description = SiteDescription.model_validate(present | changes)
    except ValidationError as error:
        raise InputError(explain_fields(error.errors())) from None
    _save(depot, replace(site, **description.model_dump()), user.name)
    return MessageAnswer(message="Saved.")


def _save(depot: Depot, site: Site, by: str) -> None:
    site.check_texts()
    depot.sites.import_({site.device: site}, by=by)


def _period(
    depot: DepotOfApp,
    start: Time | None = None,
    end: Annotated[Time | None, Query(description="Default: now.")] = None,
    span_s: Annotated[int, Query(ge=1, le=10**9, description="Used if no start is given.")] = DAY_S,
) -> tuple[int, int]:
    end_s = depot.now_s() + 1 if end is None else seconds(end, depot)
    start_s = end_s - span_s if start is None else seconds(start, depot)
    if start_s >= end_s:
        raise InputError("start must be before end")
    return start_s, end_s


Period = Annotated[tuple[int, int], Depends(_period)]
MaxPoints = Annotated[int, Query(ge=10, le=20_000)]


@router.get("/{site_id}/tension-length", response_model=list[schemas.SiteAnswer])
def get_tension_length(monitor: MonitorOfApp, site_id: int) -> object:
    """List the stacks of a site's tension length, worst first."""
    return sorted(
        site_lists.of_tension_length(monitor, monitor.depot.sites.get(site_id)), key=site_lists.severity
    )


@router.get("/{site_id}/comparison")
def get_comparison(
    depot: DepotOfApp,
    site_id: int,
    period: Period,
    others: comparison.Others = "nearest",
    max_points: MaxPoints = 2000,
) -> ComparisonAnswer:
    """Get the curves of a site, and then of the stacks that it is compared with."""
    records = comparison.compared_sites(depot, depot.sites.get(site_id), others)
    stacks = [
        StackSeries(
            site_id=each.record.id,
            device=each.record.site.device,
            step_s=each.step_s,
            columns={name: np.round(values, 1).tolist() for name, values in each.columns.items()},
        )
        for each in comparison.curves(depot, records, *period, max_points)
    ]
    return ComparisonAnswer(start_s=period[0], end_s=period[1], now_s=depot.now_s(), stacks=stacks)


@router.get("/{site_id}/series")
def get_series(depot: DepotOfApp, site_id: int, period: Period, max_points: MaxPoints = 2000) -> SeriesAnswer:
    """Get a period's curves for a chart, averaged to about `max_points` rows. Times are Unix seconds."""
    depot.sites.get(site_id)
    now_s, (start_s, end_s) = depot.now_s(), period
    step_s, rows = depot.history.series(site_id, start_s, end_s, max_points)
    alarms = [
        AlarmSpan.model_validate(alarm)
        for alarm in depot.alarms.find(site_id=site_id, end_s=end_s, limit=200)
        if alarm.cleared_s is None or alarm.cleared_s > start_s
    ]
    columns = {name: np.round(rows[name], 3).tolist() for name in rows.dtype.names or ()}
    return SeriesAnswer(
        start_s=start_s, end_s=end_s, now_s=now_s, step_s=step_s, columns=columns, alarms=alarms
    )


@router.get("/{site_id}/readings.csv", response_class=StreamingResponse)
def get_readings(
    depot: DepotOfApp, site_id: int, start: Time | None = None, end: Time | None = None
) -> Response:
    """Download a site's stored readings as CSV: all of them, or those from `start` until before `end`."""
    start_s = optional_seconds(start, depot) or 0
    end_s = END_OF_TIME_S if end is None else seconds(end, depot)
    record = depot.sites.get(site_id)
    parts = enumerate(frames(depot, [record], start_s, end_s))
    texts = (
        csv_text(frame, header=False) if number else UTF8_MARK + csv_text(frame) for number, frame in parts
    )
    first_s, last_s = depot.history.span(site_id) or (depot.now_s(), depot.now_s())
    period_s = (start_s if start else first_s, end_s if end else min(last_s, depot.now_s()))
    period = "_to_".join(
        f"{datetime.fromtimestamp(each, time_zone(depot)):%Y-%m-%d_%H%M}" for each in period_s
    )
    headers = attachment(f"{record.site.device}_{period}.csv")
    return StreamingResponse(texts, media_type="text/csv", headers=headers)


@router.post("/{site_id}/work")
def start_work(depot: DepotOfApp, user: Operator, site_id: int, work: WorkBody) -> MessageAnswer:
    """Open a work window, or change the open one. Only a wire that is down is reported during it."""
    until_s = seconds(work.until, depot)
    depot.work.start([site_id], until_s, work.retensioning, by=user.name, comment=work.comment)
    return MessageAnswer(message="The work window is open.")


@router.post("/{site_id}/end-work")
def end_work(depot: DepotOfApp, user: Operator, site_id: int, body: EndOfWork = _AS_PLANNED) -> MessageAnswer:
    """End a work window early. After a re-tensioning a new baseline is taken."""
    body.end(depot, [site_id], user.name)
    is_measuring = depot.sites.get(site_id).awaits_baseline
    return MessageAnswer(
        message=f"The work has ended. {_MEASURING if is_measuring else 'The baseline is unchanged.'}"
    )


@router.post("/{site_id}/mark-retensioned")
def mark_retensioned(
    depot: DepotOfApp, user: Operator, site_id: int, body: CommentBody = NO_COMMENT
) -> MessageAnswer:
    """Say that work which ended in the last week was a re-tensioning, so that a new baseline is taken."""
    depot.work.mark_retensioned(site_id, by=user.name, comment=body.comment)
    return MessageAnswer(message=_MEASURING)


@router.post("/{site_id}/accept-creep")
def accept_creep(
    depot: DepotOfApp, user: Operator, site_id: int, body: CommentBody = NO_COMMENT
) -> MessageAnswer:
    """Take today's position as normal. Standing alarms clear, and the total creep is kept."""
    depot.work.accept_level(site_id, by=user.name, comment=body.comment)
    return MessageAnswer(message="Today's position is the new baseline.")


@router.post("/{site_id}/replace-device")
def replace_device(depot: DepotOfApp, user: Operator, site_id: int, body: DeviceBody) -> MessageAnswer:
    """Put another device at the site, which keeps its history."""
    depot.sites.replace_device(site_id, body.device, by=user.name)
    return MessageAnswer(message=f"Replaced. Flash {body.device} next.")


@router.post("/{site_id}/revoke")
def revoke_device(depot: DepotOfApp, user: Operator, site_id: int) -> MessageAnswer:
    """Withdraw the credentials of the site's device."""
    depot.boards.revoke(depot.sites.get(site_id).board.name, by=user.name)
    return MessageAnswer(message="The device can no longer connect.")


@router.post("/{site_id}/reinstate")
def reinstate_device(depot: DepotOfApp, user: Operator, site_id: int) -> MessageAnswer:
    """Undo a revocation made by mistake."""
    depot.boards.reinstate(depot.sites.get(site_id).board.name, by=user.name)
    return MessageAnswer(message="The device can connect again.")


@router.post("/{site_id}/restore")
def restore_site(depot: DepotOfApp, user: Operator, site_id: int) -> MessageAnswer:
    """Watch a retired site again."""
    depot.sites.reinstate(site_id, by=user.name)
    return MessageAnswer(message="The site is watched again.")


@router.post("/{site_id}/retire")
def retire_site(depot: DepotOfApp, user: Operator, site_id: int) -> MessageAnswer:
    """Stop watching a site. Its history is kept."""
    depot.sites.retire(site_id, by=user.name)
    return MessageAnswer(message="The site is retired.")

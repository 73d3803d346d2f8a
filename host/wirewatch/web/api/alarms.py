"""Alarms and their handling."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from wirewatch.monitor.store.records import Verdict
from wirewatch.web.access import Operator
from wirewatch.web.api.schemas import (
    AlarmAnswer,
    AuditEntryAnswer,
    Body,
    CommentBody,
    Ids,
    MessageAnswer,
    Words,
)
from wirewatch.web.context import DepotOfApp, Limit, Offset, Time, optional_seconds, seconds
from wirewatch.web.wording import counted

router = APIRouter(tags=["Alarms"])


class AlarmIdsBody(CommentBody):
    ids: Ids


class AlarmActionBody(CommentBody):
    seen_as: Words | None = Field(
        None,
        description="The alarm's `condition` as you saw it. The call is refused if it has got worse.",
    )


_PLAIN_ANSWER = AlarmActionBody(seen_as=None)


class UnshelveBody(Body):
    whole_event: bool = Field(False, description="Do the same to the routine alarms of its event.")


_ONLY_THIS = UnshelveBody(whole_event=False)


class ShelveBody(AlarmActionBody, UnshelveBody):
    until: Time


class CloseBody(AlarmActionBody):
    cause: Words = Field(description="What was found.")
    verdict: Verdict | None = Field(None, description="Whether the fault was real.")
    whole_event: bool = Field(False, description="Also close the other alarms of its event.")


class VerdictBody(CommentBody):
    verdict: Verdict


@router.get("/alarms", response_model=list[AlarmAnswer])
def list_alarms(
    depot: DepotOfApp,
    open_only: Annotated[bool, Query(description="Only those that stand or are not yet closed.")] = False,
    site_id: int | None = None,
    start: Annotated[Time | None, Query(description="Raised at or after.")] = None,
    end: Annotated[Time | None, Query(description="Raised before.")] = None,
    limit: Limit = 1000,
    offset: Offset = 0,
) -> object:
    """List alarms, newest first."""
    start_s, end_s = optional_seconds(start, depot), optional_seconds(end, depot)
    return depot.alarms.find(
        site_id=site_id, open_only=open_only, start_s=start_s, end_s=end_s, limit=limit, offset=offset
    )


@router.post("/alarms/acknowledge")
def acknowledge_several(depot: DepotOfApp, user: Operator, body: AlarmIdsBody) -> MessageAnswer:
    """Acknowledge several routine alarms, as after a network outage. Urgent ones are left as they are."""
    count = depot.alarms.acknowledge_all(body.ids, by=user.name, comment=body.comment)
    urgent = [
        each for each in depot.alarms.find(open_only=True) if each.urgent and each.acknowledged_s is None
    ]
    ids = set(body.ids)
    left = "".join(
        f" The {each.kind} at {each.device} is urgent, and was left out." for each in urgent if each.id in ids
    )
    return MessageAnswer(message=f"Acknowledged {counted(count, 'alarm')}.{left}")


@router.get("/alarms/{alarm_id}", response_model=AlarmAnswer)
def get_alarm(depot: DepotOfApp, alarm_id: int) -> object:
    """Get an alarm."""
    return depot.alarms.get(alarm_id)


@router.get("/alarms/{alarm_id}/event", response_model=list[AlarmAnswer])
def get_event(depot: DepotOfApp, alarm_id: int) -> object:
    """List the open alarms that are one event with this one, such as ice along a line."""
    return depot.alarms.event(alarm_id)


@router.post("/alarms/{alarm_id}/acknowledge", response_model=AlarmAnswer)
def acknowledge(
    depot: DepotOfApp, user: Operator, alarm_id: int, body: AlarmActionBody = _PLAIN_ANSWER
) -> object:
    """Record that you have seen an alarm and the rest of its event, which stops their escalation."""
    depot.alarms.acknowledge(alarm_id, by=user.name, comment=body.comment, seen_as=body.seen_as)
    return depot.alarms.get(alarm_id)


@router.post("/alarms/{alarm_id}/shelve", response_model=AlarmAnswer)
def shelve(depot: DepotOfApp, user: Operator, alarm_id: int, body: ShelveBody) -> object:
    """Set an alarm aside until a time. An urgent one must be acknowledged first."""
    until_s = seconds(body.until, depot)
    depot.alarms.shelve(alarm_id, until_s, by=user.name, **body.model_dump(exclude={"until"}))
    return depot.alarms.get(alarm_id)


@router.post("/alarms/{alarm_id}/unshelve", response_model=AlarmAnswer)
def unshelve(depot: DepotOfApp, user: Operator, alarm_id: int, body: UnshelveBody = _ONLY_THIS) -> object:
    """Bring a shelved alarm back now."""
    depot.alarms.shelve(alarm_id, None, by=user.name, whole_event=body.whole_event)
    return depot.alarms.get(alarm_id)


@router.post("/alarms/{alarm_id}/close", response_model=AlarmAnswer)
def close(depot: DepotOfApp, user: Operator, alarm_id: int, body: CloseBody) -> object:
    """Close an alarm with its cause. If it still stands, the site stays in alarm until its readings agree."""
    depot.alarms.close(alarm_id, by=user.name, **body.model_dump())
    return depot.alarms.get(alarm_id)


@router.post("/alarms/{alarm_id}/verdict", response_model=AlarmAnswer)
def set_verdict(depot: DepotOfApp, user: Operator, alarm_id: int, body: VerdictBody) -> object:
    """Record, or correct, whether an alarm's fault was real."""
    depot.alarms.set_verdict(alarm_id, body.verdict, by=user.name, comment=body.comment)
    return depot.alarms.get(alarm_id)


@router.get("/audit", response_model=list[AuditEntryAnswer])
def list_events(
    depot: DepotOfApp,
    site_id: int | None = None,
    alarm_id: int | None = None,
    limit: Limit = 1000,
    offset: Offset = 0,
) -> object:
    """Read the audit trail, newest first."""
    return depot.audit.find(site_id=site_id, alarm_id=alarm_id, limit=limit, offset=offset)

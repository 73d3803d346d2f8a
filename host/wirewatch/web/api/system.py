"""The monitor's own health and settings."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter
from fastapi import Body as JsonBody

from wirewatch.errors import InputError
from wirewatch.monitor.store.policy import Policy
from wirewatch.monitor.store.records import MonitorHealth
from wirewatch.web.access import Operator
from wirewatch.web.api.schemas import Answer
from wirewatch.web.context import DepotOfApp, MonitorOfApp

router = APIRouter(tags=["System"])


class RejectAnswer(Answer):
    kind: str
    device: str
    count: int
    last: datetime
    reason: str


class FailedHandshakesAnswer(Answer):
    cause: str
    count: int
    last: datetime
    advice: str


@router.get("/health")
def get_health(monitor: MonitorOfApp) -> MonitorHealth:
    """Get the monitor's problems, and its counts since it started."""
    return monitor.health()


@router.get("/rejects", response_model=list[RejectAnswer])
def list_rejects(depot: DepotOfApp) -> object:
    """List the senders of bad messages, and the unknown devices."""
    return depot.rejects.all()


@router.get("/failed-handshakes", response_model=list[FailedHandshakesAnswer])
def list_failed_handshakes(monitor: MonitorOfApp) -> object:
    """List the causes of failed TLS handshakes with the built-in broker, since the monitor started."""
    return monitor.failed_handshakes()


@router.get("/policy")
def get_policy(depot: DepotOfApp) -> Policy:
    """Get the time zone, the night hours, the escalation delays and the retention period."""
    return depot.policy()


@router.patch("/policy")
def change_policy(
    depot: DepotOfApp, user: Operator, changes: Annotated[dict[str, Any], JsonBody()]
) -> Policy:
    """Change some of the policy's fields."""
    if unknown := changes.keys() - Policy.model_fields.keys():
        raise InputError(f"the policy has no field {min(unknown)[:40]!r}")
    depot.set_policy(by=user.name, **changes)
    return depot.policy()

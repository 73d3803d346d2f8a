"""Notification channels."""

from fastapi import APIRouter
from pydantic import Field

from wirewatch.errors import InputError
from wirewatch.web.access import Operator
from wirewatch.web.api.schemas import Answer, Body, MessageAnswer, Words
from wirewatch.web.context import DepotOfApp

router = APIRouter(tags=["Notifications"])

_URL = "The address of a webhook, or an Apprise URL such as mailtos:// or slack://."


class ChannelAnswer(Answer):
    id: int
    name: str
    shown_url: str = Field(description="With its secrets left out.")
    escalation: bool
    lines: list[str]
    from_km: float | None
    to_km: float | None
    waiting: int
    last_error: str | None


class _ChannelOptions(Body):
    escalation: bool = Field(False, description="Tell it only of alarms that nobody acknowledges.")
    lines: list[Words] = Field([], max_length=1000, description="Empty for every line.")
    from_km: float | None = None
    to_km: float | None = None


class NewChannel(_ChannelOptions):
    name: Words
    url: str = Field(max_length=2000, description=_URL)


class ChannelChanges(_ChannelOptions):
    name: Words | None = None
    url: str | None = Field(None, max_length=2000, description=_URL)


@router.get("/channels", response_model=list[ChannelAnswer])
def list_channels(depot: DepotOfApp) -> object:
    """List the notification channels, with their secrets masked."""
    return depot.channels.all()


@router.get("/channels/warnings")
def list_warnings(depot: DepotOfApp) -> list[str]:
    """List the gaps in who is told: no channel at all, or sites that no channel covers."""
    return depot.channels.warnings()


@router.post("/channels", status_code=201)
def add_channel(depot: DepotOfApp, user: Operator, body: NewChannel) -> MessageAnswer:
    """Add a notification channel."""
    depot.channels.add(**body.model_dump(), by=user.name)
    return MessageAnswer(message=f"Added {body.name}. Send it a test.")


@router.patch("/channels/{channel_id}")
def change_channel(depot: DepotOfApp, user: Operator, channel_id: int, body: ChannelChanges) -> MessageAnswer:
    """Change the fields that you send. Waiting messages go to the new address."""
    changes = body.model_dump(exclude_unset=True)
    if any(changes.get(name, "") is None for name in ("name", "url")):
        raise InputError("a channel needs its name and its address")
    depot.channels.change(channel_id, **changes, by=user.name)
    return MessageAnswer(message="Saved.")


@router.post("/channels/{channel_id}/test")
def send_test(depot: DepotOfApp, _: Operator, channel_id: int) -> MessageAnswer:
    """Send a test message, and wait for its delivery."""
    depot.channels.test(channel_id)
    return MessageAnswer(message="The test message was delivered.")


@router.delete("/channels/{channel_id}")
def remove_channel(depot: DepotOfApp, user: Operator, channel_id: int) -> MessageAnswer:
    """Remove a channel. An urgent message that no channel has taken goes to the others."""
    depot.channels.remove(channel_id, by=user.name)
    return MessageAnswer(message="Removed.")

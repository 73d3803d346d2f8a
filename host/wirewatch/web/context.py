"""What routes ask for: the monitor, its depot, and the parameters that many of them share."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Depends, Query, Request
from pydantic import AfterValidator

from wirewatch.monitor.depot import Depot
from wirewatch.monitor.service import Monitor

_YEARS = range(1970, 2101)


async def _monitor(request: Request) -> Monitor:
    return request.app.state.monitor


async def _depot(request: Request) -> Depot:
    return request.app.state.monitor.depot


def _plausible(time: datetime) -> datetime:
    if time.year not in _YEARS:
        raise ValueError(f"the year must be from {_YEARS[0]} to {_YEARS[-1]}")
    return time


MonitorOfApp = Annotated[Monitor, Depends(_monitor)]
DepotOfApp = Annotated[Depot, Depends(_depot)]
Limit = Annotated[int, Query(ge=1, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Time = Annotated[datetime, AfterValidator(_plausible)]


def time_zone(depot: Depot) -> ZoneInfo:
    return ZoneInfo(depot.policy().time_zone)


def seconds(time: datetime, depot: Depot) -> int:
    """Unix seconds. A time with no offset is in the depot's zone, as the pages' forms give it."""
    return int((time if time.tzinfo else time.replace(tzinfo=time_zone(depot))).timestamp())


def optional_seconds(time: datetime | None, depot: Depot) -> int | None:
    return None if time is None else seconds(time, depot)

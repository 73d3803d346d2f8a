"""The depot's choices about notifications, retention and training."""

from datetime import datetime, timedelta
from typing import Self
from zoneinfo import ZoneInfo

import sqlalchemy as sa
import tzlocal
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from wirewatch.durations import DAY_S
from wirewatch.monitor.store.schema import depot


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    time_zone: str = Field(default_factory=lambda: tzlocal.get_localzone_name() or "UTC")
    day_starts_h: int = Field(7, ge=0, le=23)
    night_starts_h: int = Field(19, ge=1, le=24)
    escalate_urgent_min: int = Field(15, ge=1, le=24 * 60)
    escalate_other_h: int = Field(24, ge=1, le=30 * 24)
    retention_days: int | None = Field(None, ge=1, le=36_500)
    train_automatically: bool = True
    show_heights: bool = False  # above the ground, in place of lengths from the pulley

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name[:60]!r} is not a zone such as Europe/Copenhagen") from None

    @model_validator(mode="after")
    def _day_before_night(self) -> Self:
        if self.night_starts_h <= self.day_starts_h:
            raise ValueError("night_starts_h must be later than day_starts_h")
        return self

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def local(self, time_s: int) -> datetime:
        return datetime.fromtimestamp(time_s, self.zone)

    def is_day(self, time_s: int) -> bool:
        return self.day_starts_h <= self.local(time_s).hour < self.night_starts_h

    def morning_s(self, time_s: int) -> int:
        """When the working day starts on this date."""
        midnight = self.local(time_s).replace(hour=0, minute=0, second=0)
        return int((midnight + timedelta(hours=self.day_starts_h)).timestamp())

    def keep_from_s(self, now_s: int) -> int:
        """Readings before this time may be deleted."""
        return 0 if self.retention_days is None else max(0, now_s - self.retention_days * DAY_S)


def read_policy(connection: sa.Connection) -> Policy:
    return Policy(**connection.execute(sa.select(depot.c.policy)).scalar_one())

"""The JSON of the API. Answers are filled from the monitor's records, with their times in ISO 8601."""

from datetime import date, datetime
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    AliasGenerator,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    computed_field,
)

from wirewatch.alarms import KINDS, Evidence, Kind, describe
from wirewatch.monitor.store import records
from wirewatch.sites import COPPER_EXPANSION_PER_K

# A name or label: one line, with no control characters.
Words = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Ids = Annotated[list[int], Field(min_length=1, max_length=50_000)]


class Body(BaseModel):
    """A misspelt field is refused rather than ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Answer(BaseModel):
    """A field `x` is read from the record's `x` or `x_s`."""

    model_config = ConfigDict(
        from_attributes=True,
        alias_generator=AliasGenerator(validation_alias=lambda name: AliasChoices(name, f"{name}_s")),
    )


class MessageAnswer(BaseModel):
    message: str


class CommentBody(Body):
    comment: str = ""


NO_COMMENT = CommentBody()


class SiteDescription(Body):
    pulley_ratio: float
    anchor_distance_m: float
    min_length_mm: float
    min_temperature_c: float
    expansion_per_k: float = COPPER_EXPANSION_PER_K
    max_length_mm: float | None = None
    line: str | None = None
    km: float | None = Field(None, ge=-100_000, le=100_000)
    mast: str | None = None
    wire: str | None = None
    tension_length: str | None = None
    tensioner: str | None = Field(None, description="pulley, ratchet or spring.")
    strung: date | None = Field(None, description="When the wire was new.")
    board: str | None = Field(None, description="The board that reads it, if that has another name.")
    channel: int | None = None
    fields: str | None = Field(None, description="A logger's own names: `displacement_mm=d (cm); time=t`.")
    other: dict[str, str] = Field({}, description="Further columns, such as an asset number.")


def _sentences(evidence: tuple[Evidence, ...] | str) -> str:
    return evidence if isinstance(evidence, str) else describe(evidence)


class AlarmAnswer(Answer):
    id: int
    site_id: int
    device: str
    kind: Kind
    urgent: bool = Field(description="Whether it wakes somebody at night.")
    evidence: Annotated[str, BeforeValidator(_sentences)] = Field(description="In words, with times in UTC.")
    measurements: tuple[Evidence, ...] = Field(validation_alias="evidence", description="The same, as data.")
    condition: str = Field(description="Send it as `seen_as` when you acknowledge, shelve or close.")
    raised: datetime = Field(description="By the readings' own times.")
    recorded: datetime = Field(description="When the monitor learnt of it, which is later for a backlog.")
    cleared: datetime | None = Field(description="Null while it stands.")
    during_work: bool
    acknowledged: datetime | None
    acknowledged_by: str | None
    shelved_until: datetime | None
    closed: datetime | None
    closed_by: str | None
    cause: str | None
    verdict: records.Verdict = Field(description="Whether the fault was real.")
    imported: bool = Field(description="Found in imported history, so it needs no answer.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def what_to_check(self) -> str:
        return KINDS[self.kind].advice


class LatestReadingAnswer(Answer):
    time: datetime
    temperature_c: float | None
    displacement_mm: float | None


class StatusAnswer(Answer):
    deviation_mm: float | None = Field(description="Filtered minus expected displacement.")
    band_mm: float | None = Field(description="The deviation that raises an alarm.")
    total_creep_mm: float | None = Field(description="Since commissioning, across new baselines.")
    creep_mm_per_month: float | None
    travel_left_mm: float | None
    days_to_travel_limit: float | None
    grounding_temperature_c: float | None
    topping_temperature_c: float | None
    zero_unconfirmed: bool
    smallest_step_mm: float | None = Field(description="That would be found nine times in ten.")
    smallest_creep_mm: float | None
    friction_mm: float | None = Field(description="Half the dead band of the pulleys.")


def _of_record(*path: str, description: str | None = None) -> Any:
    return Field(validation_alias=AliasPath("record", *path), description=description)


class SiteAnswer(Answer):
    id: int = _of_record("id")
    device: str = _of_record("site", "device")
    state: records.State
    description: SiteDescription = _of_record("site")
    latest: LatestReadingAnswer | None
    status: StatusAnswer | None
    alarms: list[AlarmAnswer] = Field(description="Those that stand or are not yet closed.")
    heard: datetime | None = _of_record("heard_s")
    work_until: datetime | None = _of_record("work_until_s")
    baseline: datetime | None = _of_record("baseline_s", description="The latest new baseline.")
    model_version: int | None = _of_record("model_version", description="Null while learning.")
    device_version: int | None = _of_record("device_version", description="Of the device's parameters.")
    revoked: bool = _of_record("board", "revoked")
    board: str = _of_record("board", "name", description="The name under which the site's board connects.")
    channel: int = _of_record("channel")
    clock_error_s: int | None = _of_record("clock_error_s", description="How far ahead a wrong clock is.")
    health: dict[str, Any] | None = _of_record("health", description="The device's latest health report.")


class AuditEntryAnswer(Answer):
    id: int
    time: datetime
    by: str
    action: str
    detail: str
    site_id: int | None
    alarm_id: int | None
    device: str | None

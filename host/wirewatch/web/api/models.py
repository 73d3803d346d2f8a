"""Training models and shipping their parameters."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter
from pydantic import Field, model_validator

from wirewatch.monitor.rollout.kinds import DeliveryState
from wirewatch.monitor.rollout.models import TrainingProgress
from wirewatch.web.access import Operator
from wirewatch.web.api.schemas import Answer, Body, Ids, MessageAnswer
from wirewatch.web.context import DepotOfApp, Limit, Offset, Time, optional_seconds
from wirewatch.web.wording import counted

router = APIRouter(tags=["Models"])


class TrainingBody(Body):
    site_ids: Ids | None = Field(default=None, description="Default: every site.")
    start: Time | None = Field(default=None, description="Default: 14 days before the end.")
    end: Time | None = Field(default=None, description="Default: now.")


_EVERY_SITE = TrainingBody()


class CandidateAnswer(Answer):
    id: int
    site_id: int
    device: str
    version: int
    trained: datetime
    error_mm: float | None = Field(description="Of the expected displacement, on the training readings.")
    running_error_mm: float | None = Field(description="The running model's error on the same readings.")
    warnings: list[str]


class ShipmentBody(Body):
    ids: Ids = Field(description="Of the candidates to ship.")
    trial_min: int = Field(10, ge=0, le=10_080, description="How long the first few devices run alone.")
    unchecked: bool = Field(False, description="Ship even a model that misses its site's recent readings.")


class DeliveryAnswer(Answer):
    site_id: int | None = Field(description="Null for what concerns the whole board.")
    device: str
    board: str
    version: int | str | None
    stage: int
    first_stage: bool
    state: DeliveryState
    progress: int = Field(description="Bytes received so far, of an update that is sent in pieces.")
    changed: datetime
    detail: str


class ShipmentAnswer(Answer):
    id: int
    kind: str
    created: datetime
    by: str
    state: str = Field(description="trial, halted, released, cancelled or rolled back.")
    detail: str
    deliveries: list[DeliveryAnswer]

    @model_validator(mode="before")
    @classmethod
    def _with_versions(cls, shipment: Any) -> dict[str, Any]:
        deliveries = [
            {**vars(each), "first_stage": each.first_stage, "version": shipment.versions.get(each.payload_id)}
            for each in shipment.deliveries
        ]
        return {**vars(shipment), "deliveries": deliveries}


@router.post("/training", status_code=202)
def start_training(depot: DepotOfApp, user: Operator, body: TrainingBody = _EVERY_SITE) -> MessageAnswer:
    """Start training on stored readings, leaving out alarms and work. Nothing changes until you ship."""
    start_s, end_s = optional_seconds(body.start, depot), optional_seconds(body.end, depot)
    depot.models.start_training(body.site_ids, start_s, end_s, by=user.name)
    return MessageAnswer(message="Training has started.")


@router.get("/training")
def training_progress(depot: DepotOfApp) -> TrainingProgress:
    """See how far training has come, and which devices could not be trained."""
    return depot.models.progress()


@router.get("/candidates", response_model=list[CandidateAnswer])
def list_candidates(depot: DepotOfApp) -> object:
    """List the trained models that have not been shipped, each beside the running one."""
    return depot.models.candidates()


@router.post("/shipments", status_code=201, response_model=ShipmentAnswer)
def ship(depot: DepotOfApp, user: Operator, body: ShipmentBody) -> object:
    """Ship candidates: to a few devices first, then to the rest once those have passed their trial.

    A model that misses its site's recent readings, or is for a revoked device, is skipped.
    """
    trial_s = 60 * body.trial_min
    return depot.shipments.get(
        depot.models.ship(body.ids, by=user.name, trial_s=trial_s, unchecked=body.unchecked)
    )


@router.get("/shipments", response_model=list[ShipmentAnswer])
def list_shipments(depot: DepotOfApp, limit: Limit = 20, offset: Offset = 0) -> object:
    """List shipments, newest first."""
    return depot.shipments.all(limit, offset)


@router.get("/shipments/{shipment_id}", response_model=ShipmentAnswer)
def get_shipment(depot: DepotOfApp, shipment_id: int) -> object:
    """Get a shipment, with each device's confirmation."""
    return depot.shipments.get(shipment_id)


@router.post("/shipments/{shipment_id}/release")
def release(depot: DepotOfApp, user: Operator, shipment_id: int) -> MessageAnswer:
    """End a shipment's trial, and send to the rest now."""
    depot.shipments.release(shipment_id, by=user.name)
    return MessageAnswer(message="Sending to the rest.")


@router.post("/shipments/{shipment_id}/cancel")
def cancel(depot: DepotOfApp, user: Operator, shipment_id: int) -> MessageAnswer:
    """Send nothing more. The devices that have taken the shipment keep it."""
    depot.shipments.cancel(shipment_id, by=user.name)
    return MessageAnswer(message="Nothing more will be sent.")


@router.post("/shipments/{shipment_id}/roll-back")
def roll_back(depot: DepotOfApp, user: Operator, shipment_id: int) -> MessageAnswer:
    """Return a shipment's devices to what they had before."""
    back = depot.shipments.get(depot.shipments.roll_back(shipment_id, by=user.name))
    if back.id == shipment_id:
        return MessageAnswer(message="No device had taken it. Nothing more will be sent.")
    skipped = f" It cannot reach {counted(len(back.failures), 'device')}." * bool(back.failures)
    return MessageAnswer(message=f"Shipment {back.id} {back.detail}.{skipped}")

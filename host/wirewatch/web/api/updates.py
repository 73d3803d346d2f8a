"""Firmware and settings over the air."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, UploadFile
from pydantic import BeforeValidator, Field

from wirewatch.errors import InputError
from wirewatch.firmware_image import MAX_IMAGE_BYTES, FirmwareImage
from wirewatch.monitor.updates.files import image_title
from wirewatch.web.access import Administrator
from wirewatch.web.api.models import ShipmentAnswer
from wirewatch.web.api.schemas import Answer, Body, MessageAnswer
from wirewatch.web.context import DepotOfApp

router = APIRouter(prefix="/updates", tags=["Updates"])


def _names(given: object) -> object:
    return given.replace(",", " ").split() if isinstance(given, str) else given


class UpdateBody(Body):
    boards: Annotated[list[str], BeforeValidator(_names)] = Field([], description="Default: every board.")
    trial_min: int = Field(10, ge=0, le=10_080, description="How long each stage runs it before the next.")


class FirmwareUpdateBody(UpdateBody):
    image: str | None = Field(
        None,
        description="A stored image's id. Default: this server's modules with the newest stored bitstream.",
    )


class SettingsUpdateBody(UpdateBody):
    apn: str | None = None
    broker_host: str | None = None
    broker_port: int | None = None
    ca_pem: str | None = Field(None, description="Every CA that boards are to trust.")
    other: dict[str, str | int] | str = Field({}, description="Other settings, or lines of NAME=VALUE.")

    def changes(self) -> dict[str, str]:
        other = _pairs(self.other) if isinstance(self.other, str) else self.other
        named = self.model_dump(include={"apn", "broker_host", "broker_port"}, exclude_none=True)
        return {name: str(value) for name, value in (other | named).items()}


class ImageAnswer(Answer):
    id: str = Field(validation_alias="file_id")
    version: str = Field(validation_alias="label")
    hardware: str
    size: int = Field(description="In bytes.")
    added: datetime


class BoardUpdateAnswer(Answer):
    board: str
    firmware: str | None = Field(description="The version and image that it runs.")
    shipment_id: int | None
    update: str
    state: str = Field(
        description="As a delivery's, but `sent` is offered, downloading, downloaded or on trial."
    )
    percent: int
    changed: datetime | None
    detail: str


def _pairs(text: str) -> dict[str, str | int]:
    lines = [line.partition("=") for line in text.splitlines() if line.strip()]
    if not all(sign for _, sign, _ in lines):
        raise InputError("give each other setting as NAME=VALUE, on a line of its own")
    return {name.strip(): value.strip() for name, _, value in lines}


@router.get("", response_model=list[BoardUpdateAnswer])
def list_progress(depot: DepotOfApp) -> object:
    """List each board's firmware, and how far its latest update has come."""
    return depot.updates.progress()


@router.get("/images", response_model=list[ImageAnswer])
def list_images(depot: DepotOfApp) -> object:
    """List the stored firmware images, newest first."""
    return depot.updates.images()


@router.post("/images", status_code=201)
def add_image(depot: DepotOfApp, user: Administrator, file: UploadFile) -> MessageAnswer:
    """Store an image from `wirewatch update build`, sent as the form field `file`."""
    image = FirmwareImage.parse(file.file.read(MAX_IMAGE_BYTES + 1), file.filename or "the file")
    depot.updates.add_image(image, by=user.name)
    return MessageAnswer(message=f"Stored firmware {image_title(image.version, image.id)}.")


@router.post("/firmware", status_code=201, response_model=ShipmentAnswer)
def send_firmware(depot: DepotOfApp, user: Administrator, body: FirmwareUpdateBody) -> object:
    """Send firmware to boards, in stages."""
    updates = depot.updates
    image = updates.image(body.image) if body.image else updates.installed_image()
    return depot.shipments.get(
        updates.send_firmware(image, by=user.name, boards=body.boards, trial_s=60 * body.trial_min)
    )


@router.post("/settings", status_code=201, response_model=ShipmentAnswer)
def send_settings(depot: DepotOfApp, user: Administrator, body: SettingsUpdateBody) -> object:
    """Change the given settings on boards, in stages. A board that then cannot connect goes back."""
    number = depot.updates.send_settings(
        body.changes(), body.ca_pem, by=user.name, boards=body.boards, trial_s=60 * body.trial_min
    )
    return depot.shipments.get(number)

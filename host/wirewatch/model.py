"""A device's trained model: its parameter block, its alarm limits and what training achieved."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer, field_validator

from wirewatch.errors import InputError
from wirewatch.files import replacing
from wirewatch.sites import check_device_name
from wirewatch_core import parameters

FORMAT_VERSION = 1
DAY_PARTS = 12
LARGEST_FILE_BYTES = 1 << 20

Method = Literal["wirewatch", "paper"]
_Positive = Annotated[float, Field(ge=0)]
_ByDayPart = Annotated[tuple[_Positive, ...], Field(min_length=DAY_PARTS, max_length=DAY_PARTS)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Limits(_Record):
    """How far a healthy device strays. Tuples have a value for each two hours from midnight UTC."""

    step_mm: _ByDayPart  # a sudden rise must surely exceed this
    restlessness_mm: _Positive  # how much the deviation changed from hour to hour
    band_mm: _ByDayPart  # about the curve, once the neighbours' shared deviation is taken off
    lone_band_mm: _ByDayPart
    creep_mm: _Positive  # for most of a day
    jam_mm: _Positive  # movement that the weights may fail to make
    band_per_wind: _Positive
    neighbour_gain: float
    steady_temperature_s: _Positive  # a temperature unchanged for longer is frozen
    slope_error_mm_per_k: _Positive


class Baseline(_Record):
    """The commissioning level, which retraining keeps."""

    since_s: int
    site: str  # tells another site of the same name from this one
    creep_mm: float = 0.0  # how far this model's curve lies above that level
    error_mm: _Positive = 0.0


class Summary(_Record):
    first_s: int
    last_s: int
    readings: int
    coldest_c: float
    hottest_c: float
    slope_mm_per_k: float
    rules: int
    # RMS error of five-minute means: the line alone, then with the network at each stage.
    line_error_mm: float
    unpruned_error_mm: float
    pruned_error_mm: float
    quantised_error_mm: float
    smallest_step_mm: float
    smallest_creep_mm: float


class Model(_Record):
    format_version: Literal[1] = 1
    device: str
    method: Method
    block: bytes
    limits: Limits | None  # the paper's method has a fixed rule
    baseline: Baseline
    summary: Summary
    warnings: tuple[str, ...] = ()

    @field_validator("block", mode="before")
    @classmethod
    def _check_block(cls, value: bytes | str) -> bytes:
        block = value if isinstance(value, bytes) else b64decode(str(value), validate=True)
        parameters.decode(block)
        return block

    @field_serializer("block")
    def _spell_block(self, block: bytes) -> str:
        return b64encode(block).decode()

    @cached_property
    def version(self) -> int:
        return parameters.decode(self.block).version

    def to_json(self) -> str:
        return self.model_dump_json(indent=1)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Model":
        try:
            model = cls.model_validate_json(text)
        except ValidationError as error:
            problems = {".".join(map(str, problem["loc"])): problem for problem in error.errors()}
            if newer := problems.get("format_version"):
                raise InputError(
                    f"the model has format {newer['input']}, and this release reads {FORMAT_VERSION}"
                ) from error
            field, problem = next(iter(problems.items()))
            raise InputError(f"not a valid device model: {field} {problem['msg']}") from error
        check_device_name(model.device)
        return model


def load_models(folder: Path | str) -> dict[str, Model]:
    """Read every DEVICE.json in a folder that `wirewatch train` wrote."""
    models: dict[str, Model] = {}
    for path in sorted(Path(folder).glob("[!.]*.json")):
        try:
            if path.stat().st_size > LARGEST_FILE_BYTES:
                raise InputError("too large to be a device model")
            model = Model.from_json(path.read_bytes())
            if model.device in models:
                raise InputError(f"a second model for {model.device}")
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        models[model.device] = model
    if not models:
        raise InputError(f"{folder} holds no models. `wirewatch train` writes them")
    return models


def save_models(models: Mapping[str, Model], folder: Path | str) -> None:
    for device, model in models.items():
        with replacing(Path(folder) / f"{device}.json") as scratch:
            scratch.write_text(model.to_json(), encoding="utf-8")

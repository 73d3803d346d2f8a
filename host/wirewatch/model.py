"""A stack's trained model: its parameter block, baseline, learned responses and training summary."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from wirewatch.baselines import Baseline
from wirewatch.durations import DAY_S
from wirewatch.errors import InputError
from wirewatch.files import replacing
from wirewatch.settings import FilterSettings
from wirewatch.sites import check_device_name
from wirewatch_core import parameters

FORMAT_VERSION = 2
LARGEST_FILE_BYTES = 1 << 20
_VERSION_1_LEVEL_ERROR = 1.0  # its level was the lowest of the day's curve, not the nights' mean

Method = Literal["wirewatch", "paper"]
_Positive = Annotated[float, Field(gt=0)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class LearnedResponses(_Record):
    """Where the engine's expectation starts from. It goes on learning."""

    revision: int
    nearest: tuple[str, ...]
    values: dict[str, tuple[float, ...]]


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


class StackModel(_Record):
    format_version: Literal[2] = 2
    device: str
    method: Method
    block: bytes
    baseline: Baseline  # the commissioning level, which retraining keeps
    geometry: str = ""  # tells another site of the same name from this one
    slope_error: _Positive = 0.05  # as a share of the slope
    steady_temperature_s: _Positive = DAY_S / 2  # a temperature unchanged for longer is frozen
    learned: LearnedResponses | None = None
    summary: Summary
    warnings: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        return (
            _from_version_1(fields)
            if isinstance(fields, dict) and fields.get("format_version") == 1
            else fields
        )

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
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes) -> "StackModel":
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


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had fixed alarm limits, and gave its baseline as a distance from the model's own curve."""
    try:
        settings = FilterSettings.of_parameters(parameters.decode(b64decode(fields["block"], validate=True)))
        old, limits, slope = fields["baseline"], fields["limits"], settings.slope_mm_per_k
        length_mm = settings.reference_mm - old["creep_mm"]
        error_mm = max(old["error_mm"], _VERSION_1_LEVEL_ERROR * fields["summary"]["line_error_mm"])
        new = {
            "format_version": 2,
            "baseline": Baseline(old["since_s"], settings.reference_c, length_mm, 0.0, error_mm),
            "geometry": " ".join(old["site"].split()[-4:]),
        }
        if limits:
            new["slope_error"] = limits["slope_error_mm_per_k"] / slope
            new["steady_temperature_s"] = limits["steady_temperature_s"]
    except (KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise ValueError(f"format 1 is damaged at {error}") from error
    return {name: value for name, value in fields.items() if name != "limits"} | new


def load_models(folder: Path | str) -> dict[str, StackModel]:
    """Read every DEVICE.json in a folder that `wirewatch train` wrote."""
    models: dict[str, StackModel] = {}
    for path in sorted(Path(folder).glob("[!.]*.json")):
        try:
            if path.stat().st_size > LARGEST_FILE_BYTES:
                raise InputError("too large to be a device model")
            model = StackModel.from_json(path.read_bytes())
            if model.device in models:
                raise InputError(f"a second model for {model.device}")
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        models[model.device] = model
    if not models:
        raise InputError(f"{folder} holds no models. `wirewatch train` writes them")
    return models


def save_models(models: Mapping[str, StackModel], folder: Path | str) -> None:
    for device, model in models.items():
        with replacing(Path(folder) / f"{device}.json") as scratch:
            scratch.write_text(model.to_json(), encoding="utf-8")

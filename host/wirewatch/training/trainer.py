"""From healthy logs to models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from wirewatch.alarms import line_of
from wirewatch.alarms.expectation.shifts import FLOOR_MM
from wirewatch.alarms.slots import SLOT_S
from wirewatch.baselines import Baseline
from wirewatch.durations import DAY_S, HOUR_S, MINUTE_S
from wirewatch.errors import InputError
from wirewatch.filtering import HostFilter, bend_mm
from wirewatch.model import Method, StackModel, Summary
from wirewatch.settings import FilterSettings
from wirewatch.sites import Site
from wirewatch.training.baseline import carry_baseline, geometry
from wirewatch.training.blocks import Blocks
from wirewatch.training.curve import CurveFit, fit_curve
from wirewatch.training.health import NOT_HEALTHY, health_warnings
from wirewatch.training.line import fit_line, usable_readings
from wirewatch.training.paper import fit_paper
from wirewatch.training.responses import learn_responses
from wirewatch.training.stretch import candidate_stretches
from wirewatch.work import Work
from wirewatch_core import parameters, step
from wirewatch_core.errors import FormatError

FEWEST_HOURS = 20
FEWEST_SLOTS = 20
LEAST_RANGE_K = 0.5
LEAST_SLOPE_MM_PER_K = 1.0
LONGEST_LENGTH_MM = 20_000
LEAST_STEADY_S = 30 * MINUTE_S
MOST_STRETCHES_TRIED = 12


@dataclass(frozen=True)
class TrainedModels:
    models: dict[str, StackModel] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # why a device has no model


@dataclass(frozen=True)
class _Fitted:
    model: StackModel
    log: np.ndarray  # with any jumps and creep taken out

    @property
    def faults(self) -> int:
        return sum(warning.startswith(NOT_HEALTHY) for warning in self.model.warnings)


def _check_log(readings: np.ndarray) -> None:
    usable = readings[usable_readings(readings)]
    hours = np.ptp(usable["time_s"]) / HOUR_S if len(usable) else 0
    if hours < FEWEST_HOURS or len(np.unique(usable["time_s"] // SLOT_S)) < FEWEST_SLOTS:
        raise InputError(
            f"{len(usable)} usable readings over {hours:.1f} h are too few: training needs a whole day"
        )
    if np.ptp(usable["temperature_c"]) < LEAST_RANGE_K:
        raise InputError("the temperature hardly changes, so the sensor may be frozen")
    if np.median(np.abs(usable["displacement_mm"])) > LONGEST_LENGTH_MM:
        raise InputError(f"the displacement is over {LONGEST_LENGTH_MM} mm. Is it in another unit?")


def _steady_temperature_s(readings: np.ndarray) -> float:
    """Ten times as long as this sensor usually repeats a value, which depends on its resolution."""
    time_s, temperature_c = readings["time_s"], readings["temperature_c"]
    changed_s = np.maximum.accumulate(
        np.where(np.diff(temperature_c, prepend=np.nan) == 0, time_s[0], time_s)
    )
    usual_s = float(np.quantile(time_s - changed_s, 0.9))
    return min(DAY_S, max(LEAST_STEADY_S, 10 * usual_s, 4 * float(np.median(np.diff(time_s)))))


def _fit(device: str, readings: np.ndarray, site: Site | None, method: Method) -> _Fitted:
    _check_log(readings)
    fields: dict[str, Any] = {}
    log = readings.copy()
    log["filtered_mm"] = np.nan
    if method == "paper":
        curve = fit_paper(readings)
    else:
        line = fit_line(readings, site)
        slope = line.settings.slope_mm_per_k
        if slope < max(LEAST_SLOPE_MM_PER_K, site.slope_mm_per_k / 3 if site else 0):
            cause = (
                "the encoder counts backwards. For heights above the ground, give --column height_mm=HEADER"
                if slope < -LEAST_SLOPE_MM_PER_K
                else "they are jammed, or a column needs --unit"
            )
            raise InputError(f"the weights move {slope:.1f} mm per K of warming, as if {cause}")
        curve = fit_curve(readings, line)
        log["displacement_mm"] -= np.interp(readings["time_s"], line.blocks.time_s, line.excluded_mm)
        fields = {
            "slope_error": line.slope_error_mm_per_k / slope,
            "warnings": health_warnings(readings, site, line, curve),
        }
    try:
        block = curve.settings.block(curve.network.words(carry_offset=method != "paper"))
    except FormatError as error:
        raise InputError(f"the fit is beyond what a device can run: {error}") from error
    summary = _summary(readings, curve, block)
    model = StackModel(
        device=device,
        method=method,
        block=block,
        baseline=Baseline(summary.first_s, curve.settings.reference_c, float(curve.settings.reference_mm)),
        geometry=geometry(site),
        steady_temperature_s=_steady_temperature_s(readings),
        summary=summary,
        **fields,
    )
    return _Fitted(model, log)


def _fit_healthy_stretch(
    device: str, readings: np.ndarray, site: Site | None, method: Method, work: Sequence[Work]
) -> _Fitted:
    """The first stretch that shows no fault, or else the one that shows fewest."""
    fits, errors = [], []
    for stretch in candidate_stretches(readings, work):
        try:
            fits.append(_fit(device, stretch, site, method))
        except InputError as error:
            errors.append(error)
        if fits and (not fits[-1].faults or len(fits) >= MOST_STRETCHES_TRIED):
            break
    if not fits:
        raise errors[0]
    return min(fits, key=lambda fitted: fitted.faults)


def _rms(values: np.ndarray) -> float:
    return round(float(np.sqrt(np.mean(values**2))), 3)


def _summary(readings: np.ndarray, curve: CurveFit, block: bytes) -> Summary:
    usable, network = readings[usable_readings(readings)], parameters.decode(block).network
    quantised_mm = bend_mm(np.array(network), np.round(curve.inputs * step.INPUT_ONE).astype(np.int64))
    return Summary(
        first_s=int(usable["time_s"][0]),
        last_s=int(usable["time_s"][-1]),
        readings=len(usable),
        coldest_c=float(usable["temperature_c"].min()),
        hottest_c=float(usable["temperature_c"].max()),
        slope_mm_per_k=round(curve.settings.slope_mm_per_k, 2),
        rules=int(curve.network.enabled.sum()),
        line_error_mm=_rms(curve.bend_mm),
        unpruned_error_mm=_rms(curve.bend_mm - curve.unpruned_bend_mm),
        pruned_error_mm=_rms(curve.bend_mm - curve.network.output_mm(curve.inputs)),
        quantised_error_mm=_rms(curve.bend_mm - quantised_mm),
        smallest_step_mm=FLOOR_MM,
        smallest_creep_mm=FLOOR_MM,
    )


# The matrices are small, so threads only wait for each other: ten times slower on a busy machine.
@threadpool_limits.wrap(1, "blas")
def train(
    readings: Mapping[str, np.ndarray],
    sites: Mapping[str, Site] | None = None,
    previous: Mapping[str, StackModel] | None = None,
    method: Method = "wirewatch",
    work: Mapping[str, Sequence[Work]] | None = None,
    baselines: Mapping[str, Sequence[Baseline]] | None = None,
) -> TrainedModels:
    """Train a model for each device's READING array, on a healthy stretch of it.

    `previous` models hand on their baselines. A new stack's level is measured against the `baselines` of its
    neighbours, which takes that day's weather out of it.
    """
    sites, previous, work, training = sites or {}, previous or {}, work or {}, TrainedModels()
    lines: dict[tuple[str | None, str], list[str]] = {}
    for device in readings:
        line = line_of(sites.get(device))
        lines.setdefault((line, "" if line else device), []).append(device)
    with tqdm(total=len(readings), desc="Training", unit="device", disable=None, delay=2, leave=False) as bar:
        for devices in lines.values():
            models, logs = {}, {}
            for device in devices:
                try:
                    fitted = _fit_healthy_stretch(
                        device, readings[device], sites.get(device), method, work.get(device, ())
                    )
                    models[device], logs[device] = fitted.model, fitted.log
                except InputError as error:
                    training.failures[device] = str(error)
                bar.update()
            if models and method != "paper":
                models = learn_responses(models, logs, sites, baselines or {})
            for device, model in models.items():
                training.models[device] = carry_baseline(model, previous.get(device), work.get(device, ()))
    return training


def model_error_mm(
    model: StackModel, readings: np.ndarray, baselines: Sequence[Baseline] = ()
) -> tuple[float, float]:
    """Return the median and RMS distance of five-minute means from where the model puts healthy weights.

    Each reading is compared with the baseline of its time. Both are NaN if no reading is usable.
    """
    block = parameters.decode(model.block)
    trace, settings = HostFilter(block).run(readings), FilterSettings.of_parameters(block)
    usable = usable_readings(readings) & (trace["is_outlier"] == 0)
    if not usable.any():
        return float("nan"), float("nan")
    error_mm = trace["corrected_mm"] - trace["line_mm" if model.method == "paper" else "curve_mm"]
    baselines = sorted(baselines, key=lambda baseline: baseline.since_s) or [model.baseline]
    offsets_mm = np.array([each.length_mm - settings.line_mm(each.temperature_c) for each in baselines])
    error_mm -= offsets_mm[
        np.searchsorted([each.since_s for each in baselines[1:]], readings["time_s"], "right")
    ]
    means_mm = Blocks(readings["time_s"], usable).mean(error_mm)
    return round(float(np.median(means_mm)), 3), _rms(means_mm)

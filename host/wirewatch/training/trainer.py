"""From healthy logs to models."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from wirewatch.alarms.meter import Meter
from wirewatch.alarms.slots import HOUR_S, SLOT_S
from wirewatch.alarms.steps import STAYED_SHARE
from wirewatch.alarms.view import FLOOR_MM
from wirewatch.errors import InputError
from wirewatch.filtering import HostFilter, bend_mm
from wirewatch.model import Limits, Method, Model, Summary
from wirewatch.sites import Site
from wirewatch.training.baseline import carry_baseline
from wirewatch.training.blocks import Blocks
from wirewatch.training.curve import CurveFit, fit_curve
from wirewatch.training.health import health_warnings
from wirewatch.training.limits import Healthy, learn_limits, shared_deviations_k
from wirewatch.training.line import fit_line, usable_readings
from wirewatch.training.paper import fit_paper
from wirewatch_core import parameters, step
from wirewatch_core.errors import FormatError

FEWEST_HOURS = 20
FEWEST_SLOTS = 48
LEAST_RANGE_K = 0.5
LEAST_SLOPE_MM_PER_K = 1.0
LONGEST_LENGTH_MM = 20_000


@dataclass(frozen=True)
class Training:
    models: dict[str, Model] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # why a device has no model


@dataclass(frozen=True)
class _Fitted:
    curve: CurveFit
    block: bytes
    warnings: list[str] = field(default_factory=list)
    healthy: Healthy | None = None
    step_error_mm: float = 0.0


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


def _fit(readings: np.ndarray, site: Site | None, method: Method) -> _Fitted:
    _check_log(readings)
    if method == "paper":
        curve = fit_paper(readings)
        return _Fitted(curve, curve.settings.block(curve.network.words(carry_offset=False)))

    line = fit_line(readings, site)
    slope = line.settings.slope_mm_per_k
    if slope < max(LEAST_SLOPE_MM_PER_K, site.slope_mm_per_k / 3 if site else 0):
        cause = (
            "the encoder counts backwards"
            if slope < -LEAST_SLOPE_MM_PER_K
            else "they are jammed, or a column needs --unit"
        )
        raise InputError(f"the weights move {slope:.1f} mm per K of warming, as if {cause}")
    curve = fit_curve(readings, line)
    block = curve.settings.block(curve.network.words(carry_offset=True))

    mended = readings.copy()
    mended["displacement_mm"] -= np.interp(readings["time_s"], line.blocks.time_s, line.excluded_mm)
    mended["filtered_mm"] = np.nan
    measured = Meter(parameters.decode(block)).measure(mended)
    healthy = Healthy.of(curve.settings, line.slope_error_mm_per_k, readings["time_s"], measured)
    errors_mm = (measured.steps["size_mm"] - measured.steps["at_least_mm"])[measured.steps["size_mm"] > 0]
    step_error_mm = float(np.median(errors_mm)) if len(errors_mm) else 0.0
    return _Fitted(curve, block, health_warnings(readings, site, line, curve), healthy, step_error_mm)


def _rms(values: np.ndarray) -> float:
    return round(float(np.sqrt(np.mean(values**2))), 3)


def _summary(readings: np.ndarray, fitted: _Fitted, limits: Limits | None) -> Summary:
    curve, usable = fitted.curve, readings[usable_readings(readings)]
    network = parameters.decode(fitted.block).network
    quantised_mm = bend_mm(np.array(network), np.round(curve.inputs * step.INPUT_ONE).astype(np.int64))
    smallest_step_mm = smallest_creep_mm = FLOOR_MM
    if limits:
        step_mm = max(limits.step_mm)
        smallest_step_mm = max(FLOOR_MM, step_mm / STAYED_SHARE, step_mm + fitted.step_error_mm)
        smallest_creep_mm = max(FLOOR_MM, limits.creep_mm)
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
        smallest_step_mm=round(smallest_step_mm),
        smallest_creep_mm=round(smallest_creep_mm),
    )


# The matrices are small, so threads only wait for each other: ten times slower on a busy machine.
@threadpool_limits.wrap(1, "blas")
def train(
    readings: Mapping[str, np.ndarray],
    sites: Mapping[str, Site] | None = None,
    previous: Mapping[str, Model] | None = None,
    method: Method = "wirewatch",
) -> Training:
    """Train a model for each device's READING array. `previous` models hand on their baselines."""
    sites, previous = sites or {}, previous or {}
    training, fits = Training(), {}
    for device, log in tqdm(readings.items(), "Training", unit="device", disable=None, delay=2, leave=False):
        try:
            fits[device] = _fit(log, sites.get(device), method)
        except InputError as error:
            training.failures[device] = str(error)
        except FormatError as error:
            training.failures[device] = f"the fit is beyond what a device can run: {error}"

    shared_k = shared_deviations_k(
        {device: fit.healthy for device, fit in fits.items() if fit.healthy}, sites
    )
    for device, fitted in fits.items():
        limits = learn_limits(fitted.healthy, shared_k[device]) if fitted.healthy else None
        earlier = previous.get(device) if limits else None
        baseline, warnings = carry_baseline(fitted.block, readings[device], sites.get(device), earlier)
        training.models[device] = Model(
            device=device,
            method=method,
            block=fitted.block,
            limits=limits,
            baseline=baseline,
            summary=_summary(readings[device], fitted, limits),
            warnings=(*fitted.warnings, *warnings),
        )
    return training


def curve_error_mm(model: Model, readings: np.ndarray) -> float:
    """The RMS distance of five-minute means from the model's own curve. NaN if no reading is usable."""
    trace = HostFilter(parameters.decode(model.block)).run(readings)
    usable = usable_readings(readings) & (trace["is_outlier"] == 0)
    if not usable.any():
        return float("nan")
    curve_mm = trace["line_mm" if model.method == "paper" else "curve_mm"]
    return _rms(Blocks(readings["time_s"], usable).mean(trace["corrected_mm"] - curve_mm))

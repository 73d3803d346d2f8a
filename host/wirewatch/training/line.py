"""The physical part of the healthy curve: the line in smoothed temperature, rope deflection and friction."""

from dataclasses import dataclass, replace

import numpy as np

from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.filtering import HostFilter, hold_back
from wirewatch.settings import TYPICAL_LAG, FilterSettings
from wirewatch.sites import Site
from wirewatch.training.blocks import Blocks, by_time_of_day, robust_spread
from wirewatch_core import parameters
from wirewatch_core.filter import COLDEST_CC, HOTTEST_CC
from wirewatch_core.units import CC_PER_C

SITE_SLOPE_ERROR = 0.05  # anchor distances and expansion coefficients are nominal
LEAST_SLOPE_ERROR = 0.005
SCATTER_PER_SHAKE = 1.15  # the filter's noise variances assume this
FRICTIONS_MM = (0.0, 3.0, 6.0, 9.0, 12.0, 16.0, 22.0, 30.0, 40.0)
LEAST_SHIFT_MM = 20
LEAST_TREND_MM = 10
TREND_DAYS = 5
MOST_SHIFTS = 12

# Columns of the regression. Shifts and the trend follow these.
_CONSTANT, _SLOPE, _LAG_DIFFERENCES, _WIND, _TRAIN_DEFLECTION, _TRAIN_HEAT = 0, 1, slice(2, 5), 5, 6, 7
_DAILY = slice(8, 12)
_OTHER_LAGS = [lag for lag in range(parameters.LAG_COUNT) if lag != TYPICAL_LAG]


@dataclass(frozen=True)
class LineFit:
    settings: FilterSettings
    slope_error_mm_per_k: float
    blocks: Blocks
    weights: np.ndarray  # of each block: one over its standard error
    bend_mm: np.ndarray  # of each block: what is left for the network to learn
    shifts: list[tuple[float, float]]  # the time and size of each lasting jump, which was left out
    trend_mm: float  # steady lengthening over the whole log, which was left out
    excluded_mm: np.ndarray  # of each block: the shifts and the trend


def usable_readings(readings: np.ndarray) -> np.ndarray:
    temperature_cc = readings["temperature_c"] * CC_PER_C
    plausible = (temperature_cc >= COLDEST_CC) & (temperature_cc <= HOTTEST_CC)
    return plausible & np.isfinite(readings["displacement_mm"])


def rough_line(readings: np.ndarray, site: Site | None) -> FilterSettings:
    """A line from medians of three-hour changes, which no jump or fault can pull far."""
    good = readings[usable_readings(readings)]
    temperature_c, length_mm = good["temperature_c"], good["displacement_mm"]
    if site:
        slope = site.slope_mm_per_k
    else:
        later = np.searchsorted(good["time_s"], good["time_s"] + 3 * HOUR_S).clip(max=len(good) - 1)
        warming_k = temperature_c[later] - temperature_c
        telling = np.abs(warming_k) >= max(np.median(np.abs(warming_k)), 0.01)
        slopes = (length_mm[later] - length_mm)[telling] / warming_k[telling]
        slope = float(np.median(slopes).clip(-300, 300)) if telling.any() else 0.0
    reference_c = round(float(np.median(temperature_c)), 2)
    return FilterSettings.of_line(
        reference_c, np.median(length_mm - slope * (temperature_c - reference_c)), slope
    )


def _vibration_gain(readings: np.ndarray) -> float:
    """Sensors scale vibration differently, so measure it against the scatter of the readings."""
    vibration_mm = readings["vibration_mm"][1:-1]
    scatter_mm = np.diff(readings["displacement_mm"], 2) / np.sqrt(6)
    telling = (vibration_mm > 0) & np.isfinite(scatter_mm) & (np.diff(readings["time_s"])[1:] <= 120)
    if telling.sum() < 100:
        return 1.0
    return float(
        np.clip(robust_spread(scatter_mm[telling] / vibration_mm[telling]) / SCATTER_PER_SHAKE, 1, 16)
    )


def _regressors(trace: np.ndarray, time_s: np.ndarray, has_vibration: bool) -> np.ndarray:
    typical = trace["lags_k"][:, [TYPICAL_LAG]]
    angles = np.outer(time_s % DAY_S, (1, 2)) * (2 * np.pi / DAY_S)
    return np.c_[
        np.ones(len(trace)),
        typical,
        trace["lags_k"][:, _OTHER_LAGS] - typical,
        trace["wind_mm"],
        trace["train_bias_mm"],
        # Without it the jumps of the displacement stand in, and the curve must not follow those.
        trace["train_warmth_mm"] * has_vibration,
        np.sin(angles),
        np.cos(angles),
    ]


class _Regression:
    """Weighted least squares with priors, reweighted so that sun, storms and faults count for little."""

    def __init__(self, columns: np.ndarray, time_s: np.ndarray, rough_slope: float) -> None:
        self.columns = columns
        self._time_s = time_s
        self._scale_mm = max(abs(rough_slope), 5.0)
        self.slope_prior = (rough_slope, 10 * self._scale_mm)
        self.weights = np.full(len(columns), 1 / self._scale_mm)

    def solve(self, length_mm: np.ndarray) -> np.ndarray:
        spreads = np.full(self.columns.shape[1], 1e5)
        spreads[[_SLOPE, _WIND, _TRAIN_DEFLECTION, _TRAIN_HEAT]] = self.slope_prior[1], 3, 10, 20
        spreads[_LAG_DIFFERENCES] = self._scale_mm / 2
        spreads[_DAILY] = self._scale_mm
        # Errors last about an hour, so an hour of blocks is one observation.
        blocks_per_hour = max(1.0, HOUR_S / np.median(np.diff(self._time_s)))
        weighted = self.columns * (self.weights**2 / blocks_per_hour)[:, None]
        pull = weighted.T @ length_mm
        pull[_SLOPE] += self.slope_prior[0] / self.slope_prior[1] ** 2
        precision = weighted.T @ self.columns + np.diag(spreads**-2.0)
        coefficients = np.linalg.solve(precision, pull)
        for column in (_TRAIN_HEAT, _TRAIN_DEFLECTION, _WIND):
            if coefficients[column] < 0:  # vibration cannot shorten the rope or cool the wire
                precision[column, column] += 1e12
                coefficients = np.linalg.solve(precision, pull)

        self.residual_mm = length_mm - self.columns @ coefficients
        # Weather lasts for days, so the slope's error comes from how much whole days disagree.
        slope_covariance = np.linalg.inv(precision)[_SLOPE]
        influence = weighted @ slope_covariance * self.residual_mm
        by_day = np.bincount(((self._time_s - self._time_s[0]) // DAY_S).astype(int), influence)
        self.slope_error = float(np.sqrt(2 * (by_day**2).sum() + slope_covariance[_SLOPE]))
        return coefficients

    def reweigh(self) -> None:
        size_mm = np.abs(self.residual_mm)
        usual_mm = 1.5 * by_time_of_day(self._time_s, size_mm, 12, 0.5) + 0.5
        error_mm = np.hypot(
            usual_mm[(self._time_s % DAY_S * 12 // DAY_S).astype(int)], self.columns[:, _WIND] / 2
        )
        self.weights = 1 / error_mm / np.hypot(1, (size_mm / error_mm / 4) ** 2)


def _lasting_jumps(time_s: np.ndarray, residual_mm: np.ndarray) -> list[float]:
    """When the level jumped and stayed there, as it does at a fault or a repair."""
    width = max(4, round(2 * HOUR_S / np.median(np.diff(time_s))))
    if len(time_s) < 4 * width:
        return []
    levels = np.median(np.lib.stride_tricks.sliding_window_view(residual_mm, width), axis=1)
    lasting = levels[width:] - levels[:-width]
    sudden = (residual_mm[2:] - residual_mm[:-2])[width - 2 : len(time_s) - width - 1]
    size_mm = np.minimum(np.abs(lasting), np.abs(sudden)) * (lasting * sudden > 0)
    least_mm = max(LEAST_SHIFT_MM, 3 * np.quantile(np.abs(lasting), 0.9))
    times_s: list[float] = []
    while size_mm.max() > least_mm and len(times_s) < MOST_SHIFTS:
        index = int(size_mm.argmax())
        times_s.append(time_s[index + width])
        size_mm[max(0, index - width) : index + width] = 0
    return sorted(times_s)


def fit_line(readings: np.ndarray, site: Site | None) -> LineFit:
    rough = replace(rough_line(readings, site), vibration_gain=_vibration_gain(readings))
    trace = HostFilter(parameters.decode(rough.block())).run(readings)
    blocks = Blocks(readings["time_s"], usable_readings(readings) & (trace["is_outlier"] == 0))
    regressors = _regressors(trace, readings["time_s"], bool(np.isfinite(readings["vibration_mm"]).any()))
    columns, length_mm = blocks.mean(regressors), blocks.mean(readings["displacement_mm"])
    physical = slice(columns.shape[1])

    jumps_s = _lasting_jumps(blocks.time_s, length_mm - blocks.mean(trace["line_mm"]) - 2 * columns[:, _WIND])
    elapsed = (blocks.time_s - blocks.time_s[0]) / np.ptp(blocks.time_s)
    may_trend = np.ptp(blocks.time_s) >= TREND_DAYS * DAY_S
    faults = np.c_[blocks.time_s[:, None] >= np.array(jumps_s), elapsed * may_trend]
    regression = _Regression(np.c_[columns, faults], blocks.time_s, rough.slope_mm_per_k)
    for _ in range(3):
        coefficients = regression.solve(length_mm)
        regression.reweigh()
    if abs(coefficients[-1]) < max(LEAST_TREND_MM, 3 * robust_spread(regression.residual_mm)):
        regression.columns[:, -1] = 0

    def roughness(freed_mm: np.ndarray) -> float:
        regression.solve(freed_mm)
        changes_mm = regression.residual_mm[3:] - regression.residual_mm[:-3]
        return float(np.abs(changes_mm * regression.weights[3:]).mean())

    shake_mm = np.ascontiguousarray(trace["shake_mm"])
    for _ in range(2):
        on_wire = coefficients[physical].copy()
        on_wire[[_WIND, _TRAIN_DEFLECTION]] = 0
        free_mm = regressors @ on_wire
        trials_mm = [
            length_mm - blocks.mean(hold_back(free_mm, each, shake_mm) - free_mm) for each in FRICTIONS_MM
        ]
        # The first minimum: on a short log a huge dead band can also mimic the day's shape.
        rising = np.flatnonzero(np.diff([roughness(trial_mm) for trial_mm in trials_mm]) > 0)
        best = rising[0] if len(rising) else -1
        friction_mm, freed_mm = FRICTIONS_MM[best], trials_mm[best]
        coefficients = regression.solve(freed_mm)
        regression.reweigh()

    slope, slope_error = coefficients[_SLOPE], regression.slope_error
    site_error = SITE_SLOPE_ERROR * abs(rough.slope_mm_per_k)
    if site and abs(slope - site.slope_mm_per_k) < 4 * np.hypot(slope_error, site_error):
        trust = slope_error**2 / (slope_error**2 + site_error**2)
        slope, slope_error = slope + trust * (site.slope_mm_per_k - slope), site_error * np.sqrt(trust)
    regression.slope_prior = (slope, 1e-4)
    coefficients = regression.solve(freed_mm)

    # The line is the level without sun, since other seasons fall back on it and have other suns.
    daily_mm = columns[:, _DAILY] @ coefficients[_DAILY]
    differences = coefficients[_LAG_DIFFERENCES]
    settings = replace(
        rough,
        reference_mm=coefficients[_CONSTANT] + daily_mm.min(),
        lag_slopes_mm_per_k=tuple(np.insert(differences, TYPICAL_LAG, slope - differences.sum())),
        wind_deflection=float(np.clip(coefficients[_WIND], 0, 60)),
        train_deflection=float(np.clip(coefficients[_TRAIN_DEFLECTION], 0, 250)),
        train_heat=float(np.clip(coefficients[_TRAIN_HEAT], 0, 250)),
        friction_mm=friction_mm,
    )
    excluded = coefficients[physical.stop :]
    return LineFit(
        settings=settings,
        slope_error_mm_per_k=max(slope_error, LEAST_SLOPE_ERROR * abs(slope)),
        blocks=blocks,
        weights=regression.weights,
        bend_mm=regression.residual_mm + daily_mm - daily_mm.min(),
        shifts=list(zip(jumps_s, excluded[:-1].tolist(), strict=True)),
        trend_mm=float(excluded[-1]),
        excluded_mm=regression.columns[:, physical.stop :] @ excluded,
    )

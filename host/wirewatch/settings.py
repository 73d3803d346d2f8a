"""A filter's settings in physical units, and their quantisation into a parameter block."""

from dataclasses import dataclass

import numpy as np

from wirewatch_core import parameters, step
from wirewatch_core.units import CC_PER_C

TYPICAL_LAG = 1  # a contact wire follows the air by about five minutes


@dataclass(frozen=True)
class FilterSettings:
    """The fields of `wirewatch_core.parameters.SETTING_FIELDS`, which explains each."""

    reference_c: float
    reference_mm: float
    lag_slopes_mm_per_k: tuple[float, ...]
    drifts_mm2: tuple[float, ...] = (2.0,) * parameters.DRIFT_COUNT
    paper_method: bool = False
    day_start_s: int = 0
    x1_scale: float = 0.0
    x2_scale: float = 0.0
    vibration_gain: float = 1.0
    wind_deflection: float = 0.0
    train_deflection: float = 0.0
    train_heat: float = 0.0
    friction_mm: float = 0.0

    @classmethod
    def of_line(cls, reference_c: float, reference_mm: float, slope_mm_per_k: float) -> "FilterSettings":
        slopes = tuple(slope_mm_per_k * (lag == TYPICAL_LAG) for lag in range(parameters.LAG_COUNT))
        return cls(reference_c, reference_mm, slopes)

    @classmethod
    def of_parameters(cls, block: parameters.Parameters) -> "FilterSettings":
        words = block.settings
        ratios = [word / parameters.RATIO_ONE for word in words]
        return cls(
            reference_c=words[parameters.REFERENCE_CC] / CC_PER_C,
            reference_mm=words[parameters.REFERENCE_LENGTH] / step.LENGTH_PER_MM,
            lag_slopes_mm_per_k=tuple(ratios[parameters.LAG_SLOPES : parameters.DRIFTS]),
            drifts_mm2=tuple(word / step.VARIANCE_PER_MM2 for word in words[parameters.DRIFTS :]),
            paper_method=bool(words[parameters.PAPER_METHOD]),
            day_start_s=words[parameters.DAY_START_S],
            x1_scale=ratios[parameters.X1_SCALE],
            x2_scale=ratios[parameters.X2_SCALE],
            vibration_gain=ratios[parameters.VIBRATION_GAIN],
            wind_deflection=ratios[parameters.WIND_DEFLECTION],
            train_deflection=ratios[parameters.TRAIN_DEFLECTION],
            train_heat=ratios[parameters.TRAIN_HEAT],
            friction_mm=words[parameters.FRICTION] / step.LENGTH_PER_MM,
        )

    @property
    def slope_mm_per_k(self) -> float:
        return sum(self.lag_slopes_mm_per_k)

    def line_mm(self, temperature_c: float) -> float:
        return self.reference_mm + self.slope_mm_per_k * (temperature_c - self.reference_c)

    def block(self, network: list[int] | None = None) -> bytes:
        """Quantise. With no network the curve is the straight line."""
        ratios = (
            self.x1_scale,
            self.x2_scale,
            self.vibration_gain,
            self.wind_deflection,
            self.train_deflection,
            self.train_heat,
        )
        words = np.r_[
            self.paper_method,
            self.reference_c * CC_PER_C,
            self.reference_mm * step.LENGTH_PER_MM,
            self.day_start_s,
            np.multiply(ratios, parameters.RATIO_ONE),
            self.friction_mm * step.LENGTH_PER_MM,
            np.multiply(self.lag_slopes_mm_per_k, parameters.RATIO_ONE),
            np.minimum(np.multiply(self.drifts_mm2, step.VARIANCE_PER_MM2), step.VARIANCE_MAX),
        ]
        return parameters.encode(words.round().astype(int).tolist(), network or parameters.default().network)

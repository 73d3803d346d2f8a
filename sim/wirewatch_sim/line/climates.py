"""The climates and spells of weather to choose from. The figures are typical, not any one station's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Climate:
    latitude_deg: float
    longitude_deg: float
    mean_c: float
    seasonal_swing_k: float  # from the yearly mean to midsummer
    clear_day_range_k: float  # from dawn to afternoon under a clear summer sky
    variability_k: float  # standard deviation between air masses
    wind_ms: float  # mean, at the height of the wire
    cloud_cover: float
    humidity_pct: float


CLIMATES = {
    "maritime": Climate(53, 5, 10, 7.5, 11, 2.8, 3.8, 0.62, 80),
    "continental": Climate(45, 126, 5, 20, 14, 4.0, 3.0, 0.42, 62),
    "subtropical": Climate(29, 113, 18, 12, 10, 3.0, 2.2, 0.60, 78),
    "desert": Climate(27, 45, 25, 11, 17, 2.2, 3.2, 0.12, 25),
    "highland": Climate(34, 93, -1, 11, 18, 3.2, 4.2, 0.35, 45),
    "southern": Climate(-35, 147, 16, 8, 15, 3.0, 3.2, 0.38, 60),
}


@dataclass(frozen=True)
class WeatherAnomaly:
    """How a period departs from its climate."""

    warming_k: float = 0.0
    wind_factor: float = 1.0
    clouding: float = 0.0  # added to the cover
    gales_per_week: float = 0.15


SPELLS = {
    "usual": WeatherAnomaly(),
    "cold-snap": WeatherAnomaly(warming_k=-14, clouding=-0.15),
    "heat-wave": WeatherAnomaly(warming_k=10, wind_factor=0.7, clouding=-0.35, gales_per_week=0),
    "calm": WeatherAnomaly(wind_factor=0.5, gales_per_week=0),
    "storms": WeatherAnomaly(wind_factor=1.3, clouding=0.15, gales_per_week=2),
    "sunny": WeatherAnomaly(clouding=-0.5),
    "overcast": WeatherAnomaly(clouding=0.5),
}

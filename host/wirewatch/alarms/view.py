"""One slot as the judges see it: against the baseline, the neighbours and the limits."""

from dataclasses import dataclass

FLOOR_MM = 20.0  # with FLOOR_S, the published rule: nothing smaller or shorter raises an aging alarm
FLOOR_S = 600


@dataclass(slots=True)
class View:
    now_s: int  # the reading at which it is judged
    time_s: float
    length_mm: float
    line_mm: float
    lone_deviation_mm: float  # from the curve
    shared_mm: float  # the part of it that the neighbours show too
    has_neighbours: bool
    band_mm: float
    doubt_mm: float  # how wrong the curve may be all day, at this temperature and in this wind
    wind_mm: float
    is_moving: bool

    @property
    def deviation_mm(self) -> float:
        return self.lone_deviation_mm - self.shared_mm

    @property
    def expected_mm(self) -> float:
        return self.length_mm - self.deviation_mm

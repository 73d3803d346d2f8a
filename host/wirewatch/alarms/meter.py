"""Runs everything that looks at single readings: the filter, the step and jump finders, and the slots."""

from dataclasses import dataclass

import numpy as np

from wirewatch.alarms.jumps import JUMP_FIELDS, JUMP_STATE, TYPICAL_SLOPE_MM_PER_K, Jump, find_jumps
from wirewatch.alarms.slots import OPEN_SLOT_SIZE, SLOT_FIELDS, Slot, close_slots
from wirewatch.alarms.steps import STEP, STEP_STATE, find_steps
from wirewatch.filtering import HostFilter
from wirewatch.settings import Settings
from wirewatch_core.parameters import Parameters


@dataclass(frozen=True)
class Measured:
    trace: np.ndarray
    steps: np.ndarray
    slots: list[Slot]
    jumps: list[Jump]
    sudden_s: np.ndarray  # the last large movement before each reading


class Meter:
    def __init__(self, block: Parameters, ground_mm: float | None = None) -> None:
        self.version = block.version
        self.settings = Settings.of_parameters(block)
        self._ground_mm = float(ground_mm or np.nan)
        self._slope_mm_per_k = abs(self.settings.slope_mm_per_k) or TYPICAL_SLOPE_MM_PER_K
        self._drifts_mm2 = np.array(self.settings.drifts_mm2)
        self._filter = HostFilter(block)
        self._steps = np.zeros(1, STEP_STATE)
        self._jumps = np.zeros(1, JUMP_STATE)
        self._open_slot = np.zeros(OPEN_SLOT_SIZE)

    @property
    def last_sudden_movement_s(self) -> float:
        return float(self._jumps["sudden_s"][0])

    def measure(self, readings: np.ndarray) -> Measured:
        trace = self._filter.run(readings)
        # A device that runs these very parameters has done the filtering already.
        if self.version:
            is_own = (readings["parameter_version"] == self.version) & np.isfinite(readings["filtered_mm"])
            np.copyto(trace["filtered_mm"], readings["filtered_mm"], where=is_own)
        steps = np.zeros(len(readings), STEP)
        find_steps(self._steps, readings, trace, self._drifts_mm2, self.settings.day_start_s, steps)
        rows = np.empty((len(readings), SLOT_FIELDS))
        slots = rows[: close_slots(self._open_slot, readings, trace, rows)].tolist()
        return Measured(trace, steps, list(map(Slot._make, slots)), *self._find_jumps(self._jumps, readings))

    def peek_jumps(self, readings: np.ndarray) -> list[Jump]:
        """The jumps in readings that have come out of turn."""
        return self._find_jumps(self._jumps.copy(), readings)[0]

    def forget_level(self) -> None:
        """The next reading is no jump or step, wherever it lies."""
        self._jumps[:] = self._steps[:] = 0

    def _find_jumps(self, state: np.ndarray, readings: np.ndarray) -> tuple[list[Jump], np.ndarray]:
        rows, sudden_s = np.empty((len(readings), JUMP_FIELDS)), np.empty(len(readings))
        count = find_jumps(state, readings, self._slope_mm_per_k, self._ground_mm, rows, sudden_s)
        return list(map(Jump._make, rows[:count].tolist())), sudden_s

    def dump(self) -> list[bytes]:
        return [state.tobytes() for state in self._states()]

    def load(self, dumped: list[bytes], *, same_parameters: bool) -> None:
        """Under other parameters only the jump finder's state, which holds raw readings, still applies."""
        for state, raw in zip(self._states(), dumped, strict=True):
            if same_parameters or state is self._jumps:
                state[:] = np.frombuffer(raw, state.dtype)

    def _states(self) -> tuple[np.ndarray, ...]:
        return self._filter.words, self._steps, self._jumps, self._open_slot

"""Finds sudden lasting rises, which wind can hide from the filter for an hour.

This is the generalised likelihood ratio test of Willsky and Jones (1976). A Kalman filter assumes that
nothing has happened. For each moment of the last half hour, the size of step that best explains the
filter's innovations since then is kept, with its error.
"""

from typing import Any

import numba
import numpy as np

from wirewatch.alarms.reference import LONGEST_BLIND_S
from wirewatch_core.filter import BIAS_S, GUST_S
from wirewatch_core.units import COUNT_RESUMED, ZERO_SET

ONSET_S = 30
ONSETS = 60
LEAST_AGE_S = 900  # by then a train's pull on the rope has mostly gone
SIGMAS = 3
ABSORB_SIGMAS = 5
RESTART_MM = 500.0
# A train can look like a step at first, so the readings must also have stayed up since this age.
STAYED_FROM_S = 600
STAYED_SHARE = 0.8
RECENT_S = 150

STEP = np.dtype([("size_mm", "f8"), ("at_least_mm", "f8"), ("onset_s", "f8")])
STEP_STATE = np.dtype(
    [
        (name, "f8")
        for name in ("time_s", "gust", "level", "bias", "level_variance", "covariance", "bias_variance")
    ]
    + [("recent", "f8"), ("offset", "f8"), ("slow_offset", "f8")]
    + [
        (name, "f8", ONSETS)
        for name in (
            "onset_s",
            "in_level",
            "in_bias",
            "evidence",
            "information",
            "before",
            "lowest",
            "highest",
        )
    ]
)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def find_steps(states: Any, readings: Any, trace: Any, drifts_mm2: Any, day_start_s: int, steps: Any) -> None:
    """Fill `steps`, which starts as zeros, with the surest rise as of each reading."""
    state = states[0]
    # in_level and in_bias: how much of a 1 mm step the filter has since taken into each.
    onset_s, in_level, in_bias = state.onset_s, state.in_level, state.in_bias
    evidence, information = state.evidence, state.information
    # The level before each onset, and the least and most that readings have since lain above it.
    before, lowest, highest = state.before, state.lowest, state.highest
    for index in range(len(readings)):
        row, time_s = trace[index], readings[index].time_s
        residual = row.corrected_mm - row.curve_mm
        flags = readings[index]["flags"]
        if flags & ZERO_SET or (flags & COUNT_RESUMED and time_s - state.time_s > LONGEST_BLIND_S):
            state.time_s = 0
        if row.is_outlier or np.isnan(residual):
            continue
        interval_s = time_s - state.time_s
        is_new_onset = time_s // ONSET_S != state.time_s // ONSET_S
        if state.time_s == 0 or abs(residual - state.level) > RESTART_MM:
            state.level, state.bias, state.gust = residual, 0.0, row.shake_mm
            state.level_variance, state.covariance, state.bias_variance = 1e4, 0.0, 100.0
            state.recent = state.offset = state.slow_offset = residual
            interval_s = ONSET_S
            for onset in range(ONSETS):
                onset_s[onset] = 0
        state.time_s = time_s

        jolt = max(0.0, row.shake_mm - 1.2 * state.gust)
        state.gust += (row.shake_mm - state.gust) * interval_s / (interval_s + GUST_S)
        shake_squared = ((row.shake_mm + state.gust) / 2) ** 2
        decay = BIAS_S / (BIAS_S + interval_s)
        drift = drifts_mm2[(time_s - day_start_s) % 86400 * len(drifts_mm2) // 86400]
        state.level_variance += drift * interval_s / ONSET_S
        state.bias *= decay
        state.covariance *= decay
        state.bias_variance *= decay**2
        state.bias_variance += (1 - decay**2) * shake_squared + 6 * jolt**2 + 200 * (1 - decay) ** 4

        level_share = state.level_variance + state.covariance
        bias_share = state.bias_variance + state.covariance
        precision = 1 / (level_share + bias_share + 0.05 + 1.3 * shake_squared)
        innovation = residual - state.level - state.bias
        state.level += level_share * precision * innovation
        state.bias += bias_share * precision * innovation
        state.level_variance -= level_share * level_share * precision
        state.covariance -= level_share * bias_share * precision
        state.bias_variance -= bias_share * bias_share * precision

        if is_new_onset:
            onset = time_s // ONSET_S % ONSETS
            onset_s[onset] = time_s
            in_level[onset] = in_bias[onset] = evidence[onset] = information[onset] = 0.0
            before[onset], lowest[onset], highest[onset] = max(state.offset, state.slow_offset), np.inf, 0.0
        state.offset = row.filtered_mm - row.curve_mm
        state.slow_offset += (state.offset - state.slow_offset) * interval_s / (interval_s + BIAS_S)
        state.recent += (residual - state.recent) * interval_s / (interval_s + RECENT_S)
        likeliest, likelihood = 0, 0.0
        step = steps[index]
        for onset in range(ONSETS):
            age_s = time_s - onset_s[onset]
            if age_s > ONSET_S * ONSETS:
                continue
            signature = 1 - in_level[onset] - in_bias[onset] * decay
            in_level[onset] += level_share * precision * signature
            in_bias[onset] = in_bias[onset] * decay + bias_share * precision * signature
            evidence[onset] += signature * precision * innovation
            information[onset] += signature * precision * signature
            if evidence[onset] ** 2 > likelihood * information[onset]:
                likeliest, likelihood = onset, evidence[onset] ** 2 / information[onset]
            highest[onset] = max(highest[onset], state.recent - before[onset])
            if age_s >= STAYED_FROM_S:
                lowest[onset] = min(lowest[onset], state.recent - before[onset])
            if age_s >= LEAST_AGE_S and STAYED_SHARE * lowest[onset] > step.at_least_mm:
                size_mm = evidence[onset] / information[onset]
                stayed_mm = STAYED_SHARE * lowest[onset] - highest[onset] * np.exp(-age_s / BIAS_S)
                at_least_mm = min(size_mm - SIGMAS / np.sqrt(information[onset]), stayed_mm)
                step.at_least_mm = max(step.at_least_mm, at_least_mm)

        if step.at_least_mm > 0 and time_s - onset_s[likeliest] >= STAYED_FROM_S and evidence[likeliest] > 0:
            step.size_mm, step.onset_s = evidence[likeliest] / information[likeliest], onset_s[likeliest]
        else:
            step.at_least_mm = 0.0

        # A sure step that is about to be forgotten goes into the level, or it would be found again and again.
        is_expiring = time_s + max(interval_s, 2 * ONSET_S) - onset_s[likeliest] >= ONSET_S * ONSETS
        if likelihood > ABSORB_SIGMAS**2 and is_expiring and time_s - onset_s[likeliest] >= LEAST_AGE_S:
            size_mm = evidence[likeliest] / information[likeliest]
            state.level += size_mm * (1 - in_level[likeliest])
            state.bias -= size_mm * in_bias[likeliest]
            state.level_variance += (1 - in_level[likeliest]) ** 2 / information[likeliest]
            for onset in range(ONSETS):
                onset_s[onset] = 0

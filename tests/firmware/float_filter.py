"""The whole filter in floating point and physical units, written apart from the integer code."""

import numpy as np

from wirewatch.settings import FilterSettings
from wirewatch_core import parameters, step

LAGS_S = np.array([60, 300, 1200, 4800])
LARGEST_VARIANCE = step.VARIANCE_MAX / step.VARIANCE_PER_MM2


def network_mm(words, x):
    words = np.array(words, float)
    centres = words[step.CENTRES :][:9].reshape(3, 3) / step.INPUT_ONE
    inverse_widths = words[step.INVERSE_WIDTHS :][:9].reshape(3, 3) / step.INVERSE_WIDTH_ONE
    consequents = words[step.CONSEQUENTS :][:108].reshape(4, 27) / step.CONSEQUENT_PER_MM
    a, b, c = np.exp(-(((x[:, None] - centres) * inverse_widths) ** 2))
    weights = np.minimum.outer(np.minimum.outer(a, b), c).ravel() * words[step.ENABLED :][:27]
    outputs = consequents[0] + x @ consequents[1:]
    return weights @ outputs / (weights.sum() + words[step.FLOOR_WEIGHT] / step.FLOOR_WEIGHT_ONE)


def filter_in_floats(block, readings, outliers):
    """Return the filtered lengths, and where its own gate disagreed with `outliers`, which it follows.

    The readings are complete and less than five minutes apart.
    """
    decoded = parameters.decode(block)
    settings = FilterSettings.of_parameters(decoded)
    lags = np.full(4, readings["temperature_c"][0] - settings.reference_c)
    gust = wind = train_bias = warmth = bend = held = one_sided = last_s = run = 0
    state, covariance, filtered, disagreed = np.zeros(2), np.zeros((2, 2)), [], []
    for reading, is_outlier in zip(readings, outliers, strict=True):
        is_first, length = not filtered, reading["displacement_mm"]
        interval, last_s = min(reading["time_s"] - last_s, 86400), reading["time_s"]
        lags += (reading["temperature_c"] - settings.reference_c - lags) * interval / (interval + LAGS_S)
        line = settings.reference_mm + lags @ settings.lag_slopes_mm_per_k
        shake = min(reading["vibration_mm"] * settings.vibration_gain, 100)
        day = (last_s - settings.day_start_s) % 86400 / 86400
        drift = settings.drifts_mm2[int(day * 12 + 1e-9)]
        is_gated = False
        if settings.paper_method:
            base = length if is_first else filtered[-1]
            third = (base - settings.reference_mm) / 256
            decay, noises, scatter = 0, (drift, 0), shake**2
            state[0] = 0
        else:
            third = lags[1] - lags[3]
            if interval >= 1200:
                gust = wind = shake
            jolt, train = max(0, shake - 1.2 * gust), max(0, shake - 2 * wind) * min(1, 60 / interval)
            gust += (shake - gust) * interval / (interval + 60)
            wind += (shake - wind) * interval / (interval + 300)
            train_bias += (train - train_bias) * interval / (interval + 420)
            warmth += (train - warmth) * interval / (interval + 1200)
            length -= settings.wind_deflection * (gust + wind) / 2 + settings.train_deflection * train_bias
            free = line + settings.train_heat * warmth + bend
            dead_band = 0 if is_first else settings.friction_mm / (1 + (shake / 8) ** 2)
            moved, held = held, min(max(held, free - dead_band), free + dead_band)
            base, decay, scatter = held - bend, 420 / (420 + interval), 0.05 + 2 * shake**2
            catch_up = (scatter + 50) * max(0, abs(one_sided) - 0.2) ** 2
            noises = (
                (drift + catch_up) * interval / 30 + 7 * drift * min(abs(held - moved), 100),
                shake**2 * (1 - decay**2) + 6 * jolt**2 + 200 * (1 - decay) ** 4,
            )
            is_gated = not is_first and abs(run) < (2 if run * (length - filtered[-1]) > 0 else 4)
            if not is_gated:
                decay, noises = 0, (LARGEST_VARIANCE, scatter)

        x = np.array([2 * day - 1, lags[0] * settings.x1_scale, third * settings.x2_scale]).clip(-8, 8)
        bend = network_mm(decoded.network, x)
        transition = np.diag([1, decay])
        state, covariance = transition @ state, transition @ covariance @ transition + np.diag(noises)
        innovation, spread = length - base - bend - state.sum(), covariance.sum() + scatter
        disagreed.append((is_gated and innovation**2 > 16 * spread) != is_outlier)
        if is_outlier:
            run = np.sign(innovation) + (run if run * innovation > 0 else 0)
        else:
            gain, run = covariance.sum(axis=1) / spread, 0
            state, covariance = state + gain * innovation, covariance - np.outer(gain, gain) * spread
        side, counted = innovation / (abs(innovation) + shake / 4 + 0.5), min(interval, 120)
        one_sided = one_sided + (side - one_sided) * counted / (counted + 600) if is_gated else 0
        filtered.append(base + bend + state[0])
    return np.array(filtered), np.array(disagreed)

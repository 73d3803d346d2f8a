"""What the comparisons share: Eq. 1 refitted, devices side by side, timing and tables."""

import time

import numba
import numpy as np

from wirewatch.training.line import usable_readings


@numba.njit
def _lagged(time_s, values, lag_s):
    lagged = values.copy()
    for row in range(1, len(values)):
        interval_s = time_s[row] - time_s[row - 1]
        lagged[row] = lagged[row - 1] + (values[row] - lagged[row - 1]) * interval_s / (interval_s + lag_s)
    return lagged


def lagged_c(readings, lag_s):
    return _lagged(readings["time_s"], readings["temperature_c"], float(lag_s))


def straight_lines_mm(line, lag_s=0):
    """Eq. 1 over each device's watch, refitted to its healthy log, for a wire that lags the air."""
    lines_mm = {}
    for device, healthy in line.healthy.items():
        healthy = healthy[usable_readings(healthy)]
        fitted = np.polyfit(lagged_c(healthy, lag_s), healthy["displacement_mm"], 1)
        lines_mm[device] = np.polyval(fitted, lagged_c(line.watch[device], lag_s))
    return lines_mm


def column(line, name):
    return {device: readings[name] for device, readings in line.watch.items()}


def combined(operation, *arrays):
    """Apply `operation` to each device's arrays."""
    return {device: operation(*(by_device[device] for by_device in arrays)) for device in arrays[0]}


def side_by_side(arrays):
    """A column for each device. Shorter logs repeat their last value."""
    longest = max(map(len, arrays.values()))
    return np.column_stack([np.pad(array, (0, longest - len(array)), "edge") for array in arrays.values()])


def apart(line, columns):
    return {device: columns[: len(log), index] for index, (device, log) in enumerate(line.watch.items())}


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def timed(job, *arguments, **options):
    """The result, and the CPU seconds that it took."""
    start_s = time.process_time()
    result = job(*arguments, **options)
    return result, time.process_time() - start_s


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title, *names):
    print(f"\n{title}\n")
    print_row(*names)
    print("|---" * len(names) + "|")

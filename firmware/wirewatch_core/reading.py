"""The layout of a reading, from which the queue's records, the batches and the monitor's rows are made.

A reading is a flat tuple of integers: the BOARD_FIELDS, then the STACK_FIELDS of each stack in order of
channel. The indices below are those of the first stack.
"""

from wirewatch_core.units import CC_PER_C, CMM_PER_MM

CHANNELS = (1, 2, 3, 4)

# The name in tables, the steps to one of its unit, and the struct code under which the queue keeps it.
# A field with no steps is not a measurement, and is never MISSING.
BOARD_FIELDS = (
    ("time_s", 0, "I"),
    ("temperature_c", CC_PER_C, "h"),
    ("humidity_pct", 1, "b"),
)
STACK_FIELDS = (
    ("displacement_mm", CMM_PER_MM, "i"),
    ("vibration_mm", CMM_PER_MM, "i"),
    ("filtered_mm", CMM_PER_MM, "i"),
    ("flags", 0, "B"),
)
NAMES = [name for name, _, _ in BOARD_FIELDS + STACK_FIELDS]
TIME = NAMES.index("time_s")
TEMPERATURE = NAMES.index("temperature_c")
HUMIDITY = NAMES.index("humidity_pct")
DISPLACEMENT = NAMES.index("displacement_mm")
VIBRATION = NAMES.index("vibration_mm")
FILTERED = NAMES.index("filtered_mm")
FLAGS = NAMES.index("flags")


def fields(stack_count: int) -> "tuple[tuple[str, int, str], ...]":
    return BOARD_FIELDS + STACK_FIELDS * stack_count


def stack_shift(place: int) -> int:
    """What to add to a stack field's index. `place` counts the board's stacks from 0."""
    return place * len(STACK_FIELDS)


def measured_indices(stack_count: int) -> list[int]:
    return [index for index, (_, steps, _) in enumerate(fields(stack_count)) if steps]


def flag_indices(stack_count: int) -> list[int]:
    return [FLAGS + stack_shift(place) for place in range(stack_count)]


def of_stack(reading: tuple, place: int) -> tuple:
    """What a board with only this stack would have read."""
    start = len(BOARD_FIELDS) + stack_shift(place)
    return reading[: len(BOARD_FIELDS)] + reading[start : start + len(STACK_FIELDS)]

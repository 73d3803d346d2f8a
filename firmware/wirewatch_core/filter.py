"""What the MCU does around each step: it prepares the network's inputs and chooses the noise variances.

The curve is where healthy weights would be: a straight line in smoothed temperature, bent by the fuzzy
network and held back by pulley friction. The step tracks the weights' offset from it, and the rope's bias.
`prepare` and `conclude` are plain functions over flat integer arrays, so that numba compiles them too.
"""

from wirewatch_core import parameters as setting
from wirewatch_core import step as core
from wirewatch_core.parameters import DAY_S, RATIO_ONE
from wirewatch_core.step import LENGTH_MAX, LENGTH_PER_MM, VARIANCE_MAX, VARIANCE_PER_MM2, WORD_MAX
from wirewatch_core.units import CC_PER_C, CMM_PER_MM, MISSING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from wirewatch_core.step import Words

# A failed SHT30 reads -45 or 130 C. Outside this range the last good temperature stands in.
COLDEST_CC = -4400
HOTTEST_CC = 9000

# Smoothed values carry extra bits, or rounding would stall a slow average at one reading a second.
SMOOTH_ONE = 1 << 12
LAGS_S = (60, 300, 1200, 4800)
GUST_S = 60
WIND_S = 300
BIAS_S = 420
HEAT_S = 1200
ONE_SIDED_S = 600

LARGEST_SHAKE = 100 * LENGTH_PER_MM
HALF_FRICTION_SHAKE = 8 * LENGTH_PER_MM  # this much vibration halves the dead band
DRIFT_INTERVAL_S = 30
QUIET_VARIANCE = VARIANCE_PER_MM2 // 20
UNSEEN_TRAIN_VARIANCE = 200 * VARIANCE_PER_MM2
GATE_SIGMAS_SQUARED = 16
OUTLIERS_BEFORE_RESEAT = 2
SPARSE_S = 300
FALL = 500 * LENGTH_PER_MM

# The filter's memory. All zero is the state before the first reading.
TIME_S = 0
HAS_TEMPERATURE = 1
TEMPERATURE_CC = 2
IS_SEATED = 3
OUTLIER_RUN = 4  # consecutive outliers on one side, signed
ONE_SIDED = 5  # recent innovations: -1 if all below, +1 if all above, in RATIO_ONE
SHAKE = 6  # the scatter to expect of this reading
GUST = 7
WIND = 8
TRAIN_BIAS = 9
TRAIN_WARMTH = 10
LINE = 11
HELD = 12  # the curve after friction
BEND = 13  # the network's last output
LAST_DEPARTURE = 14  # the last reading less the line
FILTERED = 15
INTERVAL_S = 16
LAGS = 17
MEMORY_SIZE = LAGS + setting.LAG_COUNT


def _clamp(value: int, limit: int) -> int:
    return max(-limit, min(value, limit))


def _divide(value: int, divisor: int) -> int:
    return (value + divisor // 2) // divisor


def _smooth(memory: "Words", index: int, value: int, time_constant_s: int) -> int:
    """Move a running average towards `value`, and return it in the units of `value`."""
    interval_s = memory[INTERVAL_S]
    memory[index] += _divide((value * SMOOTH_ONE - memory[index]) * interval_s, interval_s + time_constant_s)
    return _divide(memory[index], SMOOTH_ONE)


def _follow_temperature(settings: "Words", memory: "Words", temperature_cc: int) -> int:
    """Return the straight line's length. The wire warms more slowly than the air, hence the lags."""
    is_first = not memory[HAS_TEMPERATURE]
    if COLDEST_CC <= temperature_cc <= HOTTEST_CC:
        memory[TEMPERATURE_CC] = temperature_cc
        memory[HAS_TEMPERATURE] = 1
        if is_first:
            memory[IS_SEATED] = 0
    elif is_first:
        memory[TEMPERATURE_CC] = settings[setting.REFERENCE_CC]

    above_reference_cc = memory[TEMPERATURE_CC] - settings[setting.REFERENCE_CC]
    rise = 0
    for lag in range(setting.LAG_COUNT):
        if is_first:
            memory[LAGS + lag] = above_reference_cc * SMOOTH_ONE
        _smooth(memory, LAGS + lag, above_reference_cc, LAGS_S[lag])
        rise += settings[setting.LAG_SLOPES + lag] * memory[LAGS + lag]
    per_length = RATIO_ONE * SMOOTH_ONE * CC_PER_C // LENGTH_PER_MM
    return settings[setting.REFERENCE_LENGTH] + _divide(rise, per_length)


def _network_input(above_reference: int, scale: int, one: int) -> int:
    return _clamp(_divide(above_reference * scale, one * (RATIO_ONE // core.INPUT_ONE)), WORD_MAX)


def through_friction(held: int, free: int, friction: int, shake: int) -> int:
    """The weights stay at `held` until the wire pulls them out of a dead band, which vibration narrows."""
    loosened = HALF_FRICTION_SHAKE * HALF_FRICTION_SHAKE
    dead_band = _divide(friction * loosened, loosened + shake * shake)
    return max(free - dead_band, min(held, free + dead_band))


def _square(length: int) -> int:
    return _divide(length * length, LENGTH_PER_MM * LENGTH_PER_MM // VARIANCE_PER_MM2)


def _prepare_paper(settings: "Words", memory: "Words", drift: int, inputs: "Words") -> None:
    """The published filter: the previous displacement is an input, Q is fixed and R is the vibration."""
    previous = memory[FILTERED] if memory[IS_SEATED] else inputs[core.MEASURED]
    above_reference = previous - settings[setting.REFERENCE_LENGTH]
    inputs[core.X2] = _network_input(above_reference, settings[setting.X2_SCALE], 256 * LENGTH_PER_MM)
    inputs[core.BASE] = _clamp(previous, LENGTH_MAX)
    inputs[core.OFFSET_NOISE] = drift
    inputs[core.MEASUREMENT_NOISE] = _square(memory[SHAKE])
    inputs[core.BIAS_NOISE] = 0
    inputs[core.BIAS_DECAY] = 0
    inputs[core.GATE] = 0


def _has_moved(memory: "Words", measured: int) -> bool:
    """Whether the outliers are the truth. Readings far apart cannot afford to wait for three of them."""
    away, run = measured - memory[FILTERED], memory[OUTLIER_RUN]
    if memory[INTERVAL_S] >= SPARSE_S:
        return run * away > 0 or abs(away) > FALL
    return abs(run) >= OUTLIERS_BEFORE_RESEAT * (1 if run * away > 0 else 2)


def _prepare_tracking(settings: "Words", memory: "Words", drift: int, inputs: "Words") -> None:
    shake, interval_s = memory[SHAKE], memory[INTERVAL_S]
    warming = memory[LAGS + 1] - memory[LAGS + 3]
    inputs[core.X2] = _network_input(warming, settings[setting.X2_SCALE], SMOOTH_ONE * CC_PER_C)

    # Steady vibration is wind, and a sudden rise is a train. Both pull the rope aside, so it over-reads.
    if interval_s >= HEAT_S:
        memory[GUST] = memory[WIND] = shake * SMOOTH_ONE
    jolt = max(0, shake - _divide(6 * memory[GUST], 5 * SMOOTH_ONE))
    train = max(0, shake - _divide(2 * memory[WIND], SMOOTH_ONE))
    train = train * min(interval_s, GUST_S) // interval_s  # it was not passing all through a gap
    wind = (_smooth(memory, GUST, shake, GUST_S) + _smooth(memory, WIND, shake, WIND_S)) // 2
    lean = settings[setting.WIND_LEAN] * wind
    lean += settings[setting.TRAIN_LEAN] * _smooth(memory, TRAIN_BIAS, train, BIAS_S)
    inputs[core.MEASURED] = _clamp(inputs[core.MEASURED] - _divide(lean, RATIO_ONE), LENGTH_MAX)

    # Friction acts on the whole curve. The network's part changes slowly, so its last output serves.
    _smooth(memory, TRAIN_WARMTH, train, HEAT_S)
    heat = _divide(settings[setting.TRAIN_HEAT] * memory[TRAIN_WARMTH], RATIO_ONE * SMOOTH_ONE)
    free = memory[LINE] + heat + memory[BEND]
    held = (
        through_friction(memory[HELD], free, settings[setting.FRICTION], shake) if memory[IS_SEATED] else free
    )
    moved = min(abs(held - memory[HELD]), 100 * LENGTH_PER_MM)
    memory[HELD] = held
    inputs[core.BASE] = _clamp(held - memory[BEND], LENGTH_MAX)

    # The offset wanders with time, more while the curve moves, and most while readings keep to one side.
    measurement_noise = QUIET_VARIANCE + 2 * _square(shake)
    one_sided = max(0, abs(memory[ONE_SIDED]) - RATIO_ONE // 5)
    catch_up = (measurement_noise + 50 * VARIANCE_PER_MM2) * one_sided // RATIO_ONE * one_sided // RATIO_ONE
    offset_noise = (
        _divide((drift + catch_up) * interval_s, DRIFT_INTERVAL_S) + 7 * drift * moved // LENGTH_PER_MM
    )

    # The bias wanders with the wind and jumps at a train, which readings far apart may not have seen.
    decay = _divide(BIAS_S * core.DECAY_ONE, BIAS_S + interval_s)
    renewed = core.DECAY_ONE - decay * decay // core.DECAY_ONE
    unseen = (core.DECAY_ONE - decay) * (core.DECAY_ONE - decay) // core.DECAY_ONE
    bias_noise = _square(shake) * renewed // core.DECAY_ONE + 6 * _square(jolt)
    bias_noise += UNSEEN_TRAIN_VARIANCE * unseen // core.DECAY_ONE * unseen // core.DECAY_ONE

    inputs[core.GATE] = GATE_SIGMAS_SQUARED
    if not memory[IS_SEATED] or _has_moved(memory, inputs[core.MEASURED]):
        # The weights have really moved: forget the offset and the bias, and believe this reading.
        offset_noise, decay, bias_noise = VARIANCE_MAX, 0, measurement_noise
        inputs[core.GATE] = 0
    inputs[core.OFFSET_NOISE] = min(offset_noise, VARIANCE_MAX)
    inputs[core.MEASUREMENT_NOISE] = min(measurement_noise, VARIANCE_MAX)
    inputs[core.BIAS_NOISE] = min(bias_noise, VARIANCE_MAX)
    inputs[core.BIAS_DECAY] = decay


def _length(value_cmm: int) -> int:
    return _clamp(_divide(value_cmm * LENGTH_PER_MM, CMM_PER_MM), LENGTH_MAX)


def prepare(
    settings: "Words",
    memory: "Words",
    time_s: int,
    temperature_cc: int,
    displacement_cmm: int,
    vibration_cmm: int,
    inputs: "Words",
) -> None:
    """Fill the step's `inputs` from one reading, any of whose values may be MISSING."""
    memory[INTERVAL_S] = max(1, min(time_s - memory[TIME_S], DAY_S))
    memory[TIME_S] = time_s
    memory[LINE] = _follow_temperature(settings, memory, temperature_cc)

    is_measured = displacement_cmm != MISSING
    inputs[core.SKIP] = 0 if is_measured else 1
    inputs[core.MEASURED] = _length(displacement_cmm) if is_measured else memory[FILTERED]
    if is_measured:
        departure = inputs[core.MEASURED] - memory[LINE]
        if vibration_cmm != MISSING:
            shake = _divide(_length(abs(vibration_cmm)) * settings[setting.VIBRATION_GAIN], RATIO_ONE)
        else:
            # With no vibration reported, the jump from the last reading is the best sign of it.
            shake = abs(departure - memory[LAST_DEPARTURE]) if memory[IS_SEATED] else 0
        memory[SHAKE] = min(shake, LARGEST_SHAKE)
        memory[LAST_DEPARTURE] = departure

    day_s = (time_s - settings[setting.DAY_START_S]) % DAY_S
    inputs[core.X0] = _divide(2 * core.INPUT_ONE * day_s, DAY_S) - core.INPUT_ONE
    inputs[core.X1] = _network_input(memory[LAGS], settings[setting.X1_SCALE], SMOOTH_ONE * CC_PER_C)
    drift = settings[setting.DRIFTS + day_s * setting.DRIFT_COUNT // DAY_S]
    if settings[setting.PAPER_METHOD]:
        _prepare_paper(settings, memory, drift, inputs)
    else:
        _prepare_tracking(settings, memory, drift, inputs)


def conclude(memory: "Words", inputs: "Words", outputs: "Words") -> int:
    """Take in the step's `outputs`. Return filtered_cmm, which is MISSING if the displacement was."""
    memory[BEND] = outputs[core.CURVE] - inputs[core.BASE]
    if inputs[core.SKIP]:
        return MISSING
    innovation = outputs[core.INNOVATION]
    if outputs[core.OUTLIER]:
        side = 1 if innovation > 0 else -1
        memory[OUTLIER_RUN] = side + (memory[OUTLIER_RUN] if memory[OUTLIER_RUN] * side > 0 else 0)
    else:
        memory[OUTLIER_RUN] = 0
    if inputs[core.GATE]:
        softened = abs(innovation) + memory[SHAKE] // 4 + LENGTH_PER_MM // 2
        leaning = _divide(innovation * RATIO_ONE, softened) - memory[ONE_SIDED]
        # Capped, so that a single reading after a long interval does not count as many.
        interval_s = min(memory[INTERVAL_S], ONE_SIDED_S // 5)
        memory[ONE_SIDED] += _divide(leaning * interval_s, interval_s + ONE_SIDED_S)
    else:
        memory[ONE_SIDED] = 0
    memory[IS_SEATED] = 1
    memory[FILTERED] = outputs[core.FILTERED]
    return _divide(outputs[core.FILTERED] * CMM_PER_MM, LENGTH_PER_MM)


class Filter:
    """One device's filter. `step` is the core's, or an accelerator's that gives the same results."""

    def __init__(
        self,
        parameters: setting.Parameters,
        step: "Callable[[Words, Words, Words, Words], None]" = core.step,
    ) -> None:
        self._parameters = parameters
        self._step = step
        self._memory = [0] * MEMORY_SIZE
        self._state = [0] * core.STATE_SIZE
        self._inputs = [0] * core.INPUT_SIZE
        self._outputs = [0] * core.OUTPUT_SIZE

    def update(self, time_s: int, temperature_cc: int, displacement_cmm: int, vibration_cmm: int) -> int:
        """Return filtered_cmm for the next reading."""
        settings, memory, inputs = self._parameters.settings, self._memory, self._inputs
        prepare(settings, memory, time_s, temperature_cc, displacement_cmm, vibration_cmm, inputs)
        self._step(self._parameters.network, self._state, inputs, self._outputs)
        return conclude(memory, inputs, self._outputs)

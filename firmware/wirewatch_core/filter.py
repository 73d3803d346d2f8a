"""What the MCU does around each step: it prepares the network's inputs and chooses the noise variances.

The curve is where healthy weights would be: a straight line in smoothed temperature, bent by the fuzzy
network and held back by pulley friction. The step tracks the weights' offset from it, and the rope's bias.
`prepare` and `conclude` are plain functions over flat integer arrays, so that numba compiles them too.

On the RP2040 a call, even of `min` or `abs`, costs as much as 15 additions, and so does a result beyond 30
bits. So most limits are comparisons, and rounding is written out. The firmware's build puts the value of each
constant in the place of its name.
"""

from array import array

from wirewatch_core import step as core
from wirewatch_core.durations import DAY_S
from wirewatch_core.parameters import (
    DAY_START_S,
    DRIFT_COUNT,
    DRIFTS,
    FRICTION,
    LAG_COUNT,
    LAG_SLOPES,
    PAPER_METHOD,
    RATIO_ONE,
    REFERENCE_CC,
    REFERENCE_LENGTH,
    TRAIN_DEFLECTION,
    TRAIN_HEAT,
    VIBRATION_GAIN,
    WIND_DEFLECTION,
    X1_SCALE,
    X2_SCALE,
    Parameters,
)
from wirewatch_core.step import (
    BASE,
    BIAS_DECAY,
    BIAS_NOISE,
    CURVE,
    DECAY_ONE,
    GATE,
    INNOVATION,
    INPUT_ONE,
    LENGTH_MAX,
    LENGTH_PER_MM,
    MEASURED,
    MEASUREMENT_NOISE,
    OFFSET_NOISE,
    OUTLIER,
    SKIP,
    VARIANCE_MAX,
    VARIANCE_PER_MM2,
    WORD_MAX,
    X0,
    X1,
    X2,
)
from wirewatch_core.units import CC_PER_C, CMM_PER_MM, MISSING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from wirewatch_core.step import Words

# A failed SHT30 reads -45 or 130 C. Outside this range the last good temperature stands in.
COLDEST_CC = -4400
HOTTEST_CC = 9000

# Smoothed values carry extra bits, or rounding would stall a slow average at one reading a second.
_SMOOTH_BITS = 12
_SMOOTH_HALF = 1 << _SMOOTH_BITS - 1
SMOOTH_ONE = 1 << _SMOOTH_BITS
LAGS_S = (60, 300, 1200, 4800)
GUST_S = 60
WIND_S = 300
BIAS_S = 420
HEAT_S = 1200
ONE_SIDED_S = 600

LARGEST_SHAKE = 100 * LENGTH_PER_MM
LARGEST_MOVE = 100 * LENGTH_PER_MM
HALF_FRICTION_SHAKE = 8 * LENGTH_PER_MM  # this much vibration halves the dead band
DRIFT_INTERVAL_S = 30
QUIET_VARIANCE = VARIANCE_PER_MM2 // 20
UNSEEN_TRAIN_VARIANCE = 200 * VARIANCE_PER_MM2
GATE_SIGMAS_SQUARED = 16
OUTLIERS_BEFORE_RESTART = 2
SPARSE_S = 300
FALL = 500 * LENGTH_PER_MM

_RATIO_BITS = 16  # of RATIO_ONE
_RATIO_HALF = 1 << _RATIO_BITS - 1
_HEAT_BITS = _RATIO_BITS + _SMOOTH_BITS
_HALF_FRICTION_SHAKE_SQUARED = HALF_FRICTION_SHAKE * HALF_FRICTION_SHAKE
_SQUARE_PER_VARIANCE = LENGTH_PER_MM * LENGTH_PER_MM // VARIANCE_PER_MM2
_RISE_PER_LENGTH = RATIO_ONE * SMOOTH_ONE * CC_PER_C // LENGTH_PER_MM
_SCALED_PER_INPUT = RATIO_ONE // INPUT_ONE
_SCALED_TEMPERATURE_PER_INPUT = SMOOTH_ONE * CC_PER_C * _SCALED_PER_INPUT

# The filter's memory. All zero is the state before the first reading.
TIME_S = 0
HAS_TEMPERATURE = 1
TEMPERATURE_CC = 2
HAS_POSITION = 3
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
MEMORY_SIZE = LAGS + LAG_COUNT


def _clamp(value: int, limit: int) -> int:
    return limit if value > limit else -limit if value < -limit else value


def _smooth(average: int, value: int, interval_s: int, time_constant_s: int) -> int:
    """Move a running average, which has extra bits, towards `value`."""
    span_s = interval_s + time_constant_s
    return average + (((value << _SMOOTH_BITS) - average) * interval_s + (span_s >> 1)) // span_s


def _start_lags(memory: "Words", above_reference_cc: int) -> None:
    for lag in range(LAG_COUNT):
        memory[LAGS + lag] = above_reference_cc * SMOOTH_ONE


def _note_temperature(settings: "Words", memory: "Words", temperature_cc: int) -> int:
    """Return how far the last good temperature lies above the reference."""
    if COLDEST_CC <= temperature_cc <= HOTTEST_CC:
        memory[TEMPERATURE_CC] = temperature_cc
        if not memory[HAS_TEMPERATURE]:
            memory[HAS_TEMPERATURE] = 1
            memory[HAS_POSITION] = 0
            _start_lags(memory, temperature_cc - settings[REFERENCE_CC])
        return temperature_cc - settings[REFERENCE_CC]
    if not memory[HAS_TEMPERATURE]:
        memory[TEMPERATURE_CC] = settings[REFERENCE_CC]
        _start_lags(memory, 0)
    return memory[TEMPERATURE_CC] - settings[REFERENCE_CC]


def _network_input(scaled: int, per_input: int) -> int:
    value = (scaled + (per_input >> 1)) // per_input
    return WORD_MAX if value > WORD_MAX else -WORD_MAX if value < -WORD_MAX else value


def through_friction(held: int, free: int, friction: int, shake: int) -> int:
    """The weights stay at `held` until the wire pulls them out of a dead band, which vibration narrows."""
    divisor = _HALF_FRICTION_SHAKE_SQUARED + shake * shake
    band = (friction * _HALF_FRICTION_SHAKE_SQUARED + (divisor >> 1)) // divisor
    return free + band if held - free > band else free - band if free - held > band else held


def _square(length: int) -> int:
    return (length * length + (_SQUARE_PER_VARIANCE >> 1)) // _SQUARE_PER_VARIANCE


def _length(value_cmm: int) -> int:
    length = (value_cmm * LENGTH_PER_MM + (CMM_PER_MM >> 1)) // CMM_PER_MM
    return LENGTH_MAX if length > LENGTH_MAX else -LENGTH_MAX if length < -LENGTH_MAX else length


def _prepare_paper(settings: "Words", memory: "Words", drift: int, inputs: "Words") -> None:
    """The published filter: the previous displacement is an input, Q is fixed and R is the vibration."""
    previous = memory[FILTERED] if memory[HAS_POSITION] else inputs[MEASURED]
    scaled = (previous - settings[REFERENCE_LENGTH]) * settings[X2_SCALE]
    inputs[X2] = _network_input(scaled, 256 * LENGTH_PER_MM * _SCALED_PER_INPUT)
    inputs[BASE] = _clamp(previous, LENGTH_MAX)
    inputs[OFFSET_NOISE] = drift
    inputs[MEASUREMENT_NOISE] = _square(memory[SHAKE])
    inputs[BIAS_NOISE] = 0
    inputs[BIAS_DECAY] = 0
    inputs[GATE] = 0


def _has_moved(memory: "Words", measured: int) -> bool:
    """Whether the outliers are the truth. Readings far apart cannot afford to wait for three of them."""
    away, run = measured - memory[FILTERED], memory[OUTLIER_RUN]
    if memory[INTERVAL_S] >= SPARSE_S:
        return run * away > 0 or abs(away) > FALL
    return run != 0 and abs(run) >= OUTLIERS_BEFORE_RESTART * (1 if run * away > 0 else 2)


def _prepare_tracking(settings: "Words", memory: "Words", drift: int, inputs: "Words") -> None:
    shake, interval_s = memory[SHAKE], memory[INTERVAL_S]
    warming = (memory[LAGS + 1] - memory[LAGS + 3]) * settings[X2_SCALE]
    inputs[X2] = _network_input(warming, _SCALED_TEMPERATURE_PER_INPUT)

    # Steady vibration is wind, and a sudden rise is a train. Both pull the rope aside, so it over-reads.
    gust, wind = memory[GUST], memory[WIND]
    if interval_s >= HEAT_S:
        gust = wind = shake * SMOOTH_ONE
    jolt = shake - (6 * gust + 5 * _SMOOTH_HALF) // (5 * SMOOTH_ONE)
    train = shake - ((2 * wind + _SMOOTH_HALF) >> _SMOOTH_BITS)
    if train < 0:
        train = 0
    elif interval_s > GUST_S:  # it was not passing all through a gap
        train = train * GUST_S // interval_s
    memory[GUST] = gust = _smooth(gust, shake, interval_s, GUST_S)
    memory[WIND] = wind = _smooth(wind, shake, interval_s, WIND_S)
    memory[TRAIN_BIAS] = train_bias = _smooth(memory[TRAIN_BIAS], train, interval_s, BIAS_S)
    steady = (((gust + _SMOOTH_HALF) >> _SMOOTH_BITS) + ((wind + _SMOOTH_HALF) >> _SMOOTH_BITS)) >> 1
    deflection = settings[WIND_DEFLECTION] * steady
    deflection += settings[TRAIN_DEFLECTION] * ((train_bias + _SMOOTH_HALF) >> _SMOOTH_BITS)
    measured = inputs[MEASURED] - ((deflection + _RATIO_HALF) >> _RATIO_BITS)
    if not -LENGTH_MAX <= measured <= LENGTH_MAX:
        measured = _clamp(measured, LENGTH_MAX)
    inputs[MEASURED] = measured

    # Friction acts on the whole curve. The network's part changes slowly, so its last output serves.
    memory[TRAIN_WARMTH] = warmth = _smooth(memory[TRAIN_WARMTH], train, interval_s, HEAT_S)
    bend, last_held, has_position = memory[BEND], memory[HELD], memory[HAS_POSITION]
    held = memory[LINE] + ((settings[TRAIN_HEAT] * warmth + (1 << _HEAT_BITS - 1)) >> _HEAT_BITS) + bend
    if has_position:
        held = through_friction(last_held, held, settings[FRICTION], shake)
    moved = held - last_held if held > last_held else last_held - held
    memory[HELD] = held
    base = held - bend
    inputs[BASE] = base if -LENGTH_MAX <= base <= LENGTH_MAX else _clamp(base, LENGTH_MAX)

    shake_variance = _square(shake)
    measurement_noise = QUIET_VARIANCE + 2 * shake_variance
    may_have_moved = memory[OUTLIER_RUN] != 0 or interval_s >= SPARSE_S
    if not has_position or (may_have_moved and _has_moved(memory, measured)):
        # The weights have really moved: forget the offset and the bias, and believe this reading.
        offset_noise, decay, bias_noise = VARIANCE_MAX, 0, measurement_noise
        inputs[GATE] = 0
    else:
        # The offset wanders with time, more while the curve moves, and most while readings keep to one side.
        one_sided = memory[ONE_SIDED]
        one_sided = (one_sided if one_sided > 0 else -one_sided) - RATIO_ONE // 5
        wander = drift
        if one_sided > 0:
            catch_up = (measurement_noise + 50 * VARIANCE_PER_MM2) * one_sided >> _RATIO_BITS
            wander += catch_up * one_sided >> _RATIO_BITS
        offset_noise = (wander * interval_s + DRIFT_INTERVAL_S // 2) // DRIFT_INTERVAL_S
        offset_noise += 7 * drift * (moved if moved < LARGEST_MOVE else LARGEST_MOVE) // LENGTH_PER_MM

        # The bias wanders with the wind and jumps at a train, which readings far apart may not have seen.
        one, span_s = DECAY_ONE, BIAS_S + interval_s
        decay = (BIAS_S * one + (span_s >> 1)) // span_s
        renewed = one - decay * decay // one
        unseen = (one - decay) * (one - decay) // one
        bias_noise = shake_variance * renewed // one + UNSEEN_TRAIN_VARIANCE * unseen // one * unseen // one
        if jolt > 0:
            bias_noise += 6 * _square(jolt)
        inputs[GATE] = GATE_SIGMAS_SQUARED
    inputs[OFFSET_NOISE] = offset_noise if offset_noise < VARIANCE_MAX else VARIANCE_MAX
    inputs[MEASUREMENT_NOISE] = measurement_noise if measurement_noise < VARIANCE_MAX else VARIANCE_MAX
    inputs[BIAS_NOISE] = bias_noise if bias_noise < VARIANCE_MAX else VARIANCE_MAX
    inputs[BIAS_DECAY] = decay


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
    interval_s = time_s - memory[TIME_S]
    memory[INTERVAL_S] = interval_s = 1 if interval_s < 1 else DAY_S if interval_s > DAY_S else interval_s
    memory[TIME_S] = time_s

    # The wire warms more slowly than the air, hence the lags.
    target = _note_temperature(settings, memory, temperature_cc) << _SMOOTH_BITS
    rise = _RISE_PER_LENGTH >> 1
    for lag in range(LAG_COUNT):
        average, span_s = memory[LAGS + lag], interval_s + LAGS_S[lag]
        average += ((target - average) * interval_s + (span_s >> 1)) // span_s  # _smooth, without the call
        memory[LAGS + lag] = average
        rise += settings[LAG_SLOPES + lag] * average
    memory[LINE] = line = settings[REFERENCE_LENGTH] + rise // _RISE_PER_LENGTH

    if displacement_cmm == MISSING:
        inputs[SKIP] = 1
        inputs[MEASURED] = memory[FILTERED]
    else:
        inputs[SKIP] = 0
        inputs[MEASURED] = measured = _length(displacement_cmm)
        departure = measured - line
        if vibration_cmm != MISSING:
            vibration = _length(vibration_cmm if vibration_cmm > 0 else -vibration_cmm)
            shake = (vibration * settings[VIBRATION_GAIN] + _RATIO_HALF) >> _RATIO_BITS
        else:
            # With no vibration reported, the jump from the last reading is the best sign of it.
            shake = abs(departure - memory[LAST_DEPARTURE]) if memory[HAS_POSITION] else 0
        memory[SHAKE] = shake if shake < LARGEST_SHAKE else LARGEST_SHAKE
        memory[LAST_DEPARTURE] = departure

    day_s = (time_s % DAY_S - settings[DAY_START_S]) % DAY_S
    inputs[X0] = (2 * INPUT_ONE * day_s + (DAY_S >> 1)) // DAY_S - INPUT_ONE
    inputs[X1] = _network_input(memory[LAGS] * settings[X1_SCALE], _SCALED_TEMPERATURE_PER_INPUT)
    drift = settings[DRIFTS + day_s * DRIFT_COUNT // DAY_S]
    if settings[PAPER_METHOD]:
        _prepare_paper(settings, memory, drift, inputs)
    else:
        _prepare_tracking(settings, memory, drift, inputs)


def _follow_side(memory: "Words", innovation: int) -> None:
    softened = (innovation if innovation > 0 else -innovation) + (memory[SHAKE] >> 2) + (LENGTH_PER_MM >> 1)
    side_change = ((innovation << _RATIO_BITS) + (softened >> 1)) // softened - memory[ONE_SIDED]
    # Capped, so that a single reading after a long interval does not count as many.
    interval_s = memory[INTERVAL_S] if memory[INTERVAL_S] < ONE_SIDED_S // 5 else ONE_SIDED_S // 5
    span_s = interval_s + ONE_SIDED_S
    memory[ONE_SIDED] = memory[ONE_SIDED] + (side_change * interval_s + (span_s >> 1)) // span_s


def conclude(memory: "Words", inputs: "Words", outputs: "Words") -> int:
    """Take in the step's `outputs`. Return filtered_cmm, which is MISSING if the displacement was."""
    memory[BEND] = outputs[CURVE] - inputs[BASE]
    if inputs[SKIP]:
        return MISSING
    if outputs[OUTLIER]:
        side = 1 if outputs[INNOVATION] > 0 else -1
        memory[OUTLIER_RUN] = side + (memory[OUTLIER_RUN] if memory[OUTLIER_RUN] * side > 0 else 0)
    else:
        memory[OUTLIER_RUN] = 0
    if inputs[GATE]:
        _follow_side(memory, outputs[INNOVATION])
    else:
        memory[ONE_SIDED] = 0
    memory[HAS_POSITION] = 1
    memory[FILTERED] = filtered = outputs[core.FILTERED]
    return (filtered * CMM_PER_MM + (LENGTH_PER_MM >> 1)) // LENGTH_PER_MM


class Filter:
    """One device's filter. `step` is the core's, or an accelerator's that gives the same results."""

    def __init__(
        self,
        parameters: Parameters,
        step: "Callable[[Words, Words, Words, Words], None]" = core.step,
    ) -> None:
        self._parameters = parameters
        self._step = step
        self._memory = [0] * MEMORY_SIZE
        self._state = array("i", [0] * core.STATE_SIZE)
        self._inputs = array("i", [0] * core.INPUT_SIZE)
        self._outputs = array("i", [0] * core.OUTPUT_SIZE)

    def update(self, time_s: int, temperature_cc: int, displacement_cmm: int, vibration_cmm: int) -> int:
        """Return filtered_cmm for the next reading."""
        settings, memory, inputs = self._parameters.settings, self._memory, self._inputs
        prepare(settings, memory, time_s, temperature_cc, displacement_cmm, vibration_cmm, inputs)
        self._step(self._parameters.network, self._state, inputs, self._outputs)
        return conclude(memory, inputs, self._outputs)

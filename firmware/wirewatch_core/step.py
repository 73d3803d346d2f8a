"""One filter update in integers: a Takagi-Sugeno fuzzy network, then a two-state Kalman step.

The gateware computes exactly this, bit for bit. `step` and what it calls are plain functions over flat
integer arrays, which both MicroPython and numba compile. No intermediate value needs over 63 bits.
"""

from wirewatch_core.errors import FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Words = Any  # a list, array.array or numpy array of integers

# Scales: the integer that stands for one unit.
LENGTH_PER_MM = 256
VARIANCE_PER_MM2 = 4096
INPUT_ONE = 4096  # network inputs and centres
INVERSE_WIDTH_ONE = 2048  # 1 / sigma
CONSEQUENT_PER_MM = 32
FLOOR_WEIGHT_ONE = 32768
DECAY_ONE = 32768
# OFFSET and BIAS carry extra bits: at 1/256 mm, rounding would stop a slow decay a millimetre short of zero.
FINE_BITS = 5
STATE_LENGTH_PER_MM = LENGTH_PER_MM << FINE_BITS
WEIGHT_BITS = 19
GAIN_BITS = 24

# Limits. A signed value runs from -MAX - 1 to MAX.
WORD_MAX = (1 << 15) - 1  # network words, network inputs, rule outputs and BIAS_DECAY
LENGTH_MAX = (1 << 23) - 1
VARIANCE_MAX = (1 << 28) - 1
STATE_MAX = VARIANCE_MAX
GATE_MAX = 255
GAIN_MAX = (8 << GAIN_BITS) - 1
INNOVATION_VARIANCE_MAX = (1 << 30) - 1

INPUT_COUNT = 3
SETS_PER_INPUT = 3
SET_COUNT = 9
RULE_COUNT = 27
TERM_COUNT = 4

# Where each field starts among the network's words, which are all signed 16-bit.
CENTRES = 0  # + 3 * input + set
INVERSE_WIDTHS = CENTRES + SET_COUNT
CONSEQUENTS = INVERSE_WIDTHS + SET_COUNT  # + 27 * term + rule
ENABLED = CONSEQUENTS + TERM_COUNT * RULE_COUNT
FLOOR_WEIGHT = ENABLED + RULE_COUNT
CARRY_OFFSET = FLOOR_WEIGHT + 1
NETWORK_SIZE = CARRY_OFFSET + 1

X0, X1, X2, BASE, MEASURED, OFFSET_NOISE, BIAS_NOISE, BIAS_DECAY, MEASUREMENT_NOISE, GATE, SKIP = range(11)
OFFSET, BIAS, OFFSET_VARIANCE, COVARIANCE, BIAS_VARIANCE = range(5)
CURVE, FILTERED, INNOVATION, OUTLIER = range(4)

# The name, lowest and highest value of each entry. `step` expects its caller to keep within them.
INPUT_FIELDS = (
    ("x0", -WORD_MAX - 1, WORD_MAX),
    ("x1", -WORD_MAX - 1, WORD_MAX),
    ("x2", -WORD_MAX - 1, WORD_MAX),
    ("base", -LENGTH_MAX - 1, LENGTH_MAX),
    ("measured", -LENGTH_MAX - 1, LENGTH_MAX),
    ("offset_noise", 0, VARIANCE_MAX),
    ("bias_noise", 0, VARIANCE_MAX),
    ("bias_decay", 0, WORD_MAX),
    ("measurement_noise", 0, VARIANCE_MAX),
    ("gate", 0, GATE_MAX),
    ("skip", 0, 1),
)
STATE_FIELDS = (
    ("offset", -STATE_MAX - 1, STATE_MAX),
    ("bias", -STATE_MAX - 1, STATE_MAX),
    ("offset_variance", 0, STATE_MAX),
    ("covariance", -STATE_MAX - 1, STATE_MAX),
    ("bias_variance", 0, STATE_MAX),
)
OUTPUT_FIELDS = (
    ("curve", -LENGTH_MAX - 1, LENGTH_MAX),
    ("filtered", -LENGTH_MAX - 1, LENGTH_MAX),
    ("innovation", -LENGTH_MAX - 1, LENGTH_MAX),
    ("outlier", 0, 1),
)
# The same, and how many words each has.
NETWORK_FIELDS = (
    ("centre", -WORD_MAX - 1, WORD_MAX, SET_COUNT),
    ("inverse_width", INVERSE_WIDTH_ONE // 8, INVERSE_WIDTH_ONE * 8, SET_COUNT),
    ("constant", -WORD_MAX - 1, WORD_MAX, RULE_COUNT),
    ("slope0", -WORD_MAX - 1, WORD_MAX, RULE_COUNT),
    ("slope1", -WORD_MAX - 1, WORD_MAX, RULE_COUNT),
    ("slope2", -WORD_MAX - 1, WORD_MAX, RULE_COUNT),
    ("enabled", 0, 1, RULE_COUNT),
    ("floor_weight", 0, WORD_MAX, 1),
    ("carry_offset", 0, 1, 1),
)
INPUT_SIZE = len(INPUT_FIELDS)
STATE_SIZE = len(STATE_FIELDS)
OUTPUT_SIZE = len(OUTPUT_FIELDS)


def _tabulate_gaussian() -> "tuple[int, ...]":
    """exp(-z^2) for z = 0, 1/64 ... 4. Floats would differ between the MCU and the host."""
    ratio = 0xFFF0007FFD55  # exp(-1/64^2) in Q48
    value = 1 << 48
    factor = ratio
    table = []
    for _ in range(257):
        table.append(min(((value >> (47 - WEIGHT_BITS)) + 1) >> 1, (1 << WEIGHT_BITS) - 1))
        value = value * factor >> 48
        factor = factor * ratio * ratio >> 96
    return tuple(table)


GAUSSIAN = _tabulate_gaussian()


def _saturate(value: int, highest: int) -> int:
    return max(-highest - 1, min(value, highest))


def _rounded(value: int, dropped_bits: int) -> int:
    return (value + (1 << (dropped_bits - 1))) >> dropped_bits


def membership(x: int, centre: int, inverse_width: int) -> int:
    """exp(-((x - centre) / sigma)^2) in Q19."""
    z = min(abs(x - centre) * inverse_width >> 9, 0xFFFF)  # Q14
    left = GAUSSIAN[z >> 8]
    weight = left - _rounded((left - GAUSSIAN[(z >> 8) + 1]) * (z & 0xFF), 8)
    # Fifteen significant bits fit one hardware multiplier, and only weak weights need the lowest four.
    return weight if weight <= WORD_MAX else weight & ~15


def _memberships(network: "Words", first_set: int, x: int) -> "tuple[int, int, int]":
    centres = CENTRES + first_set
    widths = INVERSE_WIDTHS + first_set
    return (
        membership(x, network[centres], network[widths]),
        membership(x, network[centres + 1], network[widths + 1]),
        membership(x, network[centres + 2], network[widths + 2]),
    )


def network_output(network: "Words", x0: int, x1: int, x2: int) -> int:
    """sum(w f) / (sum(w) + floor_weight) as a length: how far the curve lies from BASE."""
    sets0 = _memberships(network, 0, x0)
    sets1 = _memberships(network, SETS_PER_INPUT, x1)
    sets2 = _memberships(network, 2 * SETS_PER_INPUT, x2)
    total_weight = max(network[FLOOR_WEIGHT] << 4, 1)
    weighted_sum = 0
    rule = 0
    for weight0 in sets0:
        for weight1 in sets1:
            for weight2 in sets2:
                if network[ENABLED + rule]:
                    terms = CONSEQUENTS + rule
                    sloped = (
                        network[terms + RULE_COUNT] * x0
                        + network[terms + 2 * RULE_COUNT] * x1
                        + network[terms + 3 * RULE_COUNT] * x2
                    )
                    weight = min(weight0, weight1, weight2)
                    weighted_sum += weight * _saturate(network[terms] + _rounded(sloped, 12), WORD_MAX)
                    total_weight += weight
                rule += 1
    return weighted_sum * (LENGTH_PER_MM // CONSEQUENT_PER_MM) // total_weight


def _scaled(value: int, gain: int) -> int:
    return _rounded(value * gain, GAIN_BITS)


def _variance(value: int) -> int:
    return max(0, min(value, VARIANCE_MAX))


def kalman_step(curve: int, carry_offset: int, state: "Words", inputs: "Words", outputs: "Words") -> None:
    """Update the offset from the curve and the rope's bias, whose sum is measured: H = [1 1]."""
    # x = F x and P = F P F' + Q, with F = diag(1, decay)
    decay = inputs[BIAS_DECAY] << (GAIN_BITS - 15)
    offset = state[OFFSET] if carry_offset else 0
    bias = _scaled(state[BIAS], decay)
    offset_variance = _variance(state[OFFSET_VARIANCE] + inputs[OFFSET_NOISE])
    covariance = _scaled(state[COVARIANCE], decay)
    bias_variance = _variance(_scaled(_scaled(state[BIAS_VARIANCE], decay), decay) + inputs[BIAS_NOISE])

    # P H', then S = H P H' + R
    offset_share = offset_variance + covariance
    bias_share = bias_variance + covariance
    spread = max(1, min(offset_share + bias_share + inputs[MEASUREMENT_NOISE], INNOVATION_VARIANCE_MAX))

    innovation = _saturate(inputs[MEASURED] - curve - _rounded(offset + bias, FINE_BITS), LENGTH_MAX)
    # A squared length has four more fractional bits than a variance.
    beyond_gate = inputs[GATE] != 0 and innovation * innovation > (inputs[GATE] << 4) * spread

    if not (inputs[SKIP] or beyond_gate):
        # K = P H' / S, x += K y and P -= K H P
        offset_gain = _saturate((offset_share << GAIN_BITS) // spread, GAIN_MAX)
        bias_gain = _saturate((bias_share << GAIN_BITS) // spread, GAIN_MAX)
        offset = _saturate(offset + _scaled(innovation << FINE_BITS, offset_gain), STATE_MAX)
        bias = _saturate(bias + _scaled(innovation << FINE_BITS, bias_gain), STATE_MAX)
        offset_variance = _variance(offset_variance - _scaled(offset_share, offset_gain))
        covariance = _saturate(covariance - _scaled(bias_share, offset_gain), STATE_MAX)
        bias_variance = _variance(bias_variance - _scaled(bias_share, bias_gain))

    state[OFFSET] = offset
    state[BIAS] = bias
    state[OFFSET_VARIANCE] = offset_variance
    state[COVARIANCE] = covariance
    state[BIAS_VARIANCE] = bias_variance
    outputs[CURVE] = curve
    outputs[FILTERED] = _saturate(curve + _rounded(offset, FINE_BITS), LENGTH_MAX)
    outputs[INNOVATION] = 0 if inputs[SKIP] else innovation
    outputs[OUTLIER] = 1 if beyond_gate and not inputs[SKIP] else 0


def step(network: "Words", state: "Words", inputs: "Words", outputs: "Words") -> None:
    """Take one reading: update `state` in place and fill `outputs`."""
    bend = network_output(network, inputs[X0], inputs[X1], inputs[X2])
    kalman_step(_saturate(inputs[BASE] + bend, LENGTH_MAX), network[CARRY_OFFSET], state, inputs, outputs)


def check_fields(words: "Words", fields: "Sequence[tuple[str, int, int, int]]") -> None:
    """Raise FormatError if a word lies outside its field's range. Fields are laid out like NETWORK_FIELDS."""
    start = 0
    for name, lowest, highest, count in fields:
        for index in range(count):
            word = words[start + index]
            if not lowest <= word <= highest:
                raise FormatError(f"{name} {index} must be from {lowest} to {highest}, not {word}")
        start += count


def check_network(words: "Words") -> None:
    """Raise FormatError unless `words` is a network that `step` and the gateware can run."""
    if len(words) != NETWORK_SIZE:
        raise FormatError(f"a network has {NETWORK_SIZE} words, not {len(words)}")
    check_fields(words, NETWORK_FIELDS)


def pack_network(
    centres: "Sequence[Words]",
    inverse_widths: "Sequence[Words]",
    consequents: "Sequence[Words]",
    enabled: "Words",
    floor_weight: int,
    carry_offset: int,
) -> "list[int]":
    """Lay out quantised values, indexed [input][set], [input][set], [rule][term] and [rule], as words.

    The rule for sets i, j and k of the three inputs has index 9 i + 3 j + k.
    """
    words = [int(word) for table in (centres, inverse_widths) for sets in table for word in sets]
    words += [int(terms[term]) for term in range(TERM_COUNT) for terms in consequents]
    words += [int(flag) for flag in enabled]
    words += [int(floor_weight), int(carry_offset)]
    check_network(words)
    return words

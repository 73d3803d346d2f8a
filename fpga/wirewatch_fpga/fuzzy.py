"""The Takagi-Sugeno network: memberships, 27 rules at one a cycle, and normalisation."""

from typing import Any

from amaranth import Array, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from wirewatch_core import step as core
from wirewatch_fpga.divider import Divider
from wirewatch_fpga.formats import INPUTS, LENGTH, WEIGHT, WORD, limits_of, saturate
from wirewatch_fpga.membership import Membership
from wirewatch_fpga.multiplier import Multiplier, multiply
from wirewatch_fpga.network_store import FIELDS, block_ram
from wirewatch_fpga.rule import RuleOutput
from wirewatch_fpga.schedule import timetable

# Sets are evaluated in the order that the rules first need them, so the rules start after four.
_SET_ORDER = (0, 3, 6, 7, 8, 4, 5, 1, 2)
_RULES = range(core.RULE_COUNT)

# The cycle, counted from `start`, in which the first set or rule reaches each stage.
_SET_EVALUATED = 1
_SET_STORED = _SET_EVALUATED + Membership.LATENCY
_FIRST_MINIMUM = _SET_STORED + 4
_WEIGHED = _FIRST_MINIMUM + 1
_SLOPES_USED = _WEIGHED - RuleOutput.LATENCY
_DIVISION = _WEIGHED + Multiplier.LATENCY + core.RULE_COUNT

_SUM_TO_LENGTH_BITS = 3
_BEND_WIDTH = WORD.width + _SUM_TO_LENGTH_BITS

LIMITS = limits_of("rule_output", "curve")


class FuzzyNetwork(wiring.Component):
    """`curve` is BASE + core.network_output once `busy` has fallen. Hold `inputs` until then.

    `start` must stay low while `busy`.
    """

    start: In(1)
    inputs: In(INPUTS)
    fields: Out(FIELDS)
    busy: Out(1)
    curve: Out(LENGTH)
    limits: Out(LIMITS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.divider = divider = Divider(divisor_width=24, quotient_width=_BEND_WIDTH)
        cycle = Signal(range(_DIVISION + 2))
        x = [self.inputs.x0, self.inputs.x1, self.inputs.x2]

        weight, counted = self._weigh_rules(m, cycle, x)
        rule = self._evaluate_rules(m, cycle, x)
        product = multiply(m, "weighting", weight.mantissa, rule.value, WORD)

        # Outside the 27 cycles of the rules the weight is zero, so the sums need no enable.
        held_weight = Signal(WEIGHT)
        product_is_coarse = Signal()
        total_weight = divider.divisor
        weighted_sum = Signal(signed(len(total_weight) + WORD.width))
        m.d.sync += [
            held_weight.eq(weight),
            product_is_coarse.eq(held_weight.coarse),
            total_weight.eq(total_weight + _scale(held_weight.mantissa, held_weight.coarse)),
            weighted_sum.eq(weighted_sum + _scale(product, product_is_coarse)),
        ]
        with m.If(counted):
            m.d.sync += self.limits.rule_output.eq(self.limits.rule_output.as_value() | rule.limit.as_value())
        m.d.comb += [
            divider.start.eq(cycle == _DIVISION),
            divider.dividend.eq(weighted_sum.shift_left(_SUM_TO_LENGTH_BITS)),
        ]

        with m.If(self.start):
            m.d.sync += [self.busy.eq(1), cycle.eq(1), self.limits.eq(0)]
        with m.Elif(cycle == _DIVISION + 1):
            with m.If(~divider.busy):
                curve, limit = saturate(self.inputs.base + divider.quotient, LENGTH)
                m.d.sync += [self.curve.eq(curve), self.limits.curve.eq(limit), self.busy.eq(0), cycle.eq(0)]
        with m.Elif(self.busy):
            m.d.sync += cycle.eq(cycle + 1)
        with m.If(cycle == _SET_EVALUATED):
            floor = self.fields.floor_weight.word
            m.d.sync += [total_weight.eq(floor.shift_left(4) | (floor == 0)), weighted_sum.eq(0)]
        return m

    def _weigh_rules(self, m: Module, cycle: Signal, x: list[Value]) -> tuple[Any, Value]:
        """Each rule's weight from cycle _WEIGHED on, and whether that rule counts."""
        m.submodules.membership = membership = Membership()
        m.submodules.weights = weights = block_ram(WEIGHT.size, depth=16)
        writer = weights.write_port()
        readers = [weights.read_port() for _ in range(core.INPUT_COUNT)]

        next_set = timetable(cycle, _SET_EVALUATED - 1, _SET_ORDER)
        next_input = timetable(cycle, _SET_EVALUATED - 1, (n // 3 for n in _SET_ORDER))
        m.d.sync += membership.x.eq(Array(x)[next_input])
        m.d.comb += [
            self.fields.centre.row.eq(next_set),
            self.fields.inverse_width.row.eq(next_set),
            membership.centre.eq(self.fields.centre.word),
            membership.inverse_width.eq(self.fields.inverse_width.word),
            writer.addr.eq(timetable(cycle, _SET_STORED, _SET_ORDER)),
            writer.en.eq(timetable(cycle, _SET_STORED, [1] * core.SET_COUNT)),
            writer.data.eq(membership.weight),
            readers[0].addr.eq(timetable(cycle, _FIRST_MINIMUM - 1, (rule // 9 for rule in _RULES))),
            readers[1].addr.eq(timetable(cycle, _FIRST_MINIMUM - 1, (3 + rule // 3 % 3 for rule in _RULES))),
            readers[2].addr.eq(timetable(cycle, _WEIGHED - 1, (6 + rule % 3 for rule in _RULES))),
            self.fields.enabled.row.eq(cycle - (_FIRST_MINIMUM - 1)),
        ]

        enabled = timetable(cycle, _FIRST_MINIMUM, [1] * core.RULE_COUNT) & self.fields.enabled.word
        counted = Signal()
        first_minimum = Signal(WEIGHT.size)
        weight = Signal(WEIGHT)
        m.d.sync += [
            counted.eq(enabled),
            first_minimum.eq(Mux(enabled, _minimum(readers[0].data, readers[1].data), 0)),
        ]
        m.d.comb += weight.eq(_minimum(first_minimum, readers[2].data))
        return weight, counted

    def _evaluate_rules(self, m: Module, cycle: Signal, x: list[Value]) -> RuleOutput:
        """Each rule's output from cycle _WEIGHED on."""
        m.submodules.rule = rule = RuleOutput()
        slope_row = cycle - (_SLOPES_USED - 1)
        for index, slope in enumerate((self.fields.slope0, self.fields.slope1, self.fields.slope2)):
            m.d.comb += [
                slope.row.eq(slope_row),
                rule.slopes[index].eq(slope.word),
                rule.x[index].eq(x[index]),
            ]
        m.d.comb += [
            self.fields.constant.row.eq(cycle - (_SLOPES_USED + RuleOutput.CONSTANT_DELAY - 1)),
            rule.constant.eq(self.fields.constant.word),
        ]
        return rule


def _minimum(left: Value, right: Value) -> Value:
    return Mux(left < right, left, right)


def _scale(value: Value, coarse: Value) -> Value:
    return Mux(coarse, value.shift_left(4), value)

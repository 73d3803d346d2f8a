"""The two-state Kalman step: a short program on one multiply-and-add unit, beside two dividers."""

from dataclasses import dataclass
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from wirewatch_core import step as core
from wirewatch_fpga.divider import Divider
from wirewatch_fpga.formats import GAIN, INPUTS, LENGTH, OUTPUTS, STATE, add, limits_of, saturate
from wirewatch_fpga.multiplier import WideMultiplier
from wirewatch_fpga.schedule import timetable


@dataclass(frozen=True)
class _Operation:
    """target = addend +- a * b in the scale of a gain. With no target, only the product is wanted."""

    a: str
    b: str
    target: str | None = None
    addend: str = "zero"
    subtract: bool = False


# Cycles after an operation begins.
_PRODUCT_READY = WideMultiplier.LATENCY
_RESULT_WRITTEN = _PRODUCT_READY + 1

# The cycle, counted from `start`, in which each stage begins. All before _WAIT overlaps the fuzzy network.
_LAST_PREDICTION = 9
_SHARES = _LAST_PREDICTION + _RESULT_WRITTEN + 1
_GAINS = _SHARES + 4
_GATE = _GAINS + 1
_WAIT = _GATE + _PRODUCT_READY + 1
_SQUARE = _WAIT + 1
_LAST_CORRECTION = _SQUARE + 10
_END = _LAST_CORRECTION + _RESULT_WRITTEN

_PROGRAM = {
    1: _Operation("bias_variance", "decay", "bias_variance"),
    3: _Operation("covariance", "decay", "covariance"),
    5: _Operation("bias", "decay", "bias"),
    7: _Operation("offset_noise", "one", "offset_variance", "offset_variance"),
    _LAST_PREDICTION: _Operation("bias_variance", "decay", "bias_variance", "bias_noise"),
    _GATE: _Operation("spread", "gate"),
    # The corrections follow without waiting for the gate's verdict, which arrives in time to stop them.
    _SQUARE: _Operation("fine_innovation", "innovation"),
    _SQUARE + 2: _Operation("fine_innovation", "offset_gain", "offset", "offset"),
    _SQUARE + 4: _Operation("fine_innovation", "bias_gain", "bias", "bias"),
    _SQUARE + 6: _Operation(
        "offset_share", "offset_gain", "offset_variance", "offset_variance", subtract=True
    ),
    _SQUARE + 8: _Operation("bias_share", "offset_gain", "covariance", "covariance", subtract=True),
    _LAST_CORRECTION: _Operation("bias_share", "bias_gain", "bias_variance", "bias_variance", subtract=True),
}

_STATE_NAMES = tuple(STATE.members)
_SPREAD = unsigned(core.INNOVATION_VARIANCE_MAX.bit_length())
_GATE_SHIFT = core.FINE_BITS + 4  # brings gate * spread to the scale of fine_innovation * innovation

LIMITS = limits_of(*_STATE_NAMES, "spread", "offset_gain", "bias_gain", "innovation", "filtered")


class Kalman(wiring.Component):
    """`new_state` and `outputs` are those of core.kalman_step once `busy` has fallen.

    `state` is taken at `start`, which must stay low while `busy`. Hold `inputs` throughout, and `curve`
    from when `curve_ready` rises.
    """

    start: In(1)
    state: In(STATE)
    inputs: In(INPUTS)
    carry_offset: In(1)
    curve: In(LENGTH)
    curve_ready: In(1)
    busy: Out(1)
    new_state: Out(STATE)
    outputs: Out(OUTPUTS)
    limits: Out(LIMITS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        cycle = Signal(range(_END + 1))
        values: dict[str, Value] = {
            **{name: Signal(shape, name=f"working_{name}") for name, shape in STATE.members.items()},
            "zero": Const(0),
            "one": Const(1 << core.GAIN_BITS),
            "offset_noise": self.inputs.offset_noise,
            "bias_noise": self.inputs.bias_noise,
            "decay": self.inputs.bias_decay.shift_left(core.GAIN_BITS - 15),
            "gate": self.inputs.gate.shift_left(_GATE_SHIFT),
        }
        values |= {"innovation": Signal(LENGTH, name="innovation"), "outlier": Signal(name="outlier")}
        gains_ready = self._find_gains(m, cycle, values)
        self._find_innovation(m, cycle, values)
        product = self._run_program(m, cycle, values)

        gate_limit = Signal(len(self.inputs.gate) + _SPREAD.width)
        with m.If(cycle == _GATE + _PRODUCT_READY):
            m.d.sync += gate_limit.eq(product[_GATE_SHIFT:])
        with m.If(cycle == _SQUARE + _PRODUCT_READY):
            square = product[core.FINE_BITS : core.FINE_BITS + 2 * LENGTH.width - 1]
            gated = self.inputs.gate.any() & ~self.inputs.skip
            m.d.sync += values["outlier"].eq(gated & (square > gate_limit.shift_left(4)))

        offset = values["offset"]
        filtered = Signal(LENGTH)
        fitted, limit = saturate(
            add(self.curve, offset.shift_right(core.FINE_BITS), offset[core.FINE_BITS - 1]), LENGTH
        )
        with m.If(cycle == _END):
            m.d.sync += [filtered.eq(fitted), self.limits.filtered.eq(limit)]
        m.d.comb += [
            self.new_state.eq(Cat(values[name] for name in _STATE_NAMES)),
            self.outputs.eq(Cat(self.curve, filtered, values["innovation"], values["outlier"])),
        ]

        with m.If(self.start):
            m.d.sync += [values[name].eq(self.state[name]) for name in _STATE_NAMES]
            m.d.sync += [self.busy.eq(1), cycle.eq(1), self.limits.eq(0)]
            with m.If(~self.carry_offset):
                m.d.sync += offset.eq(0)
        with m.Elif(cycle == _END):
            m.d.sync += [self.busy.eq(0), cycle.eq(0)]
        with m.Elif(self.busy & ((cycle != _WAIT) | (gains_ready & self.curve_ready))):
            m.d.sync += cycle.eq(cycle + 1)
        return m

    def _find_gains(self, m: Module, cycle: Signal, values: dict[str, Value]) -> Value:
        """P H', S = H P H' + R and K = P H' / S. Returns whether the dividers have finished."""
        spread = values["spread"] = Signal(_SPREAD, name="spread")
        ready = Const(1)
        for name in ("offset", "bias"):
            share = values[f"{name}_share"] = Signal(signed(30), name=f"{name}_share")
            with m.If(cycle == _SHARES):
                m.d.sync += share.eq(values[f"{name}_variance"] + values["covariance"])
            divider = Divider(divisor_width=_SPREAD.width, quotient_width=GAIN.width)
            m.submodules[f"{name}_divider"] = divider
            m.d.comb += [
                divider.start.eq(cycle == _GAINS),
                divider.dividend.eq(share.shift_left(core.GAIN_BITS)),
                divider.divisor.eq(spread),
            ]
            with m.If(cycle == _SQUARE):
                m.d.sync += self.limits[f"{name}_gain"].eq(divider.limit)
            values[f"{name}_gain"] = divider.quotient
            ready &= ~divider.busy

        shares = Signal(signed(31))
        total = Signal(signed(32))
        fitted, limit = saturate(total, _SPREAD)
        m.d.sync += [
            shares.eq(values["offset_share"] + values["bias_share"]),
            total.eq(shares + self.inputs.measurement_noise),
            spread.eq(fitted | (total[-1] | (total == 0))),
        ]
        with m.If(cycle == _GAINS):
            m.d.sync += self.limits.spread.eq(limit | (total == 0))
        return ready

    def _find_innovation(self, m: Module, cycle: Signal, values: dict[str, Value]) -> None:
        """y = z - H x. All but the curve is subtracted beforehand."""
        predicted = Signal(signed(30))
        residual = Signal(signed(26))
        innovation = values["innovation"]
        values["fine_innovation"] = innovation.shift_left(core.FINE_BITS)
        whole, half = predicted.shift_right(core.FINE_BITS), predicted[core.FINE_BITS - 1]
        m.d.sync += [
            predicted.eq(values["offset"] + values["bias"]),
            residual.eq(add(self.inputs.measured, ~whole, ~half)),
        ]
        with m.If(cycle == _WAIT):
            fitted, limit = saturate(residual - self.curve, LENGTH)
            m.d.sync += [
                innovation.eq(Mux(self.inputs.skip, 0, fitted)),
                self.limits.innovation.eq(Mux(self.inputs.skip, 0, limit)),
            ]

    def _run_program(self, m: Module, cycle: Signal, values: dict[str, Value]) -> Value:
        """Carry out _PROGRAM, and return the multiplier's product."""
        m.submodules.multiplier = multiplier = WideMultiplier()

        def operand(role: str, delay: int, duration: int) -> Value:
            names = list(dict.fromkeys(getattr(operation, role) for operation in _PROGRAM.values()))
            choices = {
                begin + delay + extra: names.index(getattr(operation, role))
                for begin, operation in _PROGRAM.items()
                for extra in range(duration)
            }
            # The choice is registered, so it is looked up a cycle ahead.
            choice = Signal(range(len(names)), name=f"{role}_choice")
            m.d.sync += choice.eq(timetable(cycle, 0, (choices.get(time + 1, 0) for time in range(_END))))
            return Array(values[name] for name in names)[choice]

        def during(times: list[int]) -> Value:
            return timetable(cycle, 0, (time in times for time in range(_END + 1)))

        m.d.comb += [
            multiplier.a.eq(operand("a", 0, 2)),
            multiplier.b.eq(operand("b", 0, 2)),
            multiplier.second.eq(during([begin + 1 for begin in _PROGRAM])),
        ]

        # A share times a gain needs 34 bits, and the first dropped bit rounds it.
        scaled = multiplier.product[core.GAIN_BITS - 1 : core.GAIN_BITS + 34]
        addend = Signal(STATE["offset"].shape)
        subtract = Signal()
        total = Signal(signed(35))
        signed_scaled = Mux(subtract, ~scaled, scaled)
        m.d.sync += [
            addend.eq(operand("addend", _PRODUCT_READY - 1, 1)),
            subtract.eq(during([at + _PRODUCT_READY - 1 for at, op in _PROGRAM.items() if op.subtract])),
            total.eq(add(addend, signed_scaled[1:].as_signed(), signed_scaled[0])),
        ]

        rejected = (cycle > _SQUARE) & (self.inputs.skip | values["outlier"])
        for name, shape in STATE.members.items():
            write = Signal(name=f"write_{name}")
            times = [begin + _RESULT_WRITTEN - 1 for begin, op in _PROGRAM.items() if op.target == name]
            m.d.sync += write.eq(during(times) & ~rejected)
            with m.If(write):
                fitted, limit = saturate(total, shape)
                reached = self.limits[name].as_value()
                m.d.sync += [values[name].eq(fitted), reached.eq(reached | limit)]
        return multiplier.product

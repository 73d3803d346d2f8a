"""The wire as the simulator last described it, and the sensors that hang on it."""

import virtual
from sensors import SimulatedEncoder, SimulatedSht30

conditions: dict = virtual.setup["conditions"]
_step_ms: int = virtual.setup["wire_step_ms"]
_first_ms = 0
_states: list = []


def _take_states(news: list) -> None:
    global _first_ms, _states
    _first_ms, _states = news


def _state_at(time_ms: int) -> list:
    return _states[(time_ms - _first_ms) // _step_ms]


def modbus_reply(request: bytes) -> bytes:
    return _encoders[request[0] - 1].modbus_reply(request) if 0 < request[0] <= len(_encoders) else b""


_encoders = [SimulatedEncoder(virtual, _state_at, conditions, unit) for unit in (1, 2, 3, 4)]
encoder = _encoders[0]  # which may be an incremental one
sht30 = SimulatedSht30(virtual, _state_at, conditions)
virtual.handlers.update(wire=_take_states, conditions=conditions.update, disturb_sht30=sht30.disturb)

"""The interface between the firmware and any modem, with the part that 3GPP TS 27.007 makes common."""

from wirewatch_core import layout
from wirewatch_core.settings import BoardSettings
from wirewatch_device import storage
from wirewatch_device.errors import CommandRefusedError, ModemError, ModemTimeoutError
from wirewatch_device.modems.at import numbers, printable
from wirewatch_device.modems.hardware import ModemHardware

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable  # noqa: UP035

    from wirewatch_device.scheduler import Task, Waiting

KEEPALIVE_S = 600

# Causes that read the same for every family.
NO_DATA = "registered, but no data connection; check the APN"
UNKNOWN_HOST = "broker's name not found"
WRONG_PASSWORD = "broker refuses the password"
NOT_AUTHORISED = "broker refuses this device"
NOT_ACKNOWLEDGED = "broker does not acknowledge"
NOT_VERIFYING = "modem would not verify the broker"

_MAX_INBOX = 8
_REGISTERED = (1, 5)  # at home, roaming
_DENIED = 3
_UNKNOWN_SIGNAL = 99
_PIN_ATTEMPTS = 3
_RADIO_SWITCH_S = 15
_POLL_MS = 2000


class Transport:
    """MQTT over verified TLS. A driver lives from one boot of its modem to the next.

    Bring the link up with `prepare`, `set_apn`, `unlock_sim`, `register`, `open_data` and `connect`. Every
    method that waits is a generator, and raises ModemError when it fails. `inbox` collects the
    (topic, payload) of incoming messages, whenever they arrive. Payloads are ASCII without white space.

    This class itself stands for a modem that has not yet said what it is: it can only be switched off.
    """

    CYCLES_A_DAY: int  # starts, and times that the radio is switched off and on
    MAX_PAYLOAD_BYTES: int
    _BOOT_LINE = b""
    _LINK_LOST: "tuple[bytes, ...]" = ()
    _SET_UP: "tuple[str, ...]" = ()

    def __init__(self, hardware: ModemHardware, settings: BoardSettings, model: str = "") -> None:
        self.model = model
        self.inbox: list[tuple[bytes, bytes]] = []
        self.is_prepared = self.is_linked = False
        self._hardware = hardware
        self._settings = settings
        self._port = hardware.port
        self._port.intercept = self._intercept

    def prepare(self, ca_path: str) -> "Task":
        """Set what the modem forgets at every boot. The CA is loaded only the first time."""
        yield from self._hardware.wake()
        # A saved mode 2 would add fields to the answers about registration.
        for command in ("E0", "+CEREG=0") + self._SET_UP:
            yield from self._port.command(command)
        yield from self._port.attempt("+CGREG=0")  # a modem without GSM may not know it
        if not self.is_prepared:
            certificate = storage.read(ca_path)
            if not certificate:
                raise ModemError("CA certificate is missing")
            yield from self._load_ca(certificate)
            self.is_prepared = True

    def set_apn(self, may_cycle_radio: "Callable[[], bool]") -> "Task":
        """A modem attaches by itself as it boots, so another APN takes effect only if the radio is cycled."""
        is_radio_on = (yield from self._port.query("+CFUN?", "+CFUN:")) != b"0"
        if is_radio_on and ((yield from self._holds_apn()) or not may_cycle_radio()):
            return
        yield from self._port.command("+CFUN=0", _RADIO_SWITCH_S)
        yield from self._write_apn()
        yield from self._port.command("+CFUN=1", _RADIO_SWITCH_S)

    def unlock_sim(self) -> "Task":
        has_entered_pin = False
        for _ in range(10):
            try:
                state = yield from self._port.query("+CPIN?", "+CPIN:", 5)
            except (CommandRefusedError, ModemTimeoutError):
                state = b"missing"  # or only busy, just after boot
            if state == b"READY":
                return
            if state == b"SIM PUK":
                raise ModemError("SIM is locked, and needs its PUK")
            if state == b"SIM PIN" and not has_entered_pin:
                yield from self._enter_pin()
                has_entered_pin = True
            yield _POLL_MS
        raise ModemError(f"SIM is not ready: {printable(state)}")

    def register(self) -> "Task":
        """On LTE, or on GSM where the modem falls back to it."""
        for _ in range(45):
            states = [numbers((yield from self._port.query("+CEREG?", "+CEREG:")))[-1]]
            if states[0] not in _REGISTERED:
                try:
                    states.append(numbers((yield from self._port.query("+CGREG?", "+CGREG:")))[-1])
                except CommandRefusedError:
                    pass
            if states[-1] in _REGISTERED:
                return
            yield _POLL_MS
        raise ModemError("network refuses this SIM" if _DENIED in states else "no network")

    def open_data(self) -> "Task":
        raise NotImplementedError

    def connect(self) -> "Task":
        """Verify the broker, log in, and subscribe to replies and parameters."""
        raise NotImplementedError

    def disconnect(self) -> "Task":
        """Safe in any state."""
        self.is_linked = False
        yield from self._hardware.wake()
        yield from self._close()

    def publish(self, channel: str, payload: bytes, qos: int = 1) -> "Task":
        """At QoS 1, wait for the broker's acknowledgement, which does not mean that the monitor has it."""
        yield from self._hardware.wake()
        yield from self._publish(channel, payload, qos)

    def poll(self) -> bool:
        """Take in what has arrived, and return whether there was anything."""
        return self._port.poll()

    def signal_dbm(self) -> "Waiting[int | None]":
        yield from self._hardware.wake()
        strength = numbers((yield from self._port.query("+CSQ", "+CSQ:")))[0]
        return 2 * strength - 113 if 0 <= strength < _UNKNOWN_SIGNAL else None

    def network_time_s(self) -> "Waiting[int | None]":
        raise NotImplementedError

    def sleep(self) -> None:
        """The link stays open, and the modem still passes on what arrives."""
        self._hardware.sleep()

    def switch_off(self) -> "Task":
        """Ask first, so that the modem can leave the network and close its own files."""
        self.is_prepared = self.is_linked = False
        if self._hardware.is_on:
            yield from self._hardware.wake()
            try:
                yield from self._shut_down()
            except ModemError:
                pass  # only cutting its power can help a modem that does not answer
            yield from self._hardware.cut_power()

    def _enter_pin(self) -> "Task":
        """Three wrong PINs lock a SIM. The SIM's own count decides, which no reset or lost file changes.

        The last attempt is never used. The one before it is kept for a PIN that has not been refused.
        """
        pin = self._settings.sim_pin.encode()
        if not pin:
            raise ModemError("SIM needs a PIN: set sim_pin")
        attempts = yield from self._pin_attempts()
        if attempts < _PIN_ATTEMPTS - 1:
            raise ModemError("SIM has one PIN attempt left: enter its PIN in a phone")
        if attempts >= _PIN_ATTEMPTS or storage.read(layout.REFUSED_PIN) != pin:
            self._port.send(f'+CPIN="{self._settings.sim_pin}"')
            try:
                yield from self._port.expect("OK", 10)
                return
            except (CommandRefusedError, ModemTimeoutError):
                # If only the OK was lost, this does no harm: the SIM's count is then full again.
                storage.replace(layout.REFUSED_PIN, pin)
        raise ModemError("SIM refused this PIN: correct sim_pin")

    def _intercept(self, line: bytes) -> bool:
        if self._take_incoming(line):
            return True
        if line == self._BOOT_LINE:
            was_prepared, self.is_prepared, self.is_linked = self.is_prepared, False, False
            if was_prepared:
                raise ModemError("modem restarted")
            return True
        # Searching, not matching the start, finds a line that lost bytes have joined to the one before.
        for sign in self._LINK_LOST:
            if sign in line:
                was_linked, self.is_linked = self.is_linked, False
                if was_linked:
                    raise ModemError(f"link closed: {printable(line)}")
                return True
        return False

    def _deliver(self, topic: bytes, payload: bytes) -> None:
        self.inbox.append((topic, payload))
        del self.inbox[:-_MAX_INBOX]

    def _take_incoming(self, line: bytes) -> bool:
        """Return whether the line is part of an incoming message. Pass each whole one to `_deliver`."""
        return False

    def _shut_down(self) -> "Task":
        """Return once the supply may be cut."""
        yield 0

    def _load_ca(self, certificate: bytes) -> "Task":
        raise NotImplementedError

    def _holds_apn(self) -> "Waiting[bool]":
        raise NotImplementedError

    def _write_apn(self) -> "Task":
        raise NotImplementedError

    def _pin_attempts(self) -> "Waiting[int]":
        raise NotImplementedError

    def _close(self) -> "Task":
        raise NotImplementedError

    def _publish(self, channel: str, payload: bytes, qos: int) -> "Task":
        raise NotImplementedError

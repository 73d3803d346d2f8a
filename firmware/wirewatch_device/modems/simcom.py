"""The driver for SIMCom's A7670 family, after the A76XX AT Command Manual 1.09.

An MQTT command's result is a line of its own, which may come before or after its OK or ERROR.
"""

import re
import time

from wirewatch_core import topics
from wirewatch_core.durations import MINUTE_S
from wirewatch_device.errors import CommandRefusedError, ModemError, ModemTimeoutError
from wirewatch_device.modems import transport
from wirewatch_device.modems.at import numbers, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.scheduler import Task, Waiting

_CA_FILE = '"wirewatch-ca.pem"'
_SERVICE_S = 15
_PUBLISH_S = 30
_PACKET_WAIT_S = 45
_TRAILING_MS = 50
_POWER_OFF_MS = 8000  # nothing announces its end
_CONFIGURATION = (
    '+CMQTTCFG="version",0,4',
    '+CSSLCFG="cacert",0,' + _CA_FILE,
    '+CSSLCFG="authmode",0,1',
    '+CSSLCFG="sslversion",0,3',  # TLS 1.2
    '+CSSLCFG="negotiatetime",0,60',
    '+CSSLCFG="enableSNI",0,1',
    # Dates are not checked: the modem's come from the network, and a wrong one would lock the device out.
    '+CSSLCFG="ignorelocaltime",0,1',
    "+CMQTTSSLCFG=0,0",
)
_CONNECT_FAILURES = {
    3: "broker is unreachable",
    9: transport.NO_DATA,
    25: transport.UNKNOWN_HOST,
    30: transport.WRONG_PASSWORD,
    31: transport.NOT_AUTHORISED,
    32: "TLS handshake failed: broker's certificate is wrong, or of a kind that the modem cannot use",
}
_MODEL = re.compile(r"A76\d\d[-A-Z]*")
# An unset clock shows the year 70. The zone is in quarters of an hour.
_LOCAL_TIME = re.compile(r'"([0-6]\d)/(\d\d)/(\d\d),(\d\d):(\d\d):(\d\d)([-+]\d\d?)"')


class Simcom(transport.Transport):
    CYCLES_A_DAY = 100  # SIMCom states no limit; this one spares the battery
    MAX_PAYLOAD_BYTES = 10_240
    _BOOT_LINE = b"*ATREADY: 1"
    _LINK_LOST = (b"+CMQTTCONNLOST:", b"+CMQTTNONET")
    _SET_UP = ("+CSCLK=1", "+CTZU=1")

    _has_written_apn = False
    _topic = _payload = b""
    _next_part = b""  # the heading of the part of an incoming message that the next line holds

    @staticmethod
    def recognise(identity: list[str]) -> "str | None":
        """By its model, since some give their maker only as INCORPORATED."""
        match = _MODEL.search(" ".join(identity))
        return f"SIMCom {match.group(0)}" if match else None

    def open_data(self) -> "Task":
        self._port.send("+CMQTTSTART")
        try:
            code = yield from self._result("+CMQTTSTART:", _SERVICE_S)
        except CommandRefusedError:
            return  # it is open already
        if code:
            raise ModemError(transport.NO_DATA)

    def connect(self) -> "Task":
        settings, port = self._settings, self._port
        yield from self.open_data()
        yield from port.command(f'+CMQTTACCQ=0,"{settings.device}",1')
        for command in _CONFIGURATION:
            yield from port.command(command)
        yield from self._check_verifying()
        address = f"tcp://{settings.broker_host}:{settings.broker_port}"  # for TLS too
        login = f'"{settings.username}","{settings.password}"'
        port.send(f'+CMQTTCONNECT=0,"{address}",{transport.KEEPALIVE_S},1,{login}')
        if code := (yield from self._result("+CMQTTCONNECT: 0,", 125)):
            raise ModemError(_CONNECT_FAILURES.get(code, f"broker does not accept the connection ({code})"))
        self.is_linked = True
        for channel in (topics.REPLIES, topics.PARAMETERS):
            topic = topics.topic(settings.device, channel).encode()
            yield from port.prompt(f"+CMQTTSUB=0,{len(topic)},1")
            port.write(topic)
            if (yield from self._result("+CMQTTSUB: 0,", _PACKET_WAIT_S)):
                raise ModemError("broker refuses the subscription")

    def network_time_s(self) -> "Waiting[int | None]":
        match = _LOCAL_TIME.match(printable((yield from self._port.query("+CCLK?", "+CCLK:"))))
        if not match:
            return None
        year, month, day, hour, minute, second, zone = (int(match.group(field)) for field in range(1, 8))
        return time.mktime((2000 + year, month, day, hour, minute, second, 0, 0)) - zone * 15 * MINUTE_S

    def _take_incoming(self, line: bytes) -> bool:
        """Parts are told by their lines, not their lengths, so that lost bytes cost only one message."""
        part, self._next_part = self._next_part, b""
        at = line.find(b"+CMQTTRX")
        heading = line[at + 8 : line.find(b":", at) + 1] if at >= 0 else b""
        if heading in (b"TOPIC:", b"PAYLOAD:"):
            self._next_part = heading
        elif heading in (b"START:", b"END:"):
            if heading == b"END:" and self._payload:
                self._deliver(self._topic, self._payload)
            self._topic = self._payload = b""
        elif len(self._topic) + len(self._payload) > self.MAX_PAYLOAD_BYTES:
            return bool(part)
        elif part == b"TOPIC:":
            self._topic += line
        elif part:
            self._payload += line
        else:
            return False
        return True

    def _shut_down(self) -> "Task":
        yield from self._port.attempt("+CPOF", 10)
        yield _POWER_OFF_MS

    def _load_ca(self, certificate: bytes) -> "Task":
        yield from self._port.attempt("+CCERTDELE=" + _CA_FILE, 10)
        yield from self._port.prompt(f"+CCERTDOWN={_CA_FILE},{len(certificate)}")
        yield from self._port.write_file(certificate)
        yield from self._port.expect("OK", 15)

    def _holds_apn(self) -> "Waiting[bool]":
        """It is written after every boot, since reading it back may show the network's own name for it."""
        yield 0
        return self._has_written_apn

    def _write_apn(self) -> "Task":
        settings = self._settings
        login = f',"{settings.apn_password}","{settings.apn_username}"' if settings.apn_authentication else ""
        yield from self._port.command(f'+CGDCONT=1,"IP","{settings.apn}"')
        yield from self._port.command(f"+CGAUTH=1,{settings.apn_authentication}{login}")
        self._has_written_apn = True

    def _pin_attempts(self) -> "Waiting[int]":
        return numbers((yield from self._port.query("+SPIC", "+SPIC:")), 4)[0]

    def _close(self) -> "Task":
        """Each step is refused if there is nothing for it to do."""
        for command, start in (
            ("+CMQTTDISC=0,10", "+CMQTTDISC:"),
            ("+CMQTTREL=0", "OK"),
            ("+CMQTTSTOP", "+CMQTTSTOP:"),
        ):
            self._port.send(command)
            try:
                yield from self._port.expect(start, _SERVICE_S)
            except (CommandRefusedError, ModemTimeoutError):
                pass
            yield _TRAILING_MS

    def _publish(self, channel: str, payload: bytes, qos: int) -> "Task":
        topic = topics.topic(self._settings.device, channel).encode()
        for name, content in (("TOPIC", topic), ("PAYLOAD", payload)):
            yield from self._port.prompt(f"+CMQTT{name}=0,{len(content)}")
            self._port.write(content)
            try:
                yield from self._port.expect("OK", 2)
            except ModemTimeoutError:
                pass  # if more than the OK was lost, the result says so
        self._port.send(f"+CMQTTPUB=0,{qos},{_PUBLISH_S}")
        if (yield from self._result("+CMQTTPUB: 0,", _PACKET_WAIT_S)):
            raise ModemError(transport.NOT_ACKNOWLEDGED)

    def _check_verifying(self) -> "Task":
        """One command connects and sends the password. A restart after this check makes it fail."""
        tls = yield from self._port.query("+CSSLCFG=0", "+CSSLCFG: 0,")
        client = yield from self._port.query("+CMQTTACCQ?", "+CMQTTACCQ: 0,")
        if tls.split(b",")[1:2] != [b"1"] or not client.endswith(b",1"):
            raise ModemError(transport.NOT_VERIFYING)

    def _result(self, start: str, timeout_s: int) -> "Waiting[int]":
        try:
            line = yield from self._port.expect(start, timeout_s)
        except CommandRefusedError as refusal:
            try:
                line = yield from self._port.expect(start, 1)
            except ModemTimeoutError:
                raise refusal
        yield _TRAILING_MS  # or the next command would take this one's OK or ERROR for its own
        return numbers(line, 1)[0]

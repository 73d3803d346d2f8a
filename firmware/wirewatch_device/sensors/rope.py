"""One stack's rope: its encoder's samples, and its length from the installer's tape measure."""

from wirewatch_core import formats, layout
from wirewatch_core.reading import DISPLACEMENT
from wirewatch_core.settings import MODBUS, BoardSettings, StackSettings
from wirewatch_core.units import COUNT_RESUMED, MISSING, ZERO_SET
from wirewatch_device import storage
from wirewatch_device.errors import SensorError
from wirewatch_device.queue import ReadingQueue
from wirewatch_device.sensors.modbus import ModbusBus, ModbusEncoder
from wirewatch_device.sensors.motion import Motion
from wirewatch_device.sensors.quadrature import QuadratureEncoder

TYPE_CHECKING = False
if TYPE_CHECKING:
    Encoder = ModbusEncoder | QuadratureEncoder

OK = "ok"

_SETTLING_SAMPLES = 40
_UM_PER_CMM = 10
_MAX_LENGTH_CMM = 10_000_000


def open_encoders(settings: BoardSettings) -> "dict[int, Encoder]":
    """By channel."""
    if settings.encoder != MODBUS:
        return {settings.stacks[0].channel: QuadratureEncoder()}
    bus = ModbusBus(settings.modbus_baud, settings.modbus_parity, settings.modbus_stop_bits)
    return {stack.channel: ModbusEncoder(bus, stack) for stack in settings.stacks}


def set_zero(settings: BoardSettings, channel: int, length_cmm: int) -> None:
    """Record that the rope is now this long. Reset straight afterwards; may raise SensorError."""
    queue = ReadingQueue()
    storage.save(
        layout.of_channel(layout.ZERO, channel),
        formats.ZERO,
        encoder=settings.encoder,
        length_cmm=length_cmm,
        count=open_encoders(settings)[channel].read() if settings.encoder == MODBUS else 0,
        stream=queue.stream,
        sequence=queue.next_sequence,
    )


class Rope:
    """Without a zero there is no length: a made-up one would raise false alarms or hide true ones.

    `is_answering` is false while the encoder has given no count for a whole second.
    """

    def __init__(
        self, settings: BoardSettings, stack: StackSettings, encoder: "Encoder", queue: ReadingQueue
    ) -> None:
        self.channel = stack.channel
        self.status = OK
        self.is_answering = True
        self._encoder = encoder
        self._turn_um = -stack.drum_um if stack.encoder_reversed else stack.drum_um
        self._counts_per_turn = stack.counts_per_turn
        self._motion = Motion(settings.sudden_mm * 1000 * stack.counts_per_turn // stack.drum_um)
        self._counts: list[int] = []
        self._first_counts: list[int] = []
        self._problem = "no answer"

        path = layout.of_channel(layout.ZERO, stack.channel)
        zero = storage.load(path, formats.ZERO)
        newest = queue.newest()
        is_fresh = zero.get("stream") == queue.stream and zero["sequence"] == queue.next_sequence
        self._zero_count: int = zero.get("count", 0)
        self._zero_cmm: int = zero["length_cmm"] if zero.get("encoder") == settings.encoder else MISSING
        self._first_flags = ZERO_SET if is_fresh else 0  # for this boot's first reading that has a length
        if encoder.is_absolute or self._zero_cmm == MISSING:
            return
        if is_fresh and not zero.get("is_counting"):
            storage.save(path, formats.ZERO, is_counting=True, **zero)  # only this boot trusts the tape
            return
        self._first_flags |= COUNT_RESUMED
        if not is_fresh:
            self._zero_cmm = newest[DISPLACEMENT] if newest else MISSING

    def sample(self) -> None:
        try:
            self._counts.append(self._encoder.read())
        except SensorError as error:
            self._problem = str(error)

    def end_second(self) -> bool:
        """Return True when the rope has moved suddenly."""
        counts, self._counts = self._counts, []
        self.is_answering = bool(counts)
        if not counts:
            return False
        # The weights may swing at boot, so an incremental count starts from its first seconds' mean.
        if not self._encoder.is_absolute and len(self._first_counts) < _SETTLING_SAMPLES:
            self._first_counts += counts
            self._zero_count = sum(self._first_counts) // len(self._first_counts)
        return self._motion.add_second(counts)

    def end_period(self) -> tuple[int, int, int]:
        """Return displacement_cmm, vibration_cmm and flags."""
        period = self._motion.take_period()
        if not period.samples:
            self.status = self._problem
            return MISSING, MISSING, 0
        vibration_cmm = min(abs(self._scale(period.spread(), period.samples)), _MAX_LENGTH_CMM)
        if self._zero_cmm == MISSING:
            self.status = "zero not set"
            return MISSING, vibration_cmm, 0
        self.status = OK
        moved_cmm = self._scale(period.total - self._zero_count * period.samples, period.samples)
        flags, self._first_flags = self._first_flags, 0
        return max(-_MAX_LENGTH_CMM, min(self._zero_cmm + moved_cmm, _MAX_LENGTH_CMM)), vibration_cmm, flags

    def _scale(self, counts: int, divisor: int) -> int:
        divisor *= self._counts_per_turn * _UM_PER_CMM
        return (counts * self._turn_um + divisor // 2) // divisor

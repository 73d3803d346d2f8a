"""Each stack's filter, and the signed updates that replace its parameters."""

from wirewatch_core import layout, parameters
from wirewatch_core.envelope import DamagedError
from wirewatch_core.errors import FormatError
from wirewatch_core.filter import Filter
from wirewatch_core.health import NOT_READ
from wirewatch_core.settings import BoardSettings
from wirewatch_core.update import decode_update
from wirewatch_device import storage
from wirewatch_device.accelerator import Accelerator

# The UART loses bytes now and then and the monitor sends again, so one unreadable message is no refusal.
_UNREADABLE_LIMIT = 3


class StackFilter:
    """`counter` is that of the update which brought the parameters."""

    def __init__(
        self, channel: int, counter: int, block: "parameters.Parameters", accelerator: Accelerator
    ) -> None:
        self.counter = counter
        self.version = block.version
        self.filter = Filter(block, step=accelerator.step_for(channel - 1))


class Filtering:
    """`refusal` says why an update was not taken, until the monitor has been told.

    `refused_channel` is None if the update's channel could not be read or trusted.
    """

    def __init__(self, settings: BoardSettings, accelerator: Accelerator) -> None:
        self._settings = settings
        self._accelerator = accelerator
        self._unreadable = 0
        self.refusal: str | None = None
        self.refused_channel: int | None = None
        self.stacks = {stack.channel: self._stored(stack.channel) for stack in settings.stacks}

    def versions(self) -> dict[int, int]:
        return {channel: stack.version for channel, stack in self.stacks.items()}

    def take(self, message: bytes) -> None:
        channel = None
        try:
            channel, counter, block = self._decode(message)
            self._replace(channel, counter, _parameters(block), message)
        except FormatError as error:
            self._unreadable += 1
            if isinstance(error, DamagedError) and self._unreadable < _UNREADABLE_LIMIT:
                return
            self.refusal, self.refused_channel = str(error), channel
        else:
            if self.refused_channel in (None, channel):
                self.refusal = None
        self._unreadable = 0

    def _replace(self, channel: int, counter: int, block: "parameters.Parameters", message: bytes) -> None:
        running = self.stacks.get(channel)
        if running is None:
            raise FormatError(NOT_READ)
        if counter > running.counter:
            storage.replace(layout.of_channel(layout.UPDATE, channel), message)
            self.stacks[channel] = StackFilter(channel, counter, block, self._accelerator)
        elif (counter, block.version) != (running.counter, running.version):
            raise FormatError(f"update {counter} is stale: the device has taken update {running.counter}")

    def _stored(self, channel: int) -> StackFilter:
        try:
            _, counter, block = self._decode(storage.read(layout.of_channel(layout.UPDATE, channel)))
            return StackFilter(channel, counter, _parameters(block), self._accelerator)
        except FormatError:
            return StackFilter(channel, 0, parameters.default(), self._accelerator)

    def _decode(self, message: bytes) -> tuple[int, int, bytes]:
        return decode_update(self._settings.device, self._settings.update_key, message)


def _parameters(block: bytes) -> "parameters.Parameters":
    return parameters.decode(block) if block else parameters.default()

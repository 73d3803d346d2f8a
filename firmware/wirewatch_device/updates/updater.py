"""Leads an update from its offer to the end of its trial, in steps that the uplink fits between readings."""

import sys

from wirewatch_core import transfer
from wirewatch_core.durations import HOUR_S, MINUTE_S, backoff_s
from wirewatch_core.errors import FormatError
from wirewatch_core.health import ACCEPTED, ON_TRIAL
from wirewatch_core.settings import BoardSettings
from wirewatch_device import storage
from wirewatch_device.board_health import BoardHealth, describe
from wirewatch_device.clock import Clock
from wirewatch_device.errors import ModemError
from wirewatch_device.link import Link
from wirewatch_device.queue import ReadingQueue
from wirewatch_device.sampler import Sampler
from wirewatch_device.updates import versions
from wirewatch_device.updates.download import Download, WithdrawnError
from wirewatch_device.updates.trial import Trial, longest_trial_s

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wirewatch_device.boot import BootProgram
    from wirewatch_device.scheduler import Task, Waiting
    from wirewatch_device.updates.download import Fetch

_FIRST_RETRY_S = 4
_LONGEST_RETRY_S = 10 * MINUTE_S
_ASK_AGAIN_S = MINUTE_S
_STILL_S = 10 * MINUTE_S  # no restart this soon after a sudden movement
_STEADY_S = 6 * HOUR_S  # a crash after this long does not count as one more in a row
_CLOSING_READING_POLLS = 100
_POLL_MS = 100
_STARTS_OF_A_TRIAL = 2  # one for the new version, and one in case the old must come back


class Updater:
    """Nothing but the download itself outlives a reset: the monitor repeats its offer at each report."""

    def __init__(
        self,
        boot: "BootProgram",
        settings: BoardSettings,
        clock: Clock,
        queue: ReadingQueue,
        sampler: Sampler,
        board_health: BoardHealth,
        link: Link,
    ) -> None:
        self._boot = boot
        self._settings = settings
        self._clock = clock
        self._queue = queue
        self._sampler = sampler
        self._board_health = board_health
        self._link = link
        self._hardware = f"{boot.state['board']}/mpy{sys.implementation._mpy & 0xFF}"
        self._download: Download | None = None
        self._new_files: dict | None = None
        self._refusal: tuple[int | None, str | None] = (None, None)
        self._retry_at_s = self._failures = self._ready_at_s = 0
        self._trial: Trial | None = None
        self.wants_health_report = False
        if boot.state["stage"] == ON_TRIAL:
            self._trial = Trial(clock, queue, board_health, settings.period_s, boot.state["working_parts"])
            self._retry_at_s = _ASK_AGAIN_S
            link.may_power_cycle = False  # the starts that are left belong to the last good version
            sampler.is_on_trial = True
        if self._trial or boot.reset_cause != "power":
            sampler.read_soon()

    @property
    def is_on_trial(self) -> bool:
        return self._trial is not None

    @property
    def needs_empty_queue(self) -> bool:
        return (
            self._trial.has_readings_to_send if self._trial else bool(self._new_files) and self._may_restart()
        )

    def health(self) -> dict:
        state = self._boot.state
        return {
            "hardware": self._hardware,
            "image": state["files"]["firmware"].split("/")[-1],
            "install_counter": state["counter"],
            "install_stage": state["stage"],
            "install_failure": state["failure"],
            "refused_offer": self._refusal[0],
            "offer_refusal": self._refusal[1],
        }

    def take_offer(self, message: bytes) -> None:
        try:
            counter, offer = transfer.decode_offer(self._settings.device, self._settings.update_key, message)
        except FormatError:
            return  # damaged on its way; the monitor soon repeats it
        last_counter = self._boot.state["counter"]
        if not offer:
            self._refuse(counter, "it is not signed for this board")
        elif self._download and counter <= self._download.offer.counter:
            pass
        elif self._trial:
            if counter == last_counter:
                self._start(offer)
        elif counter <= last_counter:
            self._refuse(counter, f"it is stale: the board has tried update {last_counter}")
        elif offer.kind == transfer.FIRMWARE and offer.hardware != self._hardware:
            self._refuse(counter, f"it is for {offer.hardware}, but this board is {self._hardware}")
        elif not 0 < offer.size <= transfer.MAX_FILE_BYTES.get(offer.kind, 0):
            self._refuse(counter, "it is too large, or of an unknown kind")
        else:
            self._start(offer)

    def trial_failure(self, has_unsent_urgent: bool) -> "str | None":
        return self._trial.failure(has_unsent_urgent) if self._trial else None

    def go_back(self, failure: str) -> "Task":
        self._link.allowance.note_success()  # so that the last good version starts the modem at once
        yield from self._close_down()
        self._boot.go_back(failure)
        self._boot.restart()

    def note_contact(self) -> None:
        self._boot.note_contact()

    def should_swap_versions(self) -> bool:
        return self._boot.is_swap_due and self._may_restart(modem_starts=1)

    def swap_versions(self) -> "Task":
        self._link.allowance.note_success()
        yield from self._close_down()
        self._boot.swap_versions()

    def work(self, fetch: "Fetch") -> "Waiting[bool]":
        """Take the next step, if there is one, and return whether there was."""
        now_s, download = self._clock.uptime_s, self._download
        if now_s > _STEADY_S and self._boot.state["starts"]:
            self._boot.save(starts=0)
        if self._trial and self._trial.has_passed():
            self._accept()
            return True
        if now_s < self._retry_at_s or (self._trial and self._trial.can_update):
            return False
        if not download:
            if self._trial:  # the offer that answers a health report has not come
                self.wants_health_report, self._retry_at_s = True, now_s + _ASK_AGAIN_S
            return False
        if self._new_files and not self._may_restart():
            return False
        try:
            has_worked = yield from self._advance(download, fetch)
        except WithdrawnError:
            self._forget(download)
            has_worked = False
        except ModemError:
            raise
        except Exception as error:  # or the same offer would break the link again and again
            if self._trial:
                raise
            self._refuse(download.offer.counter, _explain(error))
            versions.keep_only_running(self._boot)
            self._forget(download)
            return True
        if not has_worked:
            pause_s = backoff_s(_FIRST_RETRY_S, _LONGEST_RETRY_S, self._failures)
            self._retry_at_s = self._clock.uptime_s + pause_s
        self._failures = 0 if has_worked else self._failures + 1
        return True

    def _start(self, offer: transfer.UpdateOffer) -> None:
        download = Download(offer, self._boot)
        if self._download:
            self._forget(self._download)
        self._refusal = (None, None)
        self._retry_at_s = self._failures = 0
        if self._trial:
            self._download = download
        elif download.path == self._boot.state["files"]["firmware"]:
            self._boot.save(counter=offer.counter, stage=ACCEPTED, failure=None)
            self.wants_health_report = True
        else:
            versions.keep_only_running(self._boot, download.path)
            self._download = download

    def _advance(self, download: Download, fetch: "Fetch") -> "Waiting[bool]":
        offer = download.offer
        if self._trial:
            self._trial.can_update = yield from _is_offered(offer, fetch)
            return self._trial.can_update
        if download.size < offer.size:
            return (yield from download.advance(fetch))
        if self._new_files:
            has_waited = self._clock.uptime_s > self._ready_at_s + _ASK_AGAIN_S
            is_offered = not has_waited or (yield from _is_offered(offer, fetch))
            if is_offered and download.is_wanted:
                yield from self._begin_trial(offer, self._new_files)
            return is_offered
        is_genuine = yield from download.is_genuine()
        if is_genuine:
            self._new_files = versions.prepare(self._boot, offer, download.path)
            self._ready_at_s = self._clock.uptime_s
            if not self._may_restart():
                yield from _is_offered(offer, fetch)  # the wait may be long, so let the monitor show why
        elif download.may_copy:  # the running image may be what is damaged
            download.may_copy = False
            storage.remove(download.path)
        else:
            raise FormatError("what arrived is not what was signed")
        return True

    def _may_restart(self, modem_starts: int = _STARTS_OF_A_TRIAL) -> bool:
        moved_at_s = self._sampler.moved_at_s
        is_still = moved_at_s is None or self._clock.uptime_s > moved_at_s + _STILL_S
        return is_still and self._link.allowance.allows_starts(modem_starts)

    def _begin_trial(self, offer: transfer.UpdateOffer, files: dict) -> "Task":
        if not self._may_restart():
            return
        period_s = storage.load_settings(files["settings"]).period_s
        yield from self._close_down()
        if self._may_restart():
            self._boot.restart(
                files=files,
                fallback=self._boot.state["files"],
                counter=offer.counter,
                stage=ON_TRIAL,
                failure=None,
                trial_s=longest_trial_s(period_s),
                working_parts=[name for name, status in self._board_health.parts().items() if status == "ok"],
            )

    def _close_down(self) -> "Task":
        """Switch the modem off in good order, and store what has been sampled since the last reading."""
        yield from self._link.switch_off()
        sequence = self._queue.next_sequence
        self._sampler.read_soon()
        for _ in range(_CLOSING_READING_POLLS):
            if self._queue.synced > sequence:
                return
            yield _POLL_MS

    def _accept(self) -> None:
        state = self._boot.state
        self._boot.save(stage=ACCEPTED, starts=0)
        if state["files"]["firmware"] == state["fallback"]["firmware"]:
            versions.keep_only_running(self._boot)  # the old address or APN may soon be gone
        self._trial = self._download = None
        self._link.may_power_cycle = self.wants_health_report = True
        self._sampler.is_on_trial = False

    def _forget(self, download: Download) -> None:
        if download.is_wanted:
            download.is_wanted = False
            self._download = self._new_files = None

    def _refuse(self, counter: int, why: str) -> None:
        if self._refusal != (counter, why):
            self._refusal, self.wants_health_report = (counter, why), True


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno == storage.NO_SPACE:
        return "the flash is full"
    return str(error) if isinstance(error, FormatError) else describe(error)


def _is_offered(offer: transfer.UpdateOffer, fetch: "Fetch") -> "Waiting[bool]":
    """Ask for the file's last byte, which also shows the monitor that the board has it all."""
    piece = yield from fetch(offer.file_id, offer.size - 1, 1)
    if piece == b"":
        raise WithdrawnError
    return piece is not None

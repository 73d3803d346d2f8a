"""What must hold at the end of a soak."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from wirewatch.durations import DAY_S
from wirewatch_core import topics
from wirewatch_core.batch import decode_batch
from wirewatch_core.errors import FormatError
from wirewatch_core.health import decode_health
from wirewatch_core.reading import DISPLACEMENT, TIME
from wirewatch_core.units import CMM_PER_MM, TIME_UNCERTAIN
from wirewatch_sim.board import HEAP_KB, VirtualBoard
from wirewatch_sim.modems.sim_card import PIN_ATTEMPTS
from wirewatch_sim.soak_updates import UpdateOutcome

_DAY_MS = DAY_S * 1000
_PERIOD_MS = 30_000
_BOOT_MS = 2000
_HEAP_TOLERANCE_BYTES = 2048  # the FPGA driver holds 1.3 kB less while the FPGA is down
_TEMPERATURE_TOLERANCE_K = 0.08  # 80 s of the soak's ramp: a late reply, the wire's steps and a warm sensor

_READ_QUEUE = """
from wirewatch_device.queue import ReadingQueue
queue = ReadingQueue()
print(queue.synced, queue.dropped)
"""


class Check(NamedTuple):
    passed: bool
    text: str


def check_soak(
    board: VirtualBoard,
    stored: np.ndarray,
    injected: Counter[str],
    power_cuts: int,
    shipped_version: int,
    updates: list[UpdateOutcome],
    temperature_c: Callable[[np.ndarray], np.ndarray],
) -> list[Check]:
    mqtt = board.modem.mqtt
    endings = Counter(boot.ending for boot in board.boots)
    reports = _sent(board, topics.HEALTH, decode_health)
    heap = _check_heap([report for time_ms, report in reports if time_ms >= board.boots[-1].start_ms])
    # A write that is cut, or a task that freezes, costs the one reading that it was busy with.
    due = sum(max(0, boot.end_ms - boot.start_ms - _BOOT_MS) // _PERIOD_MS for boot in board.boots)
    due -= injected["power cut in a flash write"] + injected["frozen task"]
    crashes = board.console.read_text().count("Traceback") - sum(update.crashes for update in updates)
    endings["watchdog"] -= sum(update.watchdog_resets for update in updates)
    unexpected = {report["last_error"] for _, report in reports if "Error: " in (report["last_error"] or "")}

    queued, dropped = map(int, board.execute(_READ_QUEUE).split())
    timed = stored[stored["flags"] & TIME_UNCERTAIN == 0]
    mistimed = np.abs(timed["temperature_c"] - temperature_c(timed["time_s"])) > _TEMPERATURE_TOLERANCE_K
    starts_ms = board.modem.cycle_times_ms
    most_starts = max(bisect_right(starts_ms, start + _DAY_MS) - n for n, start in enumerate(starts_ms))
    return [
        _check_stored(board, stored, queued, dropped),
        Check(queued >= due, f"sampling never stopped: {queued} readings, at least {due} due"),
        Check(
            not mistimed.any(),
            f"times are true or marked: {mistimed.sum()} wrong, {len(stored) - len(timed)} marked",
        ),
        Check(
            endings["watchdog"] <= injected["frozen task"] and not crashes and not unexpected,
            f"nothing hung or crashed: {endings['watchdog']} watchdog resets for {injected['frozen task']} "
            f"frozen tasks, {crashes} crashes, {sorted(unexpected) or 'no'} unexpected errors",
        ),
        heap,
        Check(
            endings["power"] >= power_cuts and board.formats == 1,
            f"the file system survived {endings['power']} power cuts and {endings['brown-out']} brown-outs",
        ),
        Check(
            reports[-1][1]["parameter_version"] == shipped_version,
            f"the device runs the last of {injected['parameter update']} parameter updates",
        ),
        _check_updates(updates, reports[-1][1]["image"]),
        Check(
            most_starts <= board.modem.CYCLES_A_DAY and board.modem.sim.attempts_left == PIN_ATTEMPTS,
            f"at most {most_starts} modem starts and radio cycles in any 24 h, "
            f"and {board.modem.sim.attempts_left} PIN attempts left",
        ),
        Check(not mqtt.unverified_logins, f"{mqtt.unverified_logins} logins without a verified broker"),
    ]


def _sent(board: VirtualBoard, channel: str, decode: Callable[[bytes], Any]) -> list[tuple[int, Any]]:
    messages = []
    for time_ms, topic, payload in board.modem.mqtt.published or ():
        if topic.endswith(channel):
            with suppress(FormatError):  # after lost bytes, a command can end up in a payload
                messages.append((time_ms, decode(payload)))
    return messages


def _check_stored(board: VirtualBoard, stored: np.ndarray, queued: int, dropped: int) -> Check:
    """Each sequence number was sent with one content only, and the database holds just those contents."""
    sent = sorted(
        {
            numbered
            for _, batch in _sent(board, topics.READINGS, decode_batch)
            if not batch.urgent
            for numbered in enumerate(batch.readings, batch.first_sequence)
        }
    )
    is_exact = (
        [sequence for sequence, _ in sent] == list(range(queued))
        and [reading[TIME] for _, reading in sent] == stored["time_s"].tolist()
        and np.allclose(
            [reading[DISPLACEMENT] / CMM_PER_MM for _, reading in sent], stored["displacement_mm"]
        )
    )
    return Check(
        is_exact and not dropped,
        f"every reading stored exactly once: {queued} queued, {len(stored)} stored, {dropped} dropped",
    )


def _check_updates(outcomes: list[UpdateOutcome], running_id: str) -> Check:
    good = [outcome for outcome in outcomes if outcome.update.failure is None]
    broken = [outcome for outcome in outcomes if outcome.update.failure]
    wrong = [f"; {each.update.name}: {each.state} {each.detail}" for each in outcomes if not each.is_right]
    is_last_good = running_id == good[-1].image_id
    return Check(
        is_last_good and not wrong,
        f"firmware updates: {sum(each.is_right for each in good)} of {len(good)} good ones kept, "
        f"{sum(each.is_right for each in broken)} of {len(broken)} broken ones rolled back, and the "
        f"{'last good one' if is_last_good else 'wrong one'} runs{''.join(wrong)}",
    )


def _check_heap(reports: list[dict]) -> Check:
    """Compare the first and the last quarter of the last boot."""
    quarter = len(reports) // 4
    if not quarter:
        return Check(False, "the last boot was too short to judge the heap")
    early = median_low(report["free_heap"] for report in reports[:quarter])
    late = median_low(report["free_heap"] for report in reports[-quarter:])
    return Check(
        late >= early - _HEAP_TOLERANCE_BYTES,
        f"the heap did not grow in {reports[-1]['uptime_s'] / DAY_S:.1f} days without a reset: "
        f"{early} then {late} bytes free of {HEAP_KB} kB",
    )

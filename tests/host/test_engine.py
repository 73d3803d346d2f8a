import numpy as np
import pytest

from tests.host.watching import (
    DAY_S,
    HOUR_S,
    START_S,
    alarms_of,
    during,
    healthy_line,
    models,
    shifted,
    watched,
)
from wirewatch.alarms import Engine
from wirewatch.errors import InputError
from wirewatch.replay import replay
from wirewatch_core.units import COUNT_RESUMED, ZERO_SET


def engine_for(*devices):
    engine = Engine()
    for device in devices:
        engine.configure(device, healthy_line().sites[device], models()[device])
    return engine


def eventful(device="w01"):
    return shifted(shifted(watched(device=device), 60, 10, 40), 1500, 60, 66)


def test_any_batching_and_any_restart_give_the_same_alarms_and_curves():
    readings = eventful()
    readings = readings[~during(readings, 50, 52)]
    whole = replay({"w01": readings}, healthy_line().sites, models())
    alarms, expected_mm, engine = {}, [], engine_for("w01")
    for batch in np.split(readings, np.sort(np.random.default_rng(0).integers(0, len(readings), 200))):
        assessment = engine.feed("w01", batch)
        alarms |= {alarm.number: alarm for alarm in assessment.alarms}
        expected_mm.append(assessment.expected_mm)
        snapshot, engine = engine.snapshot("w01"), engine_for("w01")
        engine.restore("w01", snapshot)
    assert [alarm.kind for alarm in whole.alarms] == ["aging", "offline", "break"]
    assert [alarm.urgent for alarm in whole.alarms] == [False, False, True]
    assert list(alarms.values()) == whole.alarms
    assert np.array_equal(np.concatenate(expected_mm), whole.curves["w01"].expected_mm)


def test_staggered_uploads_give_the_alarms_of_a_replay():
    readings = {device: watched(device=device) for device in healthy_line().sites} | {"w02": eventful("w02")}
    uploads = [
        (batch["time_s"][-1], device, batch)
        for phase, (device, own) in enumerate(readings.items())
        for batch in np.split(own, range(1 + 2 * phase, len(own), 10))
    ]
    engine, alarms = engine_for(*readings), {}
    for _, device, batch in sorted(uploads, key=lambda upload: upload[:2]):
        alarms |= {(device, alarm.number): alarm for alarm in engine.feed(device, batch).alarms}
    assert len(alarms) == 2
    assert list(alarms.values()) == replay(readings, healthy_line().sites, models()).alarms


def test_the_future_changes_nothing_and_displacement_never_moves_the_expected_curve():
    short, long, faulty = (
        replay({"w01": readings}, healthy_line().sites, models()).curves["w01"]
        for readings in (watched(1), watched(3), eventful())
    )
    assert np.array_equal(short.filtered_mm, long.filtered_mm[:2880])
    assert np.array_equal(faulty.expected_mm, long.expected_mm)


def test_old_and_repeated_readings_change_nothing():
    engine, readings = engine_for("w01"), watched(1)
    engine.feed("w01", readings)
    before = engine.snapshot("w01")
    assert np.isnan(engine.feed("w01", shifted(readings[-50:], 3000, 0)).filtered_mm).all()
    assert engine.snapshot("w01") == before


def test_an_urgent_reading_raises_the_break_once_and_the_backlog_its_own_alarm():
    readings, engine = shifted(shifted(watched(2), 60, 10, 20), 1500, 47.9), engine_for("w01")
    engine.feed("w01", readings[:100])
    (urgent,) = engine.feed_urgent("w01", readings[during(readings, 47.89)][:4])
    assert urgent.kind == "break"
    assert [alarm.kind for alarm in engine.feed("w01", readings[100:]).alarms] == ["aging"]
    assert engine.alarms("w01") == [urgent]


def test_a_device_never_heard_goes_offline():
    engine = Engine()
    engine.configure("w01", None, None, since_s=START_S)
    assert engine.check_silence(START_S + 1100) == []
    assert [alarm.kind for alarm in engine.check_silence(START_S + 1300)] == ["offline"]


def test_a_new_baseline_clears_the_alarm_keeps_the_creep_and_still_sees_the_next_fault():
    readings = shifted(shifted(shifted(watched(9), 70, 5), -300, 96), 50, 170)
    engine = engine_for("w01")
    engine.feed("w01", readings[during(readings, 0, 96)])
    (cleared,) = engine.rebaseline("w01", START_S + 96 * HOUR_S)
    assert cleared.cleared_s == START_S + 96 * HOUR_S
    assert engine.feed("w01", readings[during(readings, 96, 170)]).alarms == []
    assert engine.status("w01").total_creep_mm == pytest.approx(70, abs=5)
    assert [alarm.kind for alarm in engine.feed("w01", readings[during(readings, 170)]).alarms] == ["aging"]


def blinded(readings, first_h, last_h):
    """The encoder counts nothing in between, and resumes where it stopped."""
    true_mm, blind = healthy_line().true_mm["w01"][: len(readings)], during(readings, first_h, last_h)
    shifted(readings, true_mm[blind][0] - true_mm[blind][-1], last_h)
    readings["flags"][np.flatnonzero(blind)[-1] + 1] = COUNT_RESUMED
    return blind


def test_many_short_resets_cause_no_fault_and_hide_none():
    readings = watched()
    lost = np.any([blinded(readings, hour, hour + 0.15) for hour in np.arange(5, 11, 0.25)], axis=0)
    assert alarms_of(readings[~lost]) == []
    assert [alarm.kind for alarm in alarms_of(shifted(readings, 50, 11)[~lost])] == ["aging"]


def test_a_long_blind_spell_asks_for_the_tape_which_then_reveals_what_was_missed():
    readings = watched(5)
    lost = blinded(readings, 5, 12)
    taped = during(readings, 60)
    readings["displacement_mm"][taped] = watched(5)["displacement_mm"][taped] + 90
    readings["flags"][taped.argmax()] = ZERO_SET
    offline, count, aging = alarms_of(readings[~lost])
    assert (offline.kind, count.kind, aging.kind) == ("offline", "sensor", "aging")
    assert count.cleared_s == START_S + 60 * HOUR_S
    assert aging.raised_s < count.cleared_s + DAY_S / 2


def test_a_step_soon_after_the_zero_is_set_is_caught_in_time():
    readings = shifted(shifted(watched(1), -300, 0, 10), 80, 10.25)
    readings["flags"][during(readings, 10).argmax()] = ZERO_SET
    (alarm,) = alarms_of(readings[during(readings, 9.9)])
    assert 10.25 < (alarm.raised_s - START_S) / HOUR_S < 10.75


def test_a_damaged_snapshot_is_refused():
    with pytest.raises(InputError, match="damaged or too new"):
        engine_for("w01").restore("w01", b'{"format_version": 2}')

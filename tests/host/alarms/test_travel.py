from dataclasses import replace

import numpy as np
import pytest

from tests.host.alarms import open_line
from tests.host.watching import engine_for, healthy_line, models, watched
from wirewatch.alarms import describe
from wirewatch.replay import replay


def site_with(end, left_mm):
    true_mm = healthy_line().true_mm["w01"][: 3 * 2880]
    limit_mm = true_mm.max() + left_mm if end == "max_length_mm" else true_mm.min() - left_mm
    return replace(healthy_line().sites["w01"], **{end: limit_mm})


@pytest.mark.parametrize(("left_mm", "urgent"), [(30, False), (-5, True)])
@pytest.mark.parametrize(("end", "word"), [("max_length_mm", "ground"), ("min_length_mm", "top")])
def test_weights_near_an_end_make_one_alarm_over_several_days_which_is_urgent_at_the_end(
    end, word, left_mm, urgent
):
    (alarm,) = replay({"w01": watched(3)}, {"w01": site_with(end, left_mm)}, models()).alarms
    assert (alarm.kind, alarm.urgent) == ("travel", urgent)
    assert word in describe(alarm.evidence)


def test_correcting_a_wrong_limit_clears_its_alarm_at_once():
    engine = engine_for("w01")
    engine.configure("w01", site_with("max_length_mm", -600), models()["w01"])
    (alarm,) = engine.feed("w01", watched(1)).alarms
    engine.configure("w01", healthy_line().sites["w01"], models()["w01"])
    (cleared,) = engine.check_silence(watched(1)["time_s"][-1])
    assert (alarm.kind, alarm.urgent, cleared.number, cleared.cleared_s is None) == (
        "travel",
        True,
        alarm.number,
        False,
    )


def test_after_a_dull_day_the_grounding_temperature_still_allows_for_sun():
    line, device = open_line.healthy_line(), "t1a-c"
    readings, site = line.watch[device].copy(), line.sites[device]
    slope = open_line.models()[device].summary.slope_mm_per_k
    night_line_mm = np.quantile(readings["displacement_mm"] - slope * readings["temperature_c"], 0.2)
    readings["displacement_mm"][-1000:] = night_line_mm + slope * readings["temperature_c"][-1000:]
    status = replay({device: readings}, line.sites, open_line.models()).statuses[device]
    dull_c = (site.max_length_mm - night_line_mm) / slope
    assert dull_c - status.grounding_temperature_c == pytest.approx(5, abs=1)

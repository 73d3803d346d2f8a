from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wirewatch.weather import grades
from wirewatch.weather.words import EVENTS, UnknownWordError, parse_sky, parse_temperature, parse_wind


@pytest.mark.parametrize(
    ("cell", "day", "night", "events"),
    [
        ("晴", 0, 0, []),
        ("多云 /小雨", 0, 1, []),
        ("中雨~阴", 2, 0, []),
        ("大雨～暴雨", 3, 4, []),
        ("阴转大暴雨", 0, 5, []),
        ("特大暴雨／阵雨", 6, 1, []),
        ("小到中雨/中到大雨", 2, 3, []),
        ("大到暴雨转暴雨到大暴雨", 4, 5, []),
        ("小雨-中雨", 2, 2, []),
        ("小~中雨", 2, 2, []),
        ("晴间多云/阴有小雨", 0, 1, []),
        ("多云转大雨/晴", 3, 0, []),
        ("晴转暴雨转多云", 0, 4, []),
        ("雷阵雨/多云", 2, 0, ["thunderstorm"]),
        ("雷阵雨伴有冰雹", 2, 2, ["thunderstorm", "hail"]),
        ("雨夹雪/小到中雪", 1, 1, ["snow"]),
        ("雾转冻雨", 0, 1, ["freezing_rain", "fog"]),
        ("Partly cloudy / Moderate rain", 0, 2, []),
    ],
)
def test_sky(cell, day, night, events):
    parsed = parse_sky(cell)
    rain_mm = np.array([parsed["rain_day_mm"], parsed["rain_night_mm"]])
    assert grades.grade(rain_mm, grades.RAIN_STARTS_12H_MM).tolist() == [day, night]
    assert [event for event in EVENTS if parsed[event]] == events


@pytest.mark.parametrize(
    ("cell", "day", "night"),
    [
        ("东北风4-5级", 5, 5),
        ("东北风 4～5级 /北风 3-4级", 5, 4),
        ("无持续风向 ≤3级 /无持续风向 ≤3级", 3, 3),
        ("微风", 3, 3),
        ("北风微风", 3, 3),
        ("微风转西北风6-7级", 3, 7),
        ("3-4级~5-6级", 4, 6),
        ("3-4转4-5级", 4, 5),
        ("4-5级转<3级", 5, 2),
        ("东北风转北风 3-4级", 4, 4),
        ("东北风~北风 2级", 2, 2),
        ("西南风三到四级", 4, 4),
        ("12级以上", 12, 12),
        ("14级", 12, 12),
        ("6", 6, 6),
        ("无风", 0, 0),
    ],
)
def test_wind(cell, day, night):
    parsed = parse_wind(cell)
    speeds_ms = np.array([parsed["wind_day_ms"], parsed["wind_night_ms"]])
    assert grades.grade(speeds_ms, grades.FORCE_STARTS_MS).tolist() == [day, night]


def test_gusts_are_kept_apart_and_a_direction_is_no_speed():
    assert parse_wind("北风5级,阵风8级") == {"wind_day_ms": 9.3, "wind_night_ms": 9.3, "gust_max_ms": 18.9}
    assert np.isnan(list(parse_wind("东北风/北风").values())).all()


@pytest.mark.parametrize(
    ("cell", "lowest", "highest"),
    [
        ("31℃/24℃", 24, 31),
        ("24℃ / 31℃", 24, 31),
        ("-5℃/-12℃", -12, -5),
        ("-5~3°C", -5, 3),
        ("5-12℃", 5, 12),
        ("−8～−2度", -8, -2),
        ("零下3℃转4℃", -3, 4),
    ],
)
def test_temperature(cell, lowest, highest):
    assert parse_temperature(cell) == {"temp_min_c": lowest, "temp_max_c": highest}


@pytest.mark.parametrize(
    ("parse", "cell"),
    [
        *((parse_sky, cell) for cell in ("妖风", "晴/火山灰", "无雨", "no rain", "晴/晴/晴", "有")),
        *((parse_wind, cell) for cell in ("很大", "微风/很大", "45级", "3.5m/s")),
        *((parse_temperature, cell) for cell in ("热", "31℃/", "88°F/75°F")),
    ],
)
def test_unknown_words_are_refused(parse, cell):
    with pytest.raises(UnknownWordError):
        parse(cell)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("晴小中大暴雨雪到转/~-阵风微级≤<0139十东℃ ", max_size=12))
def test_any_cell_is_read_or_refused(cell):
    for parse in (parse_sky, parse_wind, parse_temperature):
        with suppress(UnknownWordError):
            assert not np.isinf(list(parse(cell).values())).any()

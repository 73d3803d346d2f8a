"""Simulated daily weather of a monsoon climate, and faults whose true probability is known."""

from pathlib import Path

import numpy as np
import polars as pl

from wirewatch.durations import DAY_S
from wirewatch.errors import InputError
from wirewatch.tables import csv_text, write_table
from wirewatch.weather import grades

LINES_KM = {"North": 180.0, "Coast": 95.0, "Valley": 240.0}
_EXPOSURE = np.array([1.0, 2.5, 0.7]) * list(LINES_KM.values())
_CAUSES = ("", "lightning", "ice", "tree")
_RAIN_WORDS = ("多云", "小雨", "中雨", "大雨", "暴雨", "大暴雨", "特大暴雨")
_FORECAST = {
    "天气状况": ["多云/晴", "晴/多云", "多云转小雨", "雷阵雨/大到暴雨", "中雨/小到中雨", "阴/多云", "晴"],
    "气温": ["31℃/24℃", "33℃/25℃", "34℃/26℃", "32℃/25℃", "27℃/23℃", "29℃/22℃", "31℃/23℃"],
    "风力风向": [
        "微风",
        "南风≤3级",
        "南风3-4级",
        "东北风5-6级/东北风6-7级",
        "东北风4-5级",
        "北风≤3级",
        "微风",
    ],
}


def simulate(days: int, *, seed: int = 0, mean_c: float = 15.0, windiness: float = 1.0) -> pl.DataFrame:
    """Daily measurements from 2019 on, and the truth: `probability`, `faults` and `cause_shares`."""
    random = np.random.default_rng(seed)

    def spells(persistence: float) -> np.ndarray:
        memory = persistence ** np.arange(30)
        return np.convolve(random.normal(size=days + 29), memory / np.linalg.norm(memory), "valid")

    summer = -np.cos(2 * np.pi * (np.arange(days) - 15) / 365.25)
    unsettled = spells(0.5)
    rain_mm = (7 + 4 * summer) * (unsettled + 0.7 * spells(0.1) - 0.4).clip(0) ** 1.7
    mean_temperature_c = mean_c + 12 * summer + 3 * spells(0.7)
    swing_c = np.where(rain_mm > 0, 3, 5) + random.uniform(-1, 1, days)
    wind_ms = windiness * 3.5 * np.exp(0.2 * unsettled + 0.35 * spells(0.4))
    thunder = (rain_mm > 2) & (random.random(days) < (mean_temperature_c - 15) / 20)
    gust_ms = wind_ms * random.uniform(1.7, 2.3, days) + thunder * random.uniform(0, 6, days)

    icing = (rain_mm > 0.5) & (mean_temperature_c - swing_c < 0)
    soaked_mm = np.r_[0, rain_mm[:-1]] + rain_mm
    trees = 0.003 * soaked_mm + 0.012 * (gust_ms - 12).clip(0) ** 2
    rates = np.column_stack([np.full(days, 0.015), 0.4 * thunder, 0.25 * icing, trees])
    expected = rates.sum(axis=1)
    return pl.DataFrame(
        {
            "date": np.datetime64("2019-01-01") + np.arange(days),
            "temp_min_c": (mean_temperature_c - swing_c).round(1),
            "temp_max_c": (mean_temperature_c + swing_c).round(1),
            "wind_mean_ms": wind_ms.round(1),
            "gust_max_ms": gust_ms.round(1),
            "rain_mm": rain_mm.round(1),
            "thunderstorm": thunder.astype(int),
            "probability": 1 - np.exp(-expected),
            "faults": random.poisson(expected),
            "cause_shares": rates / expected[:, None],
        }
    )


def measurements(simulated: pl.DataFrame) -> pl.DataFrame:
    return simulated.drop("probability", "faults", "cause_shares")


def in_words(simulated: pl.DataFrame) -> pl.DataFrame:
    """The same days as a Chinese weather site would list them."""
    rain = grades.grade(simulated["rain_mm"].to_numpy(), grades.RAIN_STARTS_24H_MM).astype(int)
    force = grades.grade(simulated["wind_mean_ms"].to_numpy(), grades.FORCE_STARTS_MS).astype(int)
    return simulated.select(
        日期=pl.col("date").dt.to_string("%Y年%m月%d日"),
        天气状况=pl.Series(
            f"{'雷阵雨' if thunder else _RAIN_WORDS[grade]}/{_RAIN_WORDS[grade]}"
            for grade, thunder in zip(rain, simulated["thunderstorm"], strict=True)
        ),
        气温=pl.format("{}℃/{}℃", *(pl.col(name).round().cast(int) for name in ("temp_max_c", "temp_min_c"))),
        风力风向=pl.Series("无持续风向≤3级" if f <= 3 else f"东北风{f - 1}-{f}级" for f in force),
    )


def fault_log(simulated: pl.DataFrame, *, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    days = np.repeat(simulated["date"].to_numpy(), simulated["faults"])
    times = days + random.integers(DAY_S, size=len(days)).astype("timedelta64[s]")
    lines = random.choice(list(LINES_KM), len(days), p=_EXPOSURE / _EXPOSURE.sum())
    shares = np.repeat(simulated["cause_shares"].to_numpy(), simulated["faults"], axis=0)
    causes = [random.choice(_CAUSES, p=own) for own in shares]
    return pl.DataFrame({"time": np.sort(times).astype(str), "line": lines, "cause": causes})


def write_example(folder: Path) -> list[Path]:
    """Five years of weather and faults, the lines, and a week's forecast. Other files are never replaced."""
    simulated = simulate(1826)
    week = np.datetime64("2024-07-01") + np.arange(7)
    tables = {
        folder / "weather.csv": measurements(simulated),
        folder / "faults.csv": fault_log(simulated),
        folder / "lines.csv": pl.DataFrame({"line": list(LINES_KM), "length_km": list(LINES_KM.values())}),
        folder / "forecast.csv": pl.DataFrame(
            {"日期": pl.Series(week).dt.to_string("%Y年%m月%d日"), **_FORECAST}
        ),
    }
    for path, table in tables.items():
        if path.exists() and path.read_bytes() != csv_text(table).encode():
            raise InputError(f"{path} exists and is not the example's; choose another folder with -o")
    for path, table in tables.items():
        write_table(table, path)
    return list(tables)

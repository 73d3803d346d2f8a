"""Time and peak memory of the offline commands, on a usual input and on ten times as much."""

import argparse
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

LINE_COMMANDS = {
    "train": "train {line}/healthy.csv.gz --sites {line}/sites.csv -o models",
    "replay": "replay {line}/watch.csv.gz --sites {line}/sites.csv --models models -o out",
    "import": "import {line}/healthy.csv.gz {line}/watch.csv.gz --sites {line}/sites.csv --data depot",
}
DEPOT_COMMANDS = {
    "sites list": "sites list --data depot",
    "sites start-work": "sites start-work --from-km 0 --to-km 1000 --hours 4 --data depot",
    "sites end-work": "sites end-work --from-km 0 --to-km 1000 --data depot",
    "alarms list": "alarms list --all --data depot",
    "weather limits": "weather limits forecast.csv --data depot -o limits.csv",
    "update status": "update status --data depot",
    "export": "export --data depot -o readings.csv.gz",
    "report": "report --data depot --month {month} -o report",
    "backup": "backup --data depot -o depot.zip",
    "restore": "restore depot.zip --data restored",
}
WEATHER_COMMANDS = {
    "weather stats": "weather stats {weather} {faults} -o stats",
    "weather train": "weather train {weather} {faults} -o model.json",
    "weather predict": "weather predict model.json {weather} -o risk.csv",
}


def measure(command, folder):
    start_s = time.perf_counter()
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(
            [sys.executable, "-m", "wirewatch", *shlex.split(command)],
            cwd=folder,
            stdout=printed,
            stderr=printed,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            printed.seek(0)
            sys.exit(f"wirewatch {command}\n{printed.read()}")
    wall_s, cpu_s = time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime
    return f"{wall_s:.2f} s ({cpu_s:.1f} CPU), {usage.ru_maxrss / 1024:.0f} MB"


def measure_all(commands, folder, **values):
    quoted = {name: shlex.quote(str(value)) for name, value in values.items()}
    return {name: measure(command.format(**quoted), folder) for name, command in commands.items()}


def apart(function, *arguments):
    """A command's peak memory starts from its parent's, so this process must stay small."""
    with multiprocessing.Pool(1) as pool:
        return pool.apply(function, arguments)


def write_forecast(line, folder):
    """For the week after the readings. Return their last month."""
    import polars as pl

    last = date.fromisoformat(pl.read_csv(line / "watch.csv.gz", columns=["time"])["time"].max()[:10])
    rows = [f"{last + timedelta(days)},{30 + 3 * days},{-5 * days}\n" for days in range(1, 8)]
    (folder / "forecast.csv").write_text("date,temp_max_c,temp_min_c\n" + "".join(rows))
    return f"{last:%Y-%m}"


def write_weather(folder, years):
    from wirewatch.tables import write_table
    from wirewatch_sim import weather_example

    days = weather_example.simulate(365 * years)
    write_table(weather_example.measurements(days), folder / "weather.csv")
    write_table(weather_example.fault_log(days), folder / "faults.csv")


def logged_line(folder, line):
    results = measure_all(LINE_COMMANDS, folder, line=line)
    return results | measure_all(DEPOT_COMMANDS, folder, month=apart(write_forecast, line, folder))


def simulated_line(folder, devices, days):
    command = f"simulate -o line --devices {devices} --training-days {days} --watch-days {days}"
    return {"simulate": measure(command, folder)} | logged_line(folder, folder / "line")


def logged_weather(folder, weather, faults):
    return measure_all(WEATHER_COMMANDS, folder, weather=weather, faults=faults)


def simulated_weather(folder, years):
    apart(write_weather, folder, years)
    return logged_weather(folder, "weather.csv", "faults.csv")


def ranked_masts(folder, masts, model):
    commands = {
        "life example": "life example -o . --masts {masts}",
        "life predict": "life predict {model} inspections.csv --repairs repairs.csv -o life.csv",
    }
    return measure_all(commands, folder, masts=masts, model=model)


def show(cases):
    """`cases` maps each column's title to a function of an empty folder, and its other arguments."""
    columns = []
    for function, *arguments in cases.values():
        with tempfile.TemporaryDirectory() as folder:
            columns.append(function(Path(folder), *arguments))
    print(f"\n| command | {' | '.join(cases)} |\n|---{'|---' * len(cases)}|")
    for name in columns[0]:
        print(f"| `{name}` | {' | '.join(column.get(name, '') for column in columns)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with lines/open/ and weather/, for more columns")
    data = parser.parse_args().data
    lines = {
        "4 devices, 5 days": (simulated_line, 4, 5),
        "40 devices, 5 days": (simulated_line, 40, 5),
        "4 devices, 50 days": (simulated_line, 4, 50),
    }
    weather = {"5 years": (simulated_weather, 5), "50 years": (simulated_weather, 50)}
    if data:
        data = data.resolve()
        lines["given line"] = (logged_line, data / "lines/open")
        weather["given log"] = (
            logged_weather,
            data / "weather/nl-weather.csv",
            data / "weather/nl-faults.csv",
        )

    with tempfile.TemporaryDirectory() as folder:
        # The first run after installing also compiles the engine.
        measure("simulate -o . --devices 1 --training-days 2 --watch-days 1 --faults none", folder)
        measure(LINE_COMMANDS["train"].format(line="."), folder)
        print(f"`wirewatch --help`: {measure('--help', folder)}")
        show(lines)
        show(weather)
        measure("life example -o . --masts 15", folder)
        training = measure(
            "life train inspections.csv --repairs repairs.csv -o life.model --trials 0", folder
        )
        print(f"\n`life train --trials 0` on 15 masts: {training} in the largest process")
        show({f"{masts} masts": (ranked_masts, masts, Path(folder, "life.model")) for masts in (200, 2000)})


if __name__ == "__main__":
    main()

"""Every layout of the same readings gives the same arrays, however the files are cut into pieces."""

import gzip
import random
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import xlsxwriter

from wirewatch.errors import InputError
from wirewatch.readings import log, open_readings, read_readings, stretches
from wirewatch.sites import Site, read_sites
from wirewatch.tables import TableOptions, grid, text
from wirewatch.work import Work
from wirewatch.work_table import read_work

START = datetime(2024, 3, 11, tzinfo=UTC)
TIMES = [START + timedelta(minutes=30 * step) for step in range(120)]
ISO = [f"{time:%FT%TZ}" for time in TIMES]
AIR = [round(5 + 6 * np.sin(step / 7.6), 1) for step in range(120)]
LENGTHS = {name: [round(base + 30 * air) for air in AIR] for name, base in {"t1-c": 900, "t1-m": 700}.items()}
SITES = {name: Site(name, 3, 600, 300, -20, max_length_mm=4000, tension_length="T1") for name in LENGTHS}
A, B = LENGTHS.values()


def csv(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def table(header, *columns):
    return header + "\n" + csv(*zip(*columns, strict=True))


def long(header, *series, before=()):
    return (
        header
        + "\n"
        + "".join(
            csv(*((*before, *names, *row) for row in zip(ISO, values, strict=True)))
            for *names, values in series
        )
    )


def own(lengths, header="time,temperature_c,displacement_mm", part=slice(None)):
    return table(header, ISO[part], AIR[part], lengths[part])


def heights(lengths):
    return [4000 - length for length in lengths]


FAHRENHEIT = [round(air * 1.8 + 32, 2) for air in AIR]
LAYOUTS = {
    "a file for each stack": {"t1-c.csv": own(A), "t1-m.csv.gz": own(B), "notes.txt": "Copied in May\n"},
    "months that overlap": {
        "T1-C_2024-03a.csv": own(A, part=slice(70)),
        "T1-C (2).csv": own(A, part=slice(60, None)),
        "t1-m/march.csv": own(B),
        "t1-m/empty.csv": "",
    },
    "heights": {
        "t1-c.csv": own(heights(A), "time,temp,height_mm"),
        "t1-m.csv": own(heights(B), "时间,温度,b值"),
    },
    "a column for each stack": {
        "all.csv": table("time,t1-c,t1-m,Temp,Battery", ISO, A, B, AIR, [3300] * 120)
    },
    "stacks with units": {
        "all.csv": table("time,T1-C (cm),t1-m_mm,Air temp (°F)", ISO, [a / 10 for a in A], B, FAHRENHEIT)
    },
    "columns in pairs": {
        "all.csv": table(
            "time,t1-c temp,t1-c length,Temperature (t1-m),b value (t1-m)", ISO, AIR, A, AIR, heights(B)
        )
    },
    "pairs in Chinese": {
        "all.csv": table("时间,t1-c位移mm,t1-m位移(mm),t1-c温度,t1-m温度(℃)", ISO, A, B, AIR, AIR)
    },
    "stacks above a row of units": {
        "all.dat": table(
            "TIMESTAMP,RECORD,Temp_Avg,t1-c,t1-m\nTS,RN,Deg C,m,mm",
            ISO,
            range(200, 320),
            AIR,
            [a / 1000 for a in A],
            B,
        )
    },
    "stacks merged over their quantities": {
        "all.csv": table("Line 7\nTime,t1-c,,t1-m,\n,Length (mm),Temp,Length (mm),Temp", ISO, A, AIR, B, AIR)
    },
    "the same with the time in the lower row": {
        "all.csv": table(",t1-c,t1-c,t1-m,t1-m\ntime,a value,temp,b value,temp", ISO, A, AIR, heights(B), AIR)
    },
    "quantities merged over their stacks": {
        "all.csv": table(
            ",Height (cm),,Temperature (°F)\ntime,t1-c,t1-m,",
            ISO,
            *([height / 10 for height in heights(lengths)] for lengths in (A, B)),
            FAHRENHEIT,
        )
    },
    "a row for each value": {
        "history.csv": long(
            "entity_id,last_changed,state",
            ("sensor.t1_c_length", A),
            ("sensor.t1_m_length", B),
            ("sensor.t1_m_battery", ["low"] * 120),
            ("sensor.outdoor_temperature", AIR),
        )
    },
    "values with devices and units": {
        "export.csv": long(
            "device,parameter,unit,timestamp,value",
            ("t1-c", "displacement", "m", [a / 1000 for a in A]),
            ("t1-m", "displacement", "mm", B),
            ("t1-c", "temperature", "°F", FAHRENHEIT),
            ("t1-m", "temperature", "°C", AIR),
        )
    },
    "annotated tables": {
        f"{name}.csv": "\n".join(
            "#group,false,true,true,false,false\n#datatype,string,string,string,dateTime:RFC3339,double\n"
            + long(",result,_measurement,_field,_time,_value", series, before=("", "", "mast"))
            for series in (("temperature_c", AIR), ("displacement_mm", lengths))
        )
        for name, lengths in LENGTHS.items()
    },
}


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(
                gzip.compress(content.encode()) if name.endswith("gz") else content.encode()
            )
        return tmp_path

    return folder


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(grid, "PIECE_CELLS", 300)
    monkeypatch.setattr(text, "BLOCK_BYTES", 3001)
    monkeypatch.setattr(log, "RUN_ROWS", 90)
    monkeypatch.setattr(log, "STRETCH_READINGS", 100)


def assert_same(readings, lengths=LENGTHS):
    assert list(readings) == list(lengths)
    for name, rows in readings.items():
        assert rows["time_s"].tolist() == [time.timestamp() for time in TIMES]
        assert rows["temperature_c"] == pytest.approx(AIR)
        assert rows["displacement_mm"] == pytest.approx(lengths[name])


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(folder, files, request):
    assert_same(read_readings(folder(files), sites=SITES))
    request.getfixturevalue("small_pieces")
    assert_same(read_readings(folder(files), sites=SITES))


@pytest.mark.parametrize(
    "name",
    [
        "a file for each stack",
        "a column for each stack",
        "stacks above a row of units",
        "values with devices and units",
    ],
)
def test_stacks_are_found_without_sites(folder, name):
    assert_same(read_readings(folder(LAYOUTS[name])))


def test_a_workbook_with_merged_headers(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "line.xlsx") as book:
        sheet = book.add_worksheet()
        for cells, name in {"A1:E1": "Line 7", "A2:A3": "时间", "B2:C2": "t1-c", "D2:E2": "t1-m"}.items():
            sheet.merge_range(cells, name)
        sheet.write_row("B3", ["位移(mm)", "温度"] * 2)
        for number, column in enumerate((ISO, A, AIR, B, AIR)):
            sheet.write_column(3, number, column)
    assert_same(read_readings(tmp_path / "line.xlsx"))


def test_stacks_whose_names_start_with_a_digit_under_a_merged_header(folder):
    path = folder({"all.csv": table("Time,Length,,Temp\n,12A,12B,", ISO, A, B, AIR)})
    assert_same(read_readings(path), {"12A": A, "12B": B})


def test_sites_under_a_merged_header(folder):
    header = "Device,Dimensions,,,\n,Pulley ratio,Anchor distance (m),Min length (mm),Min temperature (°C)"
    path = folder({"sites.csv": f"{header}\nw01,3,600,300,-20\n"}) / "sites.csv"
    assert read_sites(path) == {"w01": Site("w01", 3, 600, 300, -20)}


def test_a_sheet_for_each_logger(tmp_path, small_pieces):
    with xlsxwriter.Workbook(tmp_path / "loggers.xlsx") as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Read out in May"])
        for name, lengths in LENGTHS.items():
            sheet = book.add_worksheet(name)
            for number, column in enumerate((["time", *ISO], ["temp", *AIR], ["displacement", *lengths])):
                sheet.write_column(0, number, column)
    assert_same(read_readings(tmp_path / "loggers.xlsx"))


def test_the_user_says_which_is_which(folder):
    path = folder({"m7.csv": long("name,time,value", ("ch1", AIR), ("ch2", A))}) / "m7.csv"
    with pytest.raises(
        InputError, match=r"named ch1, ch2\. Say .* --column temperature_c=NAME --column disp"
    ):
        read_readings(path)
    with pytest.raises(InputError, match="--column temperature_c=NAME"):
        read_readings(path, TableOptions(columns={"displacement_mm": "ch2"}))
    with open_readings(
        path, TableOptions(columns={"temperature_c": "ch1", "displacement_mm": "ch2"})
    ) as found:
        assert_same(found, {"m7": A})


def test_chosen_lengths_find_the_temperatures_of_their_own_stacks(folder):
    series = ("t1-c_rope", A), ("t1-m_rope", B), ("t1-c_temp", AIR), ("t1-m_temp", AIR)
    path = folder({"a.csv": long("entity_id,time,state", *series)})
    for chosen in ("rope", "t1-c_rope+t1-m_rope"):
        assert_same(read_readings(path, TableOptions(columns={"displacement_mm": chosen})))


def test_a_value_that_is_logged_apart_joins_the_nearest_reading(folder):
    rows = [("length", ISO[0], 900), ("temp", "2024-03-11T00:00:07Z", 4), ("length", ISO[1], "unavailable")]
    (readings,) = read_readings(
        folder({"a.csv": csv(("name", "time", "value"), *rows, ("length", ISO[9], 905))})
    ).values()
    np.testing.assert_array_equal(readings["temperature_c"], [4, 4, np.nan])
    np.testing.assert_array_equal(readings["displacement_mm"], [900, np.nan, 905])


def test_shuffled_rows_come_out_in_step(folder, small_pieces):
    rows = [
        (time, name, air, mm)
        for name in LENGTHS
        for time, air, mm in zip(ISO, AIR, LENGTHS[name], strict=True)
    ]
    random.Random(1).shuffle(rows)
    path = folder({"a.csv": csv(("time", "device", "temp", "length"), *rows, *rows[:30])})
    with open_readings(path) as found:
        for source in (found, dict(found)):
            parts = list(stretches(source))
            ends = [rows["time_s"][end] for part in parts for rows in [part["t1-c"]] for end in (0, -1)]
            assert len(parts) > 2
            assert ends == sorted(ends)
            assert all((part["t1-c"]["time_s"] == part["t1-m"]["time_s"]).all() for part in parts)
            assert_same({name: np.concatenate([part[name] for part in parts]) for name in LENGTHS})
    start_s, end_s = (int(TIMES[step].timestamp()) for step in (10, 90))
    with open_readings(path, start_s=start_s, end_s=end_s) as found:
        assert found.spans["t1-m"] == log.ReadingSpan(80, start_s, end_s - 1800)
        assert found.between("t1-m", start_s + 1, end_s - 1800)["displacement_mm"].tolist() == B[11:89]


def test_what_only_a_later_piece_shows_holds_for_the_whole_file(folder, small_pieces):
    rows = [
        (f"{time:%d/%m/%Y %H:%M}", '"two\nlines"', air, mm)
        for time, air, mm in zip(TIMES, AIR, A, strict=True)
    ]
    path = folder({"a.csv": csv(("time", "note", "temp", "length"), *rows)})
    assert_same(read_readings(path), {"device": A})
    (path / "a.csv").write_bytes(
        (path / "a.csv").read_bytes() + "13/03/2024 12:00,Süd,5,kaputt\n".encode("cp1252")
    )
    with pytest.raises(InputError, match="row 122: 'kaputt'"):
        read_readings(path)


def test_daily_files_share_their_conventions_and_keep_their_row_numbers(folder):
    def day(number):
        rows = [
            (f"{t:%d/%m/%Y %H:%M}", air, mm)
            for t, air, mm in zip(TIMES, AIR, A, strict=True)
            if t.day == number
        ]
        return csv(("Mast 1",), ("time", "temp", "length"), ("UTC", "C", "mm"), *rows)

    path = folder({f"t1-c/{number}.csv": day(number) for number in (11, 12, 13)})
    assert_same(read_readings(path, sites=SITES), {"t1-c": A})
    (path / "t1-c/13.csv").write_text(day(13) + "13/03/2024 23:00,5,deep\n")
    with pytest.raises(InputError, match=r"13\.csv: row 28: 'deep'"):
        read_readings(path, TableOptions(date_order="dmy"), sites=SITES)


def test_heights_under_the_wrong_header_name_the_option(folder):
    path = folder({"t1-c.csv": own(heights(A))})
    with pytest.raises(InputError, match=r"shrink as it warms.* --column height_mm=displacement_mm"):
        read_readings(path)
    assert_same(
        read_readings(path, TableOptions(columns={"height_mm": "displacement_mm"}), sites=SITES), {"t1-c": A}
    )
    (path / "t1-c.csv").write_text(table("time,t1-c,t1-m,temp", ISO, heights(A), heights(B), AIR))
    with pytest.raises(InputError, match=r"--column 'height_mm=\*'"):
        read_readings(path)
    assert_same(read_readings(path, TableOptions(columns={"height_mm": "*"}), sites=SITES))


@pytest.mark.parametrize(
    "header",
    [
        '"Temp, °F (LGR S/N: 1, SEN S/N: 2)"',
        "Temp degF",
        "Temperature in °F",
        "Temp/*F",
        "温度℉",
        "temp_f_avg",
        "Temp {F}",
    ],
)
def test_a_header_s_unit_is_obeyed(folder, header):
    assert_same(
        read_readings(folder({"a.csv": table(f"time,{header},length", ISO, FAHRENHEIT, A)})), {"device": A}
    )


@pytest.mark.parametrize(
    "header", ['"Date Time, GMT-06:00"', "Time UTC-6", "time [-0600]", "Time (America/Regina)", "time_MDT"]
)
def test_a_header_s_zone_is_obeyed(folder, header):
    local = [f"{time - timedelta(hours=6):%F %T}" for time in TIMES]
    assert_same(
        read_readings(folder({"a.csv": table(f"{header},temp,length", local, AIR, A)})), {"device": A}
    )


def test_a_zone_with_several_meanings_is_asked_about(folder):
    path = folder(
        {"a.csv": table("Time (CST),temp,length", [f"{t + timedelta(hours=8):%F %T}" for t in TIMES], AIR, A)}
    )
    with pytest.raises(InputError, match="CST, which has several meanings"):
        read_readings(path)
    assert_same(read_readings(path, TableOptions(time_zone="Asia/Shanghai")), {"device": A})


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_unix_times(folder, scale):
    times = [int(time.timestamp()) * scale for time in TIMES]
    assert_same(read_readings(folder({"a.csv": table("ts,temp,length", times, AIR, A)})), {"device": A})


@pytest.mark.parametrize("header", ["Length (counts)", "Rope length (counts)"])
def test_an_unknown_unit_is_asked_about(folder, header):
    with pytest.raises(InputError, match="in 'counts', which cannot be converted"):
        read_readings(folder({"a.csv": own(A, f"time,temp,{header}")}))


def test_one_question_covers_every_uncertain_column(folder):
    path = folder(
        {"a.csv": table("time,temp,length", ISO, [f + 18 for f in FAHRENHEIT], [a / 25.4 for a in A])}
    )
    with pytest.raises(InputError, match=r"as in --unit temperature_c=F --unit displacement_mm=in$"):
        read_readings(path)
    with pytest.raises(InputError, match=r"as in --unit displacement_mm=in$"):
        read_readings(path, TableOptions(units={"temperature_c": "F"}))


def test_failure_codes_are_missing_values_unless_they_are_possible(folder, caplog):
    temperatures, lengths = (
        ["-9999", "-127.00", "ERR", "-INF", "9.9", "55"],
        [999.9, 65535, -999, "-888.88", 99, 9900],
    )
    (readings,) = read_readings(
        folder({"a.csv": table("time,temp,length", ISO[:6], temperatures, lengths)})
    ).values()
    np.testing.assert_array_equal(readings["temperature_c"], [np.nan] * 4 + [9.9, 55])
    np.testing.assert_array_equal(readings["displacement_mm"], [999.9, np.nan, np.nan, np.nan, 99, 9900])
    assert "4 failure code(s) such as -9999 in temperature_c" in caplog.text


@pytest.mark.parametrize("row", [b"\n", b",,\n", b"2024-03-11T00:00:00Z,5,900\n", b"x"])
def test_a_gzip_file_that_expands_hugely_is_refused(tmp_path, row):
    packed = gzip.compress(row * (1_000_000 // len(row)))
    (tmp_path / "a.gz").write_bytes(gzip.compress(own(A).encode()) + packed * 200)
    with pytest.raises(InputError, match="the limit of"):
        read_readings(tmp_path / "a.gz")


@pytest.mark.parametrize(("characters", "rows"), [(30_000_000, 1), (1_000_000, 300)])
def test_a_workbook_that_expands_hugely_is_refused(tmp_path, characters, rows):
    with xlsxwriter.Workbook(tmp_path / "short.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["time", *["LONG"] * rows])
    with (
        zipfile.ZipFile(tmp_path / "short.xlsx") as short,
        zipfile.ZipFile(tmp_path / "a.xlsx", "w", 8) as swollen,
    ):
        for name in short.namelist():
            swollen.writestr(name, short.read(name).replace(b"LONG", b"x" * characters))
    with pytest.raises(InputError, match="the limit of"):
        read_readings(tmp_path / "a.xlsx")


def test_work(folder, caplog):
    rows = [
        "T1-C,2024-03-12 01:00,2024-03-12 04:00,Yes",
        "T1,13.03.2024,13.03.2024,",
        "t9,2024-03-12,2024-03-13,no",
    ]
    path = folder({"w.csv": "\n".join(["device,start,end,retensioning", *rows, ""])}) / "w.csv"
    night_s, day_s = int(START.timestamp()) + 86400, int(START.timestamp()) + 47 * 3600
    whole_day = Work(day_s, day_s + 86400)
    assert read_work(path, TableOptions(time_zone="Europe/Berlin"), SITES) == {
        "t1-c": [Work(night_s, night_s + 3 * 3600, True), whole_day],
        "t1-m": [whole_day],
    }
    assert "is named t9" in caplog.text
    for row, cause in {"a,2024-03-12,2024-03-11,": "ends before", "a,2024-03-12,,": "no end"}.items():
        path.write_text(f"device,start,end,retensioning\n{row}\n")
        with pytest.raises(InputError, match=cause):
            read_work(path)

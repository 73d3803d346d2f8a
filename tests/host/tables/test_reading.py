"""Each way of saving a table gives the clean file's values, or a message that names the cause."""

import gzip
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wirewatch.errors import InputError
from wirewatch.readings import read_readings
from wirewatch.tables import Column, ColumnKind, TableOptions, cells, read_table

HEADER = "time,device,temperature_c,displacement_mm\n"
ROWS = "2024-05-13T10:00:00Z,w1,7.5,1048.8\n2024-05-13T10:00:30Z,w1,-2.25,1049\n"
CLEAN = HEADER + ROWS
START = datetime(2024, 5, 13, 10, tzinfo=UTC)
VALUES = [(START.timestamp(), 7.5, 1048.8), (START.timestamp() + 30, -2.25, 1049)]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        path = tmp_path / "table.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                    sheet.write_row(number, 0, row)
        return path

    return workbook


@pytest.fixture
def column(save):
    def column(kind, *spellings, unit=None, **options):
        path = save("value\tother\n" + "".join(f"{cell}\tx\n" for cell in spellings))
        return read_table(path, [Column("value", kind, unit=unit)], TableOptions(**options))[
            "value"
        ].to_list()

    return column


def values(path, **options):
    (readings,) = read_readings(path, TableOptions(**options)).values()
    return readings[["time_s", "temperature_c", "displacement_mm"]].tolist()


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("104", "1.04"),
    "thousands spaces": GERMAN.replace("104", "1\u00a004"),
    "quoted commas": CLEAN.replace("1048.8", '"1,048.8"').replace("1049", '"1,049"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "zeros after a power cut": CLEAN + "\0" * 512,
    "gbk": ("时间,设备,温度（℃）,位移（毫米）\n" + ROWS).encode("gbk"),
    "cp1252": ("Time,Device,Temperature (°C),Displacement (mm)\n" + ROWS).encode("cp1252"),
    "titles": 'sep=,\nMast 12, 5" pulley\nExport time,2024-06-01\n\n' + CLEAN,
    "logger": '"TOA5","CR1000"\n"TIMESTAMP","Device","Temp","Displacement"\n"TS","","Deg C","mm"\n'
    '"","","Avg","Smp"\n' + ROWS,
    "empty rows": HEADER + "\n" + ROWS.replace("\n", "\n,,,\n  \n"),
    "header spelling": " TIME ,Device,Temperature C,displacementMm\n" + ROWS,
    "wrapped header": CLEAN.replace("temperature_c", '"Temperature\n(°C)"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "unsorted and repeated": HEADER + "".join(reversed(ROWS.splitlines(True))) + ROWS,
    "two files joined": CLEAN + CLEAN,
    "totals and a footer": CLEAN + "Total,,5.25,2097.8\nExported by the logger\n",
    "cut short": CLEAN + "2024-05-13T10:01:00Z,w1,7",
    "no device column": CLEAN.replace("device,", "").replace("w1,", ""),
    "date and time apart": "Date," + CLEAN.replace("13T", "13,"),
    "date and time apart, in Chinese": "日期," + CLEAN.replace("13T", "13,").replace("time", "时间"),
    "times under date": CLEAN.replace("time", "Date"),
    "zone in the header": CLEAN.replace("time", "Time (UTC+8)").replace("T10", " 18").replace("Z", ""),
    "units in cells": CLEAN.replace("7.5", "7.5 °C").replace("1049", "104.9 cm").replace("-2.25", "−2.25"),
    "units in the header": "time,device,Temp [°F],displacement_m\n"
    "2024-05-13T10:00:00Z,w1,45.5,1.0488\n2024-05-13T10:00:30Z,w1,27.95,1.049\n",
    "units in a row": "time,temperature,displacement\nUTC,K,cm\n"
    "2024-05-13 10:00:00,280.65,104.88\n2024-05-13 10:00:30,270.9,104.9\n",
    "one name typed two ways": CLEAN.replace("w1", "ｗ１\u200b", 1),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_ways_of_saving_give_the_clean_values(save, content):
    assert values(save(content)) == VALUES


REFUSED = {
    "is empty": "\n\n",
    "no usable rows": HEADER,
    "no column for displacement_mm.*--column displacement_mm=": CLEAN.replace("displacement_mm", "La"),
    "no column for time": ROWS,
    "could each be temperature_c": CLEAN.replace("device", "Temperature (C)"),
    "row 3: 'broken' in column temperature_c is not a number": CLEAN.replace("-2.25", "broken"),
    "row 2: '1e999' in column": CLEAN.replace("7.5", "1e999"),
    "row 4: '2024-13-13T10:00:00Z' in column time": HEADER + "\n\n" + ROWS.replace("-05-", "-13-", 1),
    "row 2: .* beyond the last column": CLEAN.replace(".", ","),
    "row 2: a quotation mark": CLEAN.replace("w1", '"w1', 1),
    "damaged or cut short": gzip.compress(CLEAN.encode())[:-9],
    "not a workbook": b"PK\x03\x04 and then nothing",
    "neither xlsx nor text|no column for": bytes(range(256)) * 9,
    "cannot name a device": CLEAN.replace("w1", "../w1"),
    "different readings at 2024-05-13 10:00:00": CLEAN.replace(":30Z", ":00Z"),
    "--unit displacement_mm=UNIT": CLEAN.replace("1048.8", "1.0488").replace("1049", "1.049"),
    "--unit temperature_c=UNIT": CLEAN.replace("7.5", "68").replace("-2.25", "70"),
    "in 'counts', which cannot be converted": CLEAN.replace("displacement_mm", "Displacement (counts)"),
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=REFUSED)
def test_refusals_name_the_file_and_the_cause(save, message, content):
    with pytest.raises(InputError, match=f"table.csv: .*({message})"):
        values(save(content))


def test_options_settle_names_units_and_encoding(save):
    text = "Время,Опора,Т,Длина\n" + ROWS.replace("1048.8", "1.0488").replace("1049", "1.049")
    names = {"time": "время", "device": "Опора", "temperature_c": "Т", "displacement_mm": "Длина"}
    path = save(text.encode("cp1251"))
    assert values(path, columns=names, units={"displacement_mm": "m"}, encoding="cp1251") == VALUES


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Köln Süd", "cp1252"),
        ("12.5 °C", "cp1252"),
        ("京广线 雷击", "gbk"),
        ("多云/多云 30℃/20℃ 无持续风向≤3级", "gbk"),
        ("晴 31℃/24℃", "utf-8"),
    ],
)
def test_a_few_letters_among_numbers_keep_their_encoding(save, text, encoding, rows):
    path = save(("date,words\n" + f"2019-06-01,{text}\n" * rows).encode(encoding))
    assert set(read_table(path, [Column("words", ColumnKind.TEXT)])["words"]) == {text}


def test_a_failed_sensor_keeps_its_rows(save):
    rows = ["NAN,1000", ",1001", "130,#N/A", "5,-", "6,1002"]
    path = save(HEADER + "".join(f"2024-05-13T10:0{i}:00Z,w1,{row}\n" for i, row in enumerate(rows)))
    readings = read_readings(path)["w1"]
    np.testing.assert_array_equal(readings["temperature_c"], [np.nan, np.nan, 130, 5, 6])
    np.testing.assert_array_equal(readings["displacement_mm"], [1000, 1001, np.nan, np.nan, 1002])


def test_a_clean_file_draws_no_warning(save, caplog):
    values(save(CLEAN))
    assert caplog.messages == []


def test_a_column_that_is_not_understood_is_named(save, caplog):
    read_readings(save(CLEAN.replace("device", "Messstelle")))
    assert "not using Messstelle; --column" in caplog.text


def test_every_skipped_row_is_counted(save, caplog):
    extra = ",w1,1,1000\n,w1,1,1001\n2024-05-13T11:00:00Z,w1,x,1000\n2024-05-13T12:00:00Z,,1,1000\n" + ROWS
    assert values(save(CLEAN + extra), skip_bad_rows=True) == VALUES
    assert [message.partition("skipped ")[2] for message in caplog.messages] == [
        "2 rows with no time (first: row 4)",
        "1 row where a cell such as 'x' in column temperature_c is not a number (row 6)",
        "1 row(s) with no device",
        "2 row(s) of w1 that repeat a time",
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-05-13 14:30",
        "2024-05-13T14:30:00.000Z",
        "2024-05-13T20:00:00+05:30",
        "2024-05-13 10:30:00 -0400",
        "2024-05-13 14:30:00 UTC",
        "2024/5/13 14:30",
        "13.05.2024 14:30:00",
        "13/05/2024 14:30",
        "13/05/24 14:30",
        "5/13/2024 2:30:00 PM",
        "13-May-24 14:30",
        "May 13th, 2024 2:30 pm",
        "Mon, 13 May 2024 14:30:00 GMT",
        "2024年05月13日 14时30分",
        "2024年5月13日14:30:00",
        "2024/5/13 下午2:30",
        "20240513T143000Z",
        "20240513143000",
        "1715610600",
        "1715610600000",
        "45425.6041666667",
    ],
)
def test_spellings_of_a_time(column, spelling):
    assert column(ColumnKind.TIME, spelling) == [datetime(2024, 5, 13, 14, 30, tzinfo=UTC)]


@pytest.mark.parametrize(
    "spelling", ["2019年03月05日", "20190305", "5.3.2019", "March 5, 2019", "2019-03-05 23:59"]
)
def test_spellings_of_a_date(column, spelling):
    assert column(ColumnKind.DATE, spelling) == [date(2019, 3, 5)]


def test_a_date_is_the_local_day(column):
    days = column(ColumnKind.DATE, "2024-10-26T23:00:00Z", "2024-10-27 02:30", time_zone="Europe/Berlin")
    assert days == [date(2024, 10, 27)] * 2


def test_day_and_month_are_never_guessed(column):
    with pytest.raises(InputError, match=r"'01/02/2024' may be 2024-02-01 or 2024-01-02.*--date-order"):
        column(ColumnKind.DATE, "01/02/2024")
    with pytest.raises(InputError, match="--date-order"):
        column(ColumnKind.DATE, "13/02/2024", "02/14/2024")
    with pytest.raises(InputError, match="--date-order dmy or ymd"):
        column(ColumnKind.DATE, "24/05/13", "24/05/14")
    assert column(ColumnKind.DATE, "01/02/2024", date_order="mdy") == [date(2024, 1, 2)]
    assert column(ColumnKind.DATE, "01/02/2024", "13/02/2024") == [date(2024, 2, 1), date(2024, 2, 13)]


def test_the_repeated_autumn_hour(save):
    start = datetime(2024, 10, 26, 23, 30, tzinfo=UTC).timestamp()
    clock = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    rows = [f"2024-10-27 {at},{device},5,{1000 + i}\n" for i, at in enumerate(clock) for device in "ab"]
    path = save(HEADER + "".join(rows))
    with pytest.raises(InputError, match="--time-zone"):
        read_readings(path)
    with pytest.raises(InputError, match=r"02:00:00 came twice.*--repeated-hour"):
        read_readings(path, TableOptions(time_zone="Europe/Berlin"))
    for choice, steps in {"in-order": range(6), "skip": [0, 5]}.items():
        readings = read_readings(path, TableOptions(time_zone="Europe/Berlin", repeated_hour=choice))
        for device in "ab":
            assert list(readings[device]["time_s"]) == [start + 1800 * step for step in steps]


def test_wrong_zones_are_refused(column):
    with pytest.raises(InputError, match="never came in Europe/Berlin"):
        column(ColumnKind.TIME, "2024-03-31 02:30", time_zone="Europe/Berlin")
    with pytest.raises(InputError, match="unknown time zone"):
        TableOptions(time_zone="Berlin")


def test_a_decimal_mark_is_never_guessed(column):
    for spellings in (["1,234"], ["1.234", "0,5", "0.5"]):
        with pytest.raises(InputError, match="--decimal"):
            column(ColumnKind.NUMBER, *spellings)
    assert column(ColumnKind.NUMBER, "1,234", decimal="comma") == [1.234]
    assert column(ColumnKind.NUMBER, "1,234", "0.5") == [1234, 0.5]
    assert column(ColumnKind.NUMBER, "1.234", "0,5", "1,7E-05", "1 234 567") == [1234, 0.5, 1.7e-5, 1234567]


def test_chainage(column):
    assert column(ColumnKind.NUMBER, "K12+300", "DK 7+050", "3.5", unit="km") == [12.3, 7.05, 3.5]


def test_a_time_may_be_a_number(column):
    assert column(ColumnKind.TIME_OR_NUMBER, "1", "2.5") == [1, 2.5]
    assert column(ColumnKind.TIME_OR_NUMBER, "20240513") == [datetime(2024, 5, 13, tzinfo=UTC)]


def test_other_columns_are_numbers_or_text(save):
    text = ",Asset,Stagger (mm),Remarks\n0,007,201.5 mm,ok\n1,008,,\n2,009,-3,loose\n"
    wanted = [Column("asset", ColumnKind.TEXT)]
    assert read_table(save(text), wanted, keep_other="typed").to_dict(as_series=False) == {
        "asset": ["007", "008", "009"],
        "stagger_mm": [201.5, None, -3],
        "remarks": ["ok", None, "loose"],
    }
    with pytest.raises(InputError, match="row 5: 'high' in column stagger_mm"):
        read_table(save(text + "3,010,high,\n"), wanted, keep_other="typed")


def test_workbooks(workbook):
    naive = START.replace(tzinfo=None)
    header = ["Time", "Temperature", "Displacement"]
    data = [["Mast 12"], [], header, [naive, 7.5, 1048.8], [naive + timedelta(seconds=30), "-2,25", 1049]]
    assert values(workbook(Notes=[["time", "to retension"]], Blank=[], Data=data)) == VALUES
    apart = [
        ["Date", *header],
        [naive.date(), time(10), 7.5, 1048.8],
        [naive.date(), time(10, 0, 30), -2.25, 1049],
    ]
    assert values(workbook(Data=apart)) == VALUES
    with pytest.raises(InputError, match=r"sheets May, June.*--sheet"):
        read_table(workbook(May=data, June=data), [Column("time", ColumnKind.TIME)])
    assert values(workbook(May=data[:4], June=data), sheet="June") == VALUES


def test_limits(save, workbook, monkeypatch):
    with pytest.raises(InputError, match="cells in a sheet"):
        values(workbook(Data={0: ["time"], 1_000_000: [None] * 16000 + ["stray"]}))
    with pytest.raises(InputError, match="2,000 columns"):
        values(save(HEADER.strip() + ",x" * 2000 + "\n"))
    with pytest.raises(InputError, match="cells in empty rows"):
        values(save(HEADER.strip() + ",x" * 1000 + "\n" * 200_000))
    monkeypatch.setattr(cells, "MAX_WHOLE_BYTES", 1000)
    with pytest.raises(InputError, match="1,000 bytes"):
        read_table(save(gzip.compress((HEADER + ROWS * 1000).encode())), [Column("time", ColumnKind.TIME)])


seeded = settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@seeded
@given(st.sampled_from([CLEAN, GERMAN]), st.integers(0, len(CLEAN)), st.integers(0, 9), st.data())
def test_damage_gives_a_table_or_a_message(save, text, start, length, data):
    inserted = data.draw(st.binary(max_size=4) | st.text('",;\r\n\0.-9e ٣', max_size=4).map(str.encode))
    content = text.encode()
    try:
        readings = read_readings(save(content[:start] + inserted + content[start + length :]))
    except InputError:
        return
    assert all((np.diff(rows["time_s"]) > 0).all() for rows in readings.values())


@settings(seeded, max_examples=40)
@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_read_back(column, hundredths, marks):
    spellings = [f"{number / 100:,.2f}".translate(str.maketrans(",.", marks)) for number in hundredths]
    assert column(ColumnKind.NUMBER, *spellings) == [number / 100 for number in hundredths]


def test_an_empty_table_keeps_its_types(save):
    wanted = [Column("time", ColumnKind.TIME), Column("temperature_c", ColumnKind.NUMBER)]
    frame = read_table(save(HEADER), wanted, allow_empty=True)
    assert frame.schema == {"time": pl.Datetime("us", "UTC"), "temperature_c": pl.Float64}

import zipfile
from datetime import date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from wirewatch.errors import InputError
from wirewatch.tables import Column, ColumnKind, csv_text, read_table, write_table

NAMES = [
    "=1+1",
    "+1",
    "-x",
    "@SUM(A1)",
    "{=A1}",
    "'=kept",
    'a,"b"\nc',
    "007",
    "Köln 支柱",
    "http://x.invalid",
]
FRAME = pl.DataFrame(
    {
        "name": NAMES,
        "time": [datetime(2024, 5, 13, 18, tzinfo=ZoneInfo("Asia/Shanghai"))] * len(NAMES),
        "day": [date(2024, 5, 13)] * len(NAMES),
        "value": [-1.256, float("nan")] * (len(NAMES) // 2),
    }
)


def test_csv_has_utc_times_and_no_formulas():
    assert csv_text(FRAME.head(2).rename({"name": "=name"}), decimals=2).splitlines() == [
        "'=name,time,day,value",
        "'=1+1,2024-05-13T10:00:00Z,2024-05-13,-1.26",
        "'+1,2024-05-13T10:00:00Z,2024-05-13,",
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.XLSX"])
def test_what_is_written_reads_back(tmp_path, name):
    write_table(FRAME, tmp_path / name)
    kinds = zip(
        FRAME.columns, [ColumnKind.TEXT, ColumnKind.TIME, ColumnKind.DATE, ColumnKind.NUMBER], strict=True
    )
    read = read_table(tmp_path / name, [Column(name, kind, blank_ok=True) for name, kind in kinds])
    assert read.rows() == FRAME.fill_nan(None).rows()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_sheet_holds_no_formulas_or_links(tmp_path):
    write_table(FRAME, tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert "{=A1}" in sheet
    assert "<f" not in sheet
    assert "hyperlink" not in sheet


def test_a_refused_table_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.xlsx"
    path.write_text("old")
    with pytest.raises(InputError, match="write CSV"):
        write_table(pl.DataFrame({"row": range(1_100_000)}), path)
    assert path.read_text() == "old"

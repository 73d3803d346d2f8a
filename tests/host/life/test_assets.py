"""Assets that are named by several columns."""

import polars as pl
import pytest

from wirewatch import life
from wirewatch.errors import InputError
from wirewatch.life.assets import naming_columns
from wirewatch.life.histories import arrange, split_at_repairs
from wirewatch.tables import TableOptions

INSPECTIONS = "2024-01-01,{0},7,1\n2024-01-01,{1},7,2\n2024-02-01,{0},7,3\n2024-02-01,{1},7,4\n"


def lives(folder, inspections, repairs, **columns):
    (folder / "inspections.csv").write_text(inspections)
    (folder / "repairs.csv").write_text(repairs)
    options = TableOptions(columns=columns)
    inspected = life.read_inspections(folder / "inspections.csv", options)
    repaired = life.read_repairs(folder / "repairs.csv", options)
    histories = split_at_repairs(arrange(inspected, ["x"], naming_columns(inspected, repaired, [])), repaired)
    return histories.assets.tolist(), histories.known.tolist()


@pytest.mark.parametrize(
    ("header", "tracks", "columns"),
    [
        ("行别,支柱号", ("上行", "下行"), {}),
        ("行别,支柱号", ("上行", "下行"), {"asset": "支柱号"}),
        ("Track,Mast", ("1", "2"), {}),
        ("Gleis,Mastnummer", ("1", "2"), {"asset": "Gleis+Mastnummer"}),
    ],
)
def test_masts_of_two_tracks_stay_apart(tmp_path, header, tracks, columns):
    found = lives(
        tmp_path,
        f"time,{header},x\n" + INSPECTIONS.format(*tracks),
        f"time,{header},work\n2024-03-01,{tracks[1]},7,adjusted\n",
        **columns,
    )
    assert found == ([f"{track} 7" for track in tracks], [False, False, True, True])


def test_the_other_tracks_repair_is_not_taken_for_this_ones(tmp_path):
    repairs = "time,direction,mast\n2024-03-01,down,7\n2023-03-01,up,7\n"
    assert lives(tmp_path, "time,direction,mast,x\n2024-01-01,up,7,1\n", repairs) == (["up 7"], [False])


def test_each_file_has_its_own_headers(tmp_path):
    columns = {
        "inspections:time": "Run",
        "repairs:time": "Done",
        "repairs:asset": "No",
        "repairs:track": "Gl",
    }
    inspections = "Run,track,mast,x\n" + INSPECTIONS.format("a", "b")
    found = lives(tmp_path, inspections, "Done,Gl,No\n2024-03-01,a,7\n", **columns)
    assert found == (["a 7", "b 7"], [True, True, False, False])


@pytest.mark.parametrize(
    ("header", "repairs", "message"),
    [
        ("Richtung", "time,mast\n2024-03-01,7\n", r"--column asset=richtung\+HEADER"),
        ("track", "time,mast\n2024-03-01,7\n", "every row of the repairs needs it"),
        ("track", "time,track,mast\n2024-03-01,east,7\n", "no repair is of an inspected asset"),
    ],
)
def test_an_ambiguous_name_is_asked_about(tmp_path, header, repairs, message):
    with pytest.raises(InputError, match=message):
        lives(tmp_path, f"time,{header},mast,x\n" + INSPECTIONS.format("a", "b"), repairs)


def test_repairs_of_two_tracks_need_inspections_that_say_which(tmp_path):
    with pytest.raises(InputError, match="every row of the inspections needs it"):
        lives(tmp_path, "time,mast,x\n2024-01-01,7,1\n", "time,track,mast\n2024-03-01,a,7\n2024-04-01,b,7\n")


def test_a_column_that_splits_no_name_or_only_varies_is_no_part_of_it():
    table = pl.DataFrame({"asset": ["a", "a", "b"], "time": [1, 2, 1], "line": "N", "crew": ["x", "y", "x"]})
    assert naming_columns(table, None, []) == []


def test_a_repair_dated_by_the_local_day_follows_that_days_inspection(tmp_path):
    options = TableOptions(time_zone="Asia/Shanghai")
    (tmp_path / "i.csv").write_text("asset,time,x\na,2024-05-01 10:00,1\na,2024-05-09 10:00,1\n")
    (tmp_path / "r.csv").write_text("asset,time\na,2024-05-01\n")
    histories = arrange(life.read_inspections(tmp_path / "i.csv", options), ["x"])
    assert split_at_repairs(histories, life.read_repairs(tmp_path / "r.csv", options)).starts.all()

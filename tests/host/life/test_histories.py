from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from tests.host.life.fleets import histories_of
from wirewatch import life
from wirewatch.errors import InputError
from wirewatch.life.histories import split_where_rul_restarts


def table(asset, time, **columns):
    return pl.DataFrame({"asset": asset, "time": time, **columns})


def test_labels_run_to_the_next_repair_and_lives_restart():
    inspections = table("a", [50, 10, 20, 30, 40, 60], x=1.0)
    histories = histories_of(inspections, table("a", [45, 20, 5]))
    assert histories.left.tolist() == [10, 0, 15, 5, 10, 0]
    assert histories.censored.tolist() == [False] * 4 + [True] * 2
    assert histories.age.tolist() == [0, 10, 0, 10, 0, 10]


def test_an_asset_is_only_known_to_last_while_it_was_watched():
    inspections = table(["fixed"] * 2 + ["gone"] * 2 + ["kept"] * 2, [90, 100, 0, 10, 90, 100], x=1.0)
    histories = histories_of(inspections, table(["fixed"], [130]))
    assert histories.left.tolist() == [40, 30, 10, 0, 40, 30]


def test_a_repair_without_a_time_of_day_follows_that_days_inspection():
    inspections = table("a", [datetime(2024, 5, 1, 10), datetime(2024, 5, 9, 10)], x=1.0)
    histories = histories_of(inspections, table("a", [date(2024, 5, 1)]))
    assert histories.left[0] == 0
    assert histories.starts.tolist() == [True, True]


def test_a_leap_in_rul_starts_a_life_but_a_cap_or_jitter_does_not():
    inspections = table("a", range(9), x=1.0, rul=[30, 30, 20, 22, 10, 0, 30, None, 10])
    assert np.flatnonzero(split_where_rul_restarts(histories_of(inspections)).starts).tolist() == [0, 6]


def test_a_rul_that_ran_out_between_sparse_inspections_starts_a_life():
    inspections = table("a", [0, 90, 180, 270], x=1.0, rul=[160, 70, 120, 30])
    assert np.flatnonzero(split_where_rul_restarts(histories_of(inspections)).starts).tolist() == [0, 2]


def test_repeated_rows_count_once_and_differing_ones_are_averaged():
    histories = histories_of(table("a", [1, 1, 1, 2], x=[2.0, 2.0, 4.0, float("inf")]))
    np.testing.assert_array_equal(histories.values[:, 0], [3, np.nan])


@pytest.mark.parametrize(
    ("repairs", "message"),
    [(table(["7"], [3]), "spelled '007'"), (table(["007"], [date(2024, 1, 1)]), "both be timed by dates")],
)
def test_repairs_that_do_not_fit_the_inspections_are_refused(repairs, message):
    with pytest.raises(InputError, match=message):
        histories_of(table("007", [1, 2], x=1.0), repairs)


def test_text_in_a_numeric_column_is_named(tmp_path):
    path = tmp_path / "inspections.csv"
    path.write_text("Mast,Date,Height (mm)\nA,2024-01-01,6000\nA,2024-02-01,low\nA,2024-03-01,5990\n")
    with pytest.raises(InputError, match=r"row 3: 'low' in column height_mm"):
        life.read_inspections(path)

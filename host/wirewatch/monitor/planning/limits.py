"""The stacks that the heat or cold of a forecast would take to the end of their travel."""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING

import polars as pl

from wirewatch.sites import Site

if TYPE_CHECKING:
    from wirewatch.alarms import StackStatus

# A forecast can be this wrong, or the sun this much stronger than on the stack's last day.
MARGIN_K = 3.0
_NAMES_SHOWN = 10
_COLUMNS = {"device": pl.String, "line": pl.String, "limit": pl.String, "limit_c": pl.Float64}


def stacks_at_limit(
    stacks: Iterable[tuple[Site, "StackStatus | None"]], temperatures: pl.DataFrame, zone: tzinfo
) -> tuple[pl.DataFrame, list[str]]:
    """A row for each stack and limit, on the first day that reaches it or else comes within the margin.

    `temperatures` has date, line, temp_min_c and temp_max_c. Its rows with no line hold for all other lines.
    Also return sentences about what could not be judged.
    """
    rows, unknown, newest_s = [], [], 0
    for site, status in stacks:
        limits = (
            {"ground": status.grounding_temperature_c, "top": status.topping_temperature_c} if status else {}
        )
        rows += [(site.device, site.line, limit, at_c) for limit, at_c in limits.items() if at_c is not None]
        unknown += [site.device] * (not limits or None in limits.values())
        newest_s = max(newest_s, (status and status.last_time_s) or 0)
    coming = temperatures.filter(pl.col("date") >= datetime.fromtimestamp(newest_s, zone).date())
    own_line = pl.when(pl.col("line").is_in(temperatures["line"].drop_nulls().to_list())).then("line")
    forecast_c = pl.when(pl.col("limit") == "ground").then("temp_max_c").otherwise("temp_min_c")
    spare_k = (pl.col("limit_c") - forecast_c) * pl.when(pl.col("limit") == "ground").then(1).otherwise(-1)
    found = (
        pl.DataFrame(rows, _COLUMNS, orient="row")
        .join(coming, left_on=own_line, right_on="line", nulls_equal=True)
        .select("date", *_COLUMNS, forecast_c=forecast_c, spare_k=spare_k)
        .filter(pl.col("spare_k") <= MARGIN_K)
        .sort(pl.col("spare_k") > 0, "date", "spare_k", "device")
        .unique(["device", "limit"], keep="first", maintain_order=True)
    )
    warnings = ["The forecast has no temperature for the days after the last reading."] * coming.is_empty()
    if unknown:
        names = ", ".join(unknown[:_NAMES_SHOWN]) + f" and {len(unknown) - _NAMES_SHOWN} more" * (
            len(unknown) > _NAMES_SHOWN
        )
        warnings.append(f"Not fully judged, for lack of recent readings or of max_length_mm: {names}.")
    return found.with_columns(pl.col("limit_c", "forecast_c", "spare_k").round(1)), warnings

"""Turns our own devices' batches into rows of READING values."""

from collections.abc import Iterable
from itertools import repeat
from math import nan
from typing import Any

from wirewatch.monitor.store.packing import OUT_OF_TURN
from wirewatch.readings import READING
from wirewatch_core import reading
from wirewatch_core.batch import Batch
from wirewatch_core.units import MISSING

Row = tuple[Any, ...]  # the fields of READING


def batch_rows(batch: Batch) -> dict[int, list[Row]]:
    """By channel."""
    layout = reading.fields(len(batch.parameter_versions))
    columns = tuple(
        [nan if value == MISSING else value / steps for value in column] if steps else column
        for (_, steps, _), column in zip(layout, zip(*batch.readings, strict=True), strict=True)
    )
    rows = {}
    for place, (channel, version) in enumerate(sorted(batch.parameter_versions.items())):
        named: dict[str, Iterable] = dict(zip(reading.NAMES, reading.of_stack(columns, place), strict=True))
        named["parameter_version"] = repeat(version)
        if batch.urgent:
            named["flags"] = [flags | OUT_OF_TURN for flags in named["flags"]]
        rows[channel] = list(zip(*(named[name] for name in READING.names or ()), strict=False))
    return rows

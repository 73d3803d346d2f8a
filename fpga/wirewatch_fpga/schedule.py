"""Turns a timetable into logic on a cycle counter."""

from collections.abc import Iterable

from amaranth import Cat, Const, Value


def timetable(cycle: Value, first_cycle: int, entries: Iterable[int]) -> Value:
    """The entries in turn, one a cycle from `first_cycle` on, and zero at other times."""
    table = [0] * first_cycle + list(entries)
    # One constant for each bit of the result: a small truth table, for synthesis and simulation alike.
    columns = (
        Const(sum((entry >> bit & 1) << time for time, entry in enumerate(table)), 1 << len(cycle))
        for bit in range(max(table).bit_length())
    )
    return Cat(column.bit_select(cycle, 1) for column in columns)

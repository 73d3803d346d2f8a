"""The one reader and writer of tables: CSV (also gzipped) and xlsx, as people really save them."""

from wirewatch.tables.columns import Column, ColumnKind, TableOptions
from wirewatch.tables.reader import read_table
from wirewatch.tables.units import UncertainUnit, unit_question
from wirewatch.tables.writer import appending, csv_text, write_table

__all__ = [
    "Column",
    "ColumnKind",
    "TableOptions",
    "UncertainUnit",
    "appending",
    "csv_text",
    "read_table",
    "unit_question",
    "write_table",
]

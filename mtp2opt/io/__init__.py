"""Read tables, samples and counts as people save them, and write results safely."""

from mtp2opt.io.columns import Columns, read_columns
from mtp2opt.io.counts import Counts, read_counts
from mtp2opt.io.table import Table, read_table
from mtp2opt.io.write import atomic_outputs, write_columns, write_plot, write_table

__all__ = [
    "Columns",
    "Counts",
    "Table",
    "atomic_outputs",
    "read_columns",
    "read_counts",
    "read_table",
    "write_columns",
    "write_plot",
    "write_table",
]

"""Read someone else's answer. Unlike a table of counts it may hold anything, and is then judged."""

from collections.abc import Sequence

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.errors import InputError
from mtp2opt.io.layout import data_block
from mtp2opt.io.source import Source, open_sheet
from mtp2opt.labelled.cells import is_number, is_text, value_of
from mtp2opt.labelled.frames import match


def read_answer(
    source: Source, shape: tuple[int, ...], labels: Sequence[Sequence[str] | None] = (None, None)
) -> Floats:
    """Read a table of a known shape, without the labels in one more row or column.

    An answer that has the row and column `labels` of the counts may list them in any order.
    """
    sheet, (m, n) = data_block(open_sheet(source)), shape
    rows = sheet.spelled(range(len(sheet)))
    has_header = len(rows) == m + 1 and (sheet.is_quoted(0, -1) or _are_labels(rows[0]))
    top, side, rows = rows[0][-n:] * has_header, [], rows[has_header:]
    labelled = has_header or sheet.is_quoted(0, 0) or _are_labels([row[0] for row in rows])
    if labelled and all(len(row) == n + 1 for row in rows):
        side, rows = [row[0] for row in rows], [row[1:] for row in rows]
    if len(rows) != m or any(len(row) != n for row in rows):
        found = f"{len(rows)} rows of up to {max(map(len, rows))} cells"
        raise InputError(f"the answer must be a {m}x{n} table, but has {found}")
    numbers = [["nan" if cell == "NA" else cell.replace(",", ".") for cell in row] for row in rows]
    try:
        values = np.array(numbers, dtype=float)
    except ValueError as error:
        raise InputError(f"the answer is not all numbers: {error}") from None
    return match(values, [sheet.as_labels(side), sheet.as_labels(top)], labels, "the answer")


def _are_labels(cells: Sequence[str]) -> bool:
    """Tell labels from one line too many of probabilities, or of their logarithms."""
    whole = all(cell.isdecimal() for cell in cells) and len(set(cells)) == len(cells)
    return whole or any(not c or is_text(c) or (is_number(c) and value_of(c) > 1) for c in cells)

"""Read a two-way table, telling its labels and totals from its counts."""

import re
import string
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.errors import InputError
from mtp2opt.io.cells import are_labels, is_number, is_text, is_total, listing, value_of
from mtp2opt.io.layout import data_block, has_marked_header, is_serial, take_header
from mtp2opt.io.long import Order, is_long, lists_a_grid, read_long
from mtp2opt.io.sheet import Sheet
from mtp2opt.io.source import Format, Source, open_sheet


@dataclass(frozen=True, eq=False)
class Table:
    """A table from a file: its `values`, its labels or None, and a line on what was read."""

    values: Floats
    row_labels: tuple[str, ...] | None
    column_labels: tuple[str, ...] | None
    description: str

    def __repr__(self) -> str:
        return self.description


def read_table(
    source: Source,
    *,
    header: bool | None = None,
    index: bool | None = None,
    totals: bool | None = None,
    long: bool | None = None,
    row_order: Order = None,
    column_order: Order = None,
    **file_format: Unpack[Format],
) -> Table:
    r"""Read a table of counts, weights or probabilities.

    An option left at None is settled from the file, or else an `InputError` asks for it.

    Parameters
    ----------
    source
        A text, .xlsx or .npy file, or "-" for standard input.
    header, index
        Whether the first row, and the first column, hold labels.
    totals
        True also leaves out an unlabelled last row or column that is the sum of the others.
        False keeps every row and column, even one called "Total".
    long
        Whether each line is a row category, a column category and a count.
    row_order, column_order
        The categories of a table in long form, from lowest to highest.
    **file_format
        `delimiter`, `decimal` ("." or ","), `skip` (lines), `sheet` and `encoding`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "votes.csv")
    ...     _ = path.write_text(";no;yes;Total\nyoung;3;1,5;4,5\nold;2;6;8\n")
    ...     table = read_table(path)
    >>> table.values.tolist(), table.column_labels
    ([[3.0, 1.5], [2.0, 6.0]], ('no', 'yes'))
    """
    sheet = data_block(open_sheet(source, **file_format))
    ordered = row_order is not None or column_order is not None
    if long is None:
        long = ordered or is_long(sheet, wide_hinted=index is not None)
    if long:
        values, labels, notes = read_long(sheet, header, (row_order, column_order))
    elif ordered:
        raise InputError("--row-order and --column-order apply only to a table in long form")
    else:
        values, labels, notes = _read_wide(sheet, header, index)

    if totals is not False:
        for axis in (0, 1):
            kept, note = _without_totals(sheet, values, labels[axis], axis, bool(totals))
            values = np.take(values, kept, axis) if len(kept) < values.shape[axis] else values
            labels[axis] = labels[axis] and [labels[axis][at] for at in kept]
            notes += note
    named = [
        f"{noun} {listing(names, 4)}" if names else f"no {noun[:-1]} labels"
        for noun, names in zip(("rows", "columns"), labels, strict=True)
    ]
    size = "{}×{} table".format(*values.shape) + " in long form" * long
    parts = [f"{sheet.name}: {size}", *(named if any(labels) else ["no labels"]), *sheet.notes]
    return Table(
        values, tuple(labels[0]) or None, tuple(labels[1]) or None, "; ".join(parts + notes)
    )


def _read_wide(
    sheet: Sheet, header: bool | None, index: bool | None
) -> tuple[Floats, list[list[str]], list[str]]:
    found_header, found_index, notes = _find_labels(sheet, header, index)
    names: list[str] = []
    body = sheet
    if found_header if header is None else header:
        names, body = take_header(sheet, trusted=bool(header or index))
        found_index = found_index or (len(names) > 1 and not names[0])
    start = int(found_index if index is None else index)
    width = len(names) or sheet.width
    if width == start:
        raise InputError(f"{sheet.name} has labels but no counts; check --index and --delimiter")
    values, texts = body.load(width, range(start, width), range(start))
    return values, [texts[0] if start else [], names[start:]], notes


def _find_labels(
    sheet: Sheet, header: bool | None, index: bool | None
) -> tuple[bool, bool, list[str]]:
    """Tell whether the first row, and the first column, look like labels."""
    top, side, corner = sheet.sample[0], sheet.peek(0), sheet.sample[0][0]
    if len(top) == 1:
        return len(sheet) > 1 and (is_text(corner) or has_marked_header(sheet)), False, []
    if len(sheet) == 1:
        return _are_axis_labels(top[1:]), _has_row_labels(sheet), []
    quoted_above = sheet.is_quoted(0, -1) and has_marked_header(sheet)
    above, beside = quoted_above or _are_axis_labels(top[1:]), _has_row_labels(sheet[1:])

    if is_number(corner) and not (above or beside) and header is None and index is None:
        return False, False, _hints(sheet)
    if is_number(corner) or (above and beside):
        return above, beside, []
    if not above and not beside:
        # Numeric labels on both sides, or a slip in the first count.
        named = (not corner or is_text(corner)) and len(top) + len(side) > 4
        labelled = named and all(len(c) == 1 or _is_sorted(c) for c in (top[1:], side[1:]))
        if not labelled and header is None and index is None and (not corner or is_text(corner)):
            what = f"{listing([corner])} is text, not a number" if corner else "the cell is blank"
            raise sheet.error(0, f"{what}; for labels pass --header and --index", 0)
        return labelled, labelled, []
    if not corner:
        return True, True, []
    if beside and header is None:
        return False, True, _doubt(sheet, "row", "header", top[1:], side)
    if above and index is None and len(top) == sheet[1:].width:
        return True, False, _doubt(sheet, "column", "index", side[1:], top)
    return above, beside, []


def _hints(sheet: Sheet) -> list[str]:
    """Point out what else bare numbers, which are always read as counts, could have meant."""
    if len(sheet) < 3 or isinstance(sheet.records, np.ndarray):
        return []
    edges = ("row", "header", sheet.sample[0]), ("column", "index", sheet.peek(0))
    return [
        f"the first {noun} is read as counts (see --{option})"
        for noun, option, cells in edges
        if len(cells) > 2 and is_serial(cells)
    ] + ["all three columns are read as counts (see --long)"] * (
        sheet.width == 3 and lists_a_grid(sheet)
    )


def _are_axis_labels(cells: list[str]) -> bool:
    return are_labels(cells) or any(map(is_total, cells))


def _has_row_labels(body: Sheet) -> bool:
    quoted = all(body.is_quoted(row, 0) and not body.is_quoted(row, -1) for row in body.sampled)
    return quoted or _are_axis_labels(body.peek(0))


def _is_sorted(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(map(is_number, cells)):
        return False
    steps = np.diff([value_of(cell) for cell in cells])
    return bool((steps > 0).all() or (len(steps) > 1 and (steps < 0).all()))


def _doubt(sheet: Sheet, noun: str, option: str, cells: list[str], across: list[str]) -> list[str]:
    """Question a first row or column of sorted numbers that starts with a name.

    It is counts if that name is one of a series with the labels `across`, such as V1, V2, V3.
    """
    names = [label for label in across if not is_total(label)]
    stems = {re.sub(r"\d+", "#", name) for name in names}
    if len(stems) == 1 or "".join(names) in string.ascii_letters or not _is_sorted(cells):
        return []
    values = np.array([value_of(cell) for cell in cells])
    steps = np.diff(values[:19])
    # Falling counts are common along the edge of a totally positive table, but not even steps.
    like_a_scale = steps[0] > 0 or (len(steps) > 1 and np.ptp(steps) == 0)
    inner = [value_of(cell) for row in sheet.sample[1:] for cell in row[1:] if is_number(cell)]
    is_pmf = max([*values, *inner]) < 1
    leaves_a_table = len(names) > 2 or len(steps) > 1 or steps[0] == 1
    if (like_a_scale and leaves_a_table and not is_pmf) or values.min() < 0:
        raise _labels_or_counts(sheet, noun, option, [across[0], *cells])
    return [f"the first {noun} is read as counts (see --{option})"]


def _labels_or_counts(sheet: Sheet, noun: str, option: str, cells: list[str]) -> InputError:
    return InputError(
        f"{sheet.name}: the first {noun}, {listing(cells, 5)}, may be labels or counts: "
        f"pass --{option} or --no-{option}"
    )


@np.errstate(over="ignore")
def _without_totals(
    sheet: Sheet, values: Floats, labels: list[str], axis: int, forced: bool
) -> tuple[list[int], list[str]]:
    """Return the rows or columns that are not totals, and remarks on the others."""
    noun, lines = ("row", "column")[axis], np.moveaxis(values, axis, 0)
    totals = [at for at, label in enumerate(labels) if is_total(label)]
    kept = np.delete(np.arange(len(lines)), totals).tolist()
    if not kept:
        raise InputError(f"{sheet.name} has no {noun} but totals; --no-totals keeps them")
    notes = []
    for at in totals:
        adds_up = np.allclose(lines[kept].sum(axis=0), lines[at], rtol=1e-6, atol=0)
        if not (adds_up or forced) and labels[at].lower() == "all":
            raise InputError(
                f"{sheet.name}: the {noun} {labels[at]!r} is not the sum of the others: "
                "pass --totals to leave it out, or --no-totals to keep it"
            )
        notes.append(
            f"{noun} {labels[at]!r} left out" + " (not the sum of the others)" * (not adds_up)
        )
    is_sum = not totals and len(lines) > 2 and lines[-1].any()
    if is_sum and np.allclose(lines[:-1].sum(axis=0), lines[-1], rtol=1e-6, atol=0):
        if forced:
            return kept[:-1], [f"last {noun} left out as a total"]
        notes.append(f"the last {noun} is the sum of the others but is kept (see --totals)")
    return kept, notes

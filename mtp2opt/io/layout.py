"""Find the block of data in a sheet: below its title, above its footnotes, and its header."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mtp2opt.errors import InputError
from mtp2opt.io.sheet import Sheet
from mtp2opt.io.text import TextSheet
from mtp2opt.labelled.cells import (
    are_labels,
    either,
    is_number,
    is_text,
    is_total,
    listing,
    value_of,
)
from mtp2opt.labelled.forms import are_years, is_serial

Column = str | int | None
_MAX_TITLE_LINES = 15
_IN_COLUMNS = re.compile(r"[^#]*\S  +\S")
_FOOTNOTE = re.compile(r'[\s,;"]*([#*]|(sources?|notes?)\b.*:)', re.I)


def data_block(sheet: Sheet, *, crosstab: bool = False) -> Sheet:
    """Leave out the title, footnotes, empty rows and columns, and a crosstab's names of axes."""
    if sheet.is_array:
        return sheet
    if isinstance(sheet, TextSheet):
        sheet = sheet.as_records()
        if not all(map(any, sheet.sample)) or sheet.delimiter * (sheet.width - 1) in sheet.records:
            blank = sheet.delimiter + ' \t"'
            kept = [row for row, record in enumerate(sheet.records) if record.strip(blank)]
            sheet = sheet.only(kept).noting(f"{len(sheet) - len(kept)} empty row(s) skipped")
    if crosstab:
        sheet = _without_axis_names(sheet)
    if any(sum(map(bool, row)) > 1 for row in sheet.sample):
        sheet = _without_prose(sheet)
    if _empty_columns(sheet.sample) and (empty := _empty_columns(sheet.rows())):
        sheet = replace(sheet, empty_columns=empty).noting(f"{len(empty)} empty column(s) skipped")
    return sheet


def has_header(sheet: Sheet, wanted: Sequence[Column] = ()) -> bool | None:
    """Tell whether the first row names the columns of a list of records; None if it may."""
    first = sheet.sample[0]
    positions = {str(at + 1) for at in range(len(first))}
    if any(name in first for name in set(wanted) - positions - {""}) or has_marked_header(sheet):
        return True
    if len(sheet) == 1:
        return not any(map(is_number, first))
    is_numbering = first == [str(at) for at in range(max(len(first), 2))]  # as pandas writes
    if all(map(is_number, first + sheet.sample[1])) and not is_numbering:
        top, second = ([*map(value_of, row)] for row in sheet.sample[:2])
        return None if are_years(top) and min(second) <= 1000 else False
    body = sheet[1:]
    below = [body.peek(at) for at in range(max(body.width - len(first), 0), body.width)[:50]]
    pairs = list(zip(first, below, strict=False))
    recur = [cell in cells for cell, cells in pairs]
    if len(first) > 2 and first[-1] == "0" and not any([*recur[:-1], *map(is_number, first[:-1])]):
        return True  # pandas calls a column without a name 0
    tops = [cell for cell, cells in pairs if any(map(is_number, cells)) and not are_labels(cells)]
    if is_numbering:
        return any(map(are_labels, below)) or None
    if not tops:
        return False if all(recur) else None
    return are_labels(tops)


def named_columns(
    sheet: Sheet, header: bool | None, wanted: Sequence[Column] = ()
) -> tuple[list[str], Sheet]:
    """Return the names of the columns of a list of records, and the rows below them."""
    found = has_header(sheet, wanted) if header is None else header
    if found is None:
        raise sheet.error(0, f"{listing(sheet.sample[0])} may be names or data: {either('header')}")
    if found:
        return take_header(sheet, trusted=bool(header))
    return [f"column {at + 1}" for at in range(sheet.width)], sheet.noting("no header")


def has_marked_header(sheet: Sheet) -> bool:
    """Tell whether a blank corner or quotes mark the first row as labels, even numeric ones."""
    first, *rest = sheet.sample
    if not rest:
        return False
    blank_corner = not first[0] and all(first[1:]) and all(row[0] for row in rest[:-1] or rest)
    only_one_quoted = sheet.is_quoted(0, -1) and not any(
        sheet.is_quoted(row, -1) for row in sheet.sampled[1:]
    )
    return blank_corner or only_one_quoted


def take_header(sheet: Sheet, *, trusted: bool = False) -> tuple[list[str], Sheet]:
    """Split off the column names. A column of row names, which R leaves unnamed, is called ""."""
    names, body = sheet.as_labels(sheet.cells(0)), sheet[1:]
    if len(names) == body.width - 1:
        first = body.peek(0)
        if not (trusted or sheet.is_quoted(0, 0) or are_labels(first) or is_serial(first)):
            raise sheet.error(
                0,
                f"ragged row: expected {body.width} cells, found {len(names)}; pass --header "
                "if it names the columns after the row labels, or --skip if it is a title",
            )
        names = ["", *names]
    return ["", *names[1:]] if names[0] == "Unnamed: 0" else names, body


def without_total(body: Sheet) -> Sheet:
    """Leave out the total below a list of records."""
    for at, label in enumerate(body.sample[-1] if len(body) > 1 else ()):
        # "All" is as likely to be a category.
        if is_total(label) and label.lower() != "all" and body.peek(at).count(label) == 1:
            return body[:-1].noting(f"last row {label!r} left out (see --no-totals)")
    return body


def find_column(sheet: Sheet, names: list[str], wanted: str | int) -> int:
    """Return the index of a column given by name, or by position counting from 1."""
    if isinstance(wanted, str):
        for fold in (str, str.casefold):
            found = [at for at, name in enumerate(names) if fold(name) == fold(wanted.strip())]
            if len(found) > 1:
                raise InputError(f"{sheet.name} has several columns {wanted!r}; give a position")
            if found:
                return found[0]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise InputError(
        f"{sheet.name} has no column {wanted!r}; its columns are {listing(names, 12)}, "
        f"or by position 1 to {len(names)}"
    )


def _without_axis_names(sheet: Sheet) -> Sheet:
    """Drop the line on which pandas names the rows, and any line above that names the values."""
    rows = sheet.sample[:_MAX_TITLE_LINES]
    for at in range(1, len(rows) - 1):
        names, (name, *rest) = rows[at - 1], rows[at]
        if len(names) == sheet.width > 2 and all(names[1:]) and is_text(name) and not any(rest):
            above = rows[at - 2] if at > 1 else ["?"]
            names_the_values = not above[0] and len(set(above) - {""}) == 1
            is_printed = sheet.delimiter == " " and all(
                len(r) != len(names) for r in rows[: at - 1]
            )
            if (names_the_values or is_printed) and any(map(is_number, rows[at + 1])):
                block = sheet.only([at - 1, *range(at + 1, len(sheet))])
                corner = "" if sheet.delimiter != " " else '""'
                top = block.records[0]
                top = top.replace(names[0], corner, 1) if isinstance(top, str) else ["", *top[1:]]
                block = replace(block, records=[top, *block.records[1:]])
                return block.noting(f"names of the axes, {listing([name, names[0]])}, skipped")
    return sheet


def _without_prose(sheet: Sheet) -> Sheet:
    start, stop = 0, len(sheet)
    while start < min(stop - 1, _MAX_TITLE_LINES) and _is_title(sheet, start):
        start += 1
    while stop > start + 1 and _is_footnote(sheet, stop - 1):
        stop -= 1
    block = sheet[start:stop]
    for row in range(start if sheet.delimiter == " " else 0):
        if _IN_COLUMNS.match(sheet.line(row)) and all(map(is_number, block.sample[0][1:])):
            problem = "may be a title, or labels with spaces in them: put quotes around those"
            raise sheet.error(row, f"this {problem}, or pass --skip {block.lines[0] - 1}")
    for kind, rows in (("title", range(start)), ("footnote", range(stop, len(sheet)))):
        if rows:
            texts = [sheet.line(row).strip(sheet.delimiter + ' "') for row in rows]
            block = block.noting(f"{kind} {listing(texts, 2)} skipped")
    if block.records[0][:2] == "# ":  # the header as numpy.savetxt writes it
        block = replace(block, records=[block.records[0][2:], *block.records[1:]])
    return block


def _is_title(sheet: Sheet, row: int) -> bool:
    record, cells, below = sheet.line(row), sheet.cells(row), sheet.cells(row + 1)
    filled = [cell for cell in cells if cell]
    above_header = not any(map(is_number, below)) or (not below[0] and bool(sheet.sample[-1][0]))
    if record.startswith("# "):
        return above_header or len(cells) - (sheet.delimiter == " ") != sheet.width
    if not any(map(is_text, filled)):
        return False
    span = sheet.width - len(
        _empty_columns([sheet.sample[-1][: sheet.width], below[: sheet.width]])
    )
    if len(filled) == 1:  # a title, unless it heads the one column beside row labels
        as_r_writes = len(cells) == 1 and sheet.is_quoted(row, 0) and sheet.is_quoted(row + 1, 0)
        is_heading = (as_r_writes and is_number(below[0])) or not (cells[0] or above_header)
        return span > 2 or not is_heading
    if span - 1 <= len(filled) <= sheet.width:  # as wide as a header
        has_commas_of_prose = ", " in record and ", " not in sheet.line(-1) and '"' not in record
        is_prose = filled[0].endswith(":") or (sheet.delimiter == "," and has_commas_of_prose)
        is_narrower = len(filled) < sum(map(bool, below))
        return above_header and (is_prose or is_narrower)
    is_ragged_data = not any(map(is_text, filled[1:]))
    return above_header or not is_ragged_data


def _is_footnote(sheet: Sheet, row: int) -> bool:
    cells = sheet.cells(row)
    if len(cells) == sheet.width and (all(cells) or any(map(is_number, cells))):
        return False
    is_sentence = not any(cells[1:]) and (": " in cells[0] or len(cells[0].split()) > 3)
    return is_sentence or bool(_FOOTNOTE.match(sheet.line(row)))


def _empty_columns(rows: Sequence[Sequence[Any]]) -> frozenset[int]:
    columns = range(max(map(len, rows)))
    return frozenset(at for at in columns if not any(at < len(r) and r[at] != "" for r in rows))

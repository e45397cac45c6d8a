"""Find the block of data in a sheet: below its title, above its footnotes, and its header."""

import csv
import re
from dataclasses import replace
from itertools import pairwise

from mtp2opt.errors import InputError
from mtp2opt.io.cells import are_labels, is_number, is_text, listing, unescape
from mtp2opt.io.sheet import Sheet

Column = str | int | None
_MAX_TITLE_LINES = 15
_FOOTNOTE = re.compile(r'[\s,;"]*([#*]|(sources?|notes?)\b.*:)', re.I)


def data_block(sheet: Sheet) -> Sheet:
    """Leave out the title, footnotes, and empty rows and columns."""
    if not isinstance(sheet.records, list):
        return sheet
    sheet = _join_quoted_lines(sheet)
    if not all(map(any, sheet.sample)) or sheet.delimiter * (sheet.width - 1) in sheet.records:
        sheet = sheet.without_blanks(sheet.delimiter + ' \t"')
    if any(sum(map(bool, row)) > 1 for row in sheet.sample):
        sheet = _without_prose(sheet)
    if _empty_columns(sheet.sample):
        empty = _empty_columns([sheet.cells(row) for row in range(len(sheet))])
        if empty:
            sheet = replace(sheet, empty_columns=empty)
            sheet = sheet.noting(f"{len(empty)} empty column(s) skipped")
    return sheet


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
    names, body = [unescape(name) for name in sheet.cells(0)], sheet[1:]
    if len(names) == body.width - 1:
        first = body.peek(0)
        if not (trusted or sheet.is_quoted(0, 0) or are_labels(first) or is_serial(first)):
            raise sheet.error(
                0,
                f"ragged row: expected {body.width} cells, found {len(names)}; pass --header "
                "if it names the columns after the row labels, or --skip if it is a title",
            )
        names.insert(0, "")
    if names[0] == "Unnamed: 0":
        names[0] = ""
    return names, body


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


def is_serial(cells: list[str]) -> bool:
    """Tell whether a column starts like the row numbers of pandas or R."""
    head = cells[:10]
    return any(head == [str(start + k) for k in range(len(head))] for start in (0, 1))


def _join_quoted_lines(sheet: Sheet) -> Sheet:
    """Put together the records that have a line break inside a quoted cell."""
    if '"' not in "".join(sheet.records) or not any(r.count('"') % 2 for r in sheet.records):
        return sheet
    reader = csv.reader(sheet.records, delimiter=sheet.delimiter, strict=True)
    ends = [0]
    try:
        ends.extend(reader.line_num for _ in reader)
    except csv.Error:
        raise sheet.error(ends[-1], "a quotation mark is not closed") from None
    spans = list(pairwise(ends))
    records = ["\n".join(sheet.records[start:stop]) for start, stop in spans]
    return replace(sheet, records=records, lines=[sheet.lines[start] for start, _ in spans])


def _without_prose(sheet: Sheet) -> Sheet:
    start, stop = 0, len(sheet)
    while start < min(stop - 1, _MAX_TITLE_LINES) and _is_title(sheet, start):
        start += 1
    while stop > start + 1 and _is_footnote(sheet, stop - 1):
        stop -= 1
    block = sheet[start:stop]
    for kind, rows in (("title", range(start)), ("footnote", range(stop, len(sheet)))):
        if rows:
            texts = [sheet.records[row].strip(sheet.delimiter + ' "') for row in rows]
            block = block.noting(f"{kind} {listing(texts, 2)} skipped")
    if block.records[0].startswith("# "):  # the header as numpy.savetxt writes it
        block = replace(block, records=[block.records[0][2:], *block.records[1:]])
    return block


def _is_title(sheet: Sheet, row: int) -> bool:
    record, cells, below = sheet.records[row], sheet.cells(row), sheet.cells(row + 1)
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
        has_commas_of_prose = ", " in record and ", " not in sheet.records[-1] and '"' not in record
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
    return is_sentence or bool(_FOOTNOTE.match(sheet.records[row]))


def _empty_columns(rows: list[list[str]]) -> frozenset[int]:
    columns = range(max(map(len, rows)))
    return frozenset(at for at in columns if not any(at < len(row) and row[at] for row in rows))

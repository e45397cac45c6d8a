"""Open text, a workbook or a NumPy file as a sheet."""

import io
import os
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from mtp2opt.errors import InputError
from mtp2opt.io.cells import escape, is_number, listing
from mtp2opt.io.sheet import Sheet, split

Source = str | os.PathLike[str]


class Format(TypedDict, total=False):
    """The options that every reader takes; see `open_sheet`."""

    delimiter: str | None
    decimal: str | None
    skip: int | None
    sheet: str | int | None
    encoding: str | None


def open_sheet(
    source: Source,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> Sheet:
    """Read a file, or standard input for "-", and drop its blank lines and first `skip` lines."""
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"the delimiter must be one character, tab or space, not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    if skip is not None and skip < 0:
        raise InputError(f"cannot skip {skip} lines")
    name = "standard input" if source == "-" else os.fspath(source)
    data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()

    notes: tuple[str, ...] = (f"first {skip} line(s) skipped",) if skip else ()
    if data.startswith(b"PK\x03\x04"):
        rows, note = _workbook_rows(data, name, sheet)
        records, delimiter, notes = _as_records(rows), ",", (note, *notes)
    elif sheet is not None:
        raise InputError(f"{name} is not an .xlsx workbook, so --sheet does not apply")
    elif data.startswith(b"\x93NUMPY"):
        array = _array(data, name)
        if array.dtype.kind in "iuf":
            lines = range(1, len(array) + 1)
            return Sheet(name, array.reshape(len(array), -1), lines, notes=notes)[skip:]
        header = [array.dtype.names] if array.dtype.names else []
        rows = array.tolist() if header else array.astype(str).reshape(len(array), -1).tolist()
        records, delimiter = _as_records(header + rows), ","
    else:
        records = _text(data, name, encoding).rstrip("\n").split("\n")
        if re.fullmatch("sep=.", records[0]):  # Excel's way to declare the delimiter
            skip = skip or 1

    opened = Sheet(name, records, range(1, len(records) + 1), notes=notes)[skip:]
    if not all(map(str.strip, opened.records)):
        opened = opened.without_blanks()
    delimiter = delimiter or _delimiter([opened.records[row][:400] for row in opened.sampled])
    return replace(opened, delimiter=delimiter, decimal=decimal)


def _text(data: bytes, name: str, encoding: str | None) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8-sig").read()
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{name} is not {encoding or 'UTF-8'} text, .xlsx or .npy; "
            "for other text pass --encoding, such as cp1252 or utf-16"
        )
    return text.removeprefix("\ufeff")


def _array(data: bytes, name: str) -> np.ndarray[Any, Any]:
    try:
        array: np.ndarray[Any, Any] = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{name} is not a readable .npy file: {error}") from None
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"{name} must hold a non-empty 1-D or 2-D array, not shape {array.shape}")
    return array.astype(np.int64) if array.dtype == bool else array


def _workbook_rows(data: bytes, name: str, wanted: str | int | None) -> tuple[list[Any], str]:
    """Return the rows of the wanted sheet, by default the first visible one with any content."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which play no part here
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            pages = book.worksheets
            titles = [page.title for page in pages]
            if wanted is None:
                pages = [page for page in pages if page.sheet_state == "visible"]
            elif wanted in titles:
                pages = [book[wanted]]
            else:
                pages = [page for at, page in enumerate(pages, 1) if str(at) == str(wanted)]
            for page in pages:
                page.reset_dimensions()  # some programs record a wrong size
                rows = list(page.values)
                if any(cell is not None for row in rows for cell in row):
                    others = f" of {len(titles)} (see --sheet)" if len(titles) > 1 else ""
                    return rows, f"sheet {page.title!r}{others}"
    except Exception as error:  # a damaged workbook fails in zipfile, zlib, XML or openpyxl
        raise InputError(f"{name} is not a readable .xlsx workbook: {error}") from None
    which = "" if wanted is None else f" {wanted!r}"
    raise InputError(f"{name} has no sheet{which} with data; its sheets are {listing(titles)}")


def _as_records(rows: Sequence[Sequence[Any]]) -> list[str]:
    """Spell typed rows as CSV, with quotes around text, so that one reader serves all formats."""

    def spell(cell: Any) -> str:
        if type(cell) in (int, float):
            return repr(cell)
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            return ""
        return '"' + escape(str(cell)).replace('"', '""') + '"'

    width = max(map(len, rows))
    return [",".join(map(spell, row)) + "," * (width - len(row)) for row in rows]


def _delimiter(records: Iterable[str]) -> str:
    """Choose the delimiter that sets numbers apart, the rarer in ordinary text the better."""
    rows: dict[str, list[list[str]]] = {delimiter: [] for delimiter in "\t;|, "}
    for record in records:
        for delimiter, found in rows.items():
            cells = [cell for cell in split(record, delimiter) if cell]
            if len(cells) > 1:
                found.append(cells)
    votes = {mark: sum(any(map(is_number, row)) for row in found) for mark, found in rows.items()}
    if not any(votes.values()):
        votes = {mark: len(found) for mark, found in rows.items() if mark != " "}
    best = next((mark for mark in votes if 2 * votes[mark] > max(votes.values())), ",")

    def tally(mark: str) -> tuple[int, int]:
        numeric = [is_number(cell) for row in rows[mark] for cell in row]
        return sum(numeric), -numeric.count(False)

    decimal_commas_between_spaces = best == "," and tally(" ")[0] and tally(" ") > tally(",")
    return " " if decimal_commas_between_spaces else best

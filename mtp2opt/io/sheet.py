"""Rows of cells that know their place in a file, and their conversion to arrays."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mtp2opt.arrays import Floats, Mask
from mtp2opt.errors import InputError
from mtp2opt.io.cells import SPELLING, TO_PLAIN, is_missing, is_number, listing, unescape

_NAN = "is not a number (NaN)"
_WORD = re.compile(r'"((?:[^"\\]|\\.)*)"|(\S+)')


def split(record: str, delimiter: str) -> list[str]:
    """Split one record into trimmed cells; the delimiter " " is any run of white space."""
    if delimiter == " ":
        return [quoted.replace('\\"', '"') or bare for quoted, bare in _WORD.findall(record)]
    if '"' not in record:
        return [cell.strip() for cell in record.split(delimiter)]
    cells = next(csv.reader([record], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


@dataclass(frozen=True)
class Sheet:
    """The non-blank records of a file, split into cells only on demand.

    Layout is judged from the first and last few records. The bulk goes through NumPy's parser,
    and is walked cell by cell only if that fails.
    """

    name: str
    records: Any  # a list of strings, or the 2-D numeric array of a .npy file
    lines: Sequence[int]
    delimiter: str = ","
    decimal: str | None = None
    empty_columns: frozenset[int] = frozenset()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: slice) -> Self:
        if not self.lines[rows]:
            raise InputError(f"{self.name} has no data")
        if rows.indices(len(self)) == (0, len(self), 1):
            return self
        return replace(self, records=self.records[rows], lines=self.lines[rows])

    def noting(self, note: str) -> Self:
        """Return this sheet with one more remark for the description."""
        return replace(self, notes=(*self.notes, note))

    def without_blanks(self, blank: str | None = None) -> Self:
        """Leave out the records that hold only white space, or only the characters of `blank`."""
        kept = [row for row, record in enumerate(self.records) if record.strip(blank)]
        records, lines = [self.records[row] for row in kept], [self.lines[row] for row in kept]
        kind = "empty row(s)" if blank else "blank line(s)"
        note = f"{len(self) - len(kept)} {kind} skipped"
        return replace(self, records=records, lines=lines)[:].noting(note)

    def cells(self, row: int) -> list[str]:
        """Split one row."""
        record = self.records[row]
        if not isinstance(record, str):
            return [str(value) for value in record.tolist()]
        try:
            cells = split(record, self.delimiter)
        except csv.Error as error:
            raise self.error(row, str(error)) from None
        if self.empty_columns:
            return [cell for at, cell in enumerate(cells) if at not in self.empty_columns]
        return cells

    @cached_property
    def sampled(self) -> list[int]:
        """The rows from which the layout is judged."""
        return [*range(min(len(self), 20)), *range(max(20, len(self) - 10), len(self))]

    @cached_property
    def sample(self) -> list[list[str]]:
        """The cells of the `sampled` rows."""
        return [self.cells(row) for row in self.sampled]

    @cached_property
    def width(self) -> int:
        """The usual number of cells in a row that holds numbers."""
        rows = [row for row in self.sample if any(map(is_number, row))] or self.sample
        return Counter(map(len, rows)).most_common(1)[0][0]

    def peek(self, column: int) -> list[str]:
        """Return the sampled cells of one column."""
        return [row[column] for row in self.sample if column < len(row)]

    def is_quoted(self, row: int, end: int) -> bool:
        """Tell whether the first (0) or last (-1) cell of a row is quoted to mark it as text."""
        record = self.records[row]
        if not isinstance(record, str) or record.strip(self.delimiter + " ")[end:][:1] != '"':
            return False
        # Between commas, a number with a comma of its own needs the quotes anyway.
        cell = self.cells(row)[end]
        has_points = any("." in self.records[at] for at in self.sampled)
        needs_quotes = self.delimiter == "," and "," in cell and is_number(cell)
        return not needs_quotes or (has_points and not SPELLING["."].fullmatch(cell))

    def error(self, row: int, problem: str, column: int | None = None) -> InputError:
        """Make an error that names a line, and perhaps a column, as an editor counts them."""
        place = f"{self.name}, line {self.lines[row]}"
        if column is not None:
            for empty in sorted(self.empty_columns):
                column += empty <= column
            place += f", column {column + 1}"
        return InputError(f"{place}: {problem}")

    def refuse(self, wrong: Mask, columns: Sequence[int], problem: str) -> None:
        """Raise an error about the first cell of `columns` where `wrong` holds, if there is one."""
        if wrong.any():
            row, at = divmod(int(wrong.argmax()), len(columns))
            cell = self.cells(row)[columns[at]]
            raise self.error(row, f"{listing([cell])} {problem}", columns[at])

    def load(
        self, width: int, numeric: Sequence[int], text: Sequence[int] = (), *, signed: bool = False
    ) -> tuple[Floats, list[list[str]]]:
        """Return the `numeric` columns as one finite array, and the `text` columns as lists."""
        try:
            values, texts = self._load_plain(width, numeric, text)
        except ValueError:
            rows = [self._full_row(row, width) for row in range(len(self))]
            values = self._numbers([row[at] for row in rows for at in numeric], numeric)
            texts = [[row[at] for row in rows] for at in text]
        self.refuse(np.isnan(values), numeric, _NAN)
        self.refuse(np.isinf(values), numeric, "is infinite")
        if not signed:
            self.refuse(values < 0, numeric, "is negative")
        return values, [list(map(unescape, t)) if "'" in "".join(t) else t for t in texts]

    def _load_plain(
        self, width: int, numeric: Sequence[int], text: Sequence[int]
    ) -> tuple[Floats, list[list[str]]]:
        """Parse in compiled code, or raise ValueError."""
        if isinstance(self.records, np.ndarray):
            texts = [list(map(str, self.records[:, at].tolist())) for at in text]
            return np.ascontiguousarray(self.records[:, numeric], dtype=np.float64), texts
        mark = self._evident_mark(numeric)
        if mark is None or self.empty_columns:
            raise ValueError
        records = self.records if mark == "." else _swap_marks(self.records)
        kinds = dict.fromkeys(numeric, "f8") | dict.fromkeys(text, "O")
        parsed = np.loadtxt(
            records,
            dtype=[(str(at), kinds.get(at, "U1")) for at in range(width)],
            delimiter=None if self.delimiter == " " else self.delimiter,
            comments=None,
            quotechar='"',
            ndmin=1,
        )
        texts = [list(map(str.strip, parsed[str(at)].tolist())) for at in text]
        if len(parsed) != len(self) or any('"' in "".join(cells) for cells in texts):
            raise ValueError  # NumPy knows fewer ways to quote than `split`
        values = np.array([parsed[str(at)] for at in numeric]).T.reshape(len(self), len(numeric))
        return np.ascontiguousarray(values), texts if mark == "." else list(map(_swap_marks, texts))

    def _evident_mark(self, numeric: Sequence[int]) -> str | None:
        """Return the decimal mark, unless it takes every cell to settle it."""
        if self.delimiter == ",":
            return None if self.decimal == "," else "."
        if self.decimal:
            return self.decimal
        for cell in (row[at] for row in self.sample for at in numeric[:20] if at < len(row)):
            marks = [mark for mark in ".," if SPELLING[mark].fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
        return None if re.search(r"\.\d{3}", "\n".join(self.records)) else "."

    def _full_row(self, row: int, width: int) -> list[str]:
        cells = self.cells(row)
        if len(cells) < width or any(cells[width:]):
            hint = "; pass --header for labels, or --skip for a title" if row == 0 else ""
            raise self.error(row, f"ragged row: expected {width} cells, found {len(cells)}{hint}")
        return cells

    def _numbers(self, cells: list[str], columns: Sequence[int]) -> Floats:
        """Convert cells, given row by row, under the one decimal mark that suits them all."""

        def error(cell: str, problem: str) -> InputError:
            row, at = divmod(cells.index(cell), len(columns))
            shown = listing([cell]) if cell else "the cell"
            return self.error(row, f"{shown} {problem}", columns[at])

        if not columns:
            return np.empty((len(self), 0))
        # Digits other than 0 play the same part, so a million cells have only a few shapes.
        joined = "\0".join(cells)
        shapes = joined.translate(str.maketrans("23456789", "1" * 8)).split("\0")
        examples = list(dict(zip(shapes[::-1], cells[::-1], strict=True)).values())
        marks = [self.decimal] if self.decimal else [".", ","]
        misfits = {m: [cell for cell in examples if not SPELLING[m].fullmatch(cell)] for m in marks}
        mark = min(marks, key=lambda mark: len(misfits[mark]))
        if misfits[mark]:
            wrong = set(misfits[mark])
            cell = next(cell for cell in cells if cell in wrong)
            raise error(cell, _why_not_a_number(cell, mark))
        if misfits == {".": [], ",": []}:
            # Between commas or spaces, or where every cell has one, a point is a decimal point.
            doubtful = self.delimiter == ";" or (
                self.delimiter == "\t" and joined.count(".") < len(cells)
            )
            if "," in joined or ("." in joined and doubtful):
                cell = next(cell for cell in cells if "," in cell or "." in cell)
                raise error(cell, _thousands_or_decimals(cell))
        plain = joined.translate(TO_PLAIN[mark]).split("\0")
        return np.array(plain, dtype=np.float64).reshape(len(self), len(columns))


def _swap_marks(texts: list[str]) -> list[str]:
    return "\0".join(texts).translate(str.maketrans(".,", ",.")).split("\0")


def _why_not_a_number(cell: str, mark: str) -> str:
    if not cell:
        return "is blank"
    if is_number(cell):
        return f"does not have the decimal mark {mark!r} of the other numbers; see --decimal"
    with suppress(ValueError):
        if not np.isfinite(value := float(cell)):
            return _NAN if np.isnan(value) else "is infinite"
    return "is missing, not a number" if is_missing(cell) else "is text, not a number"


def _thousands_or_decimals(cell: str) -> str:
    point, comma = (float(cell.translate(TO_PLAIN[mark])) for mark in ".,")
    return f"is ambiguous: pass --decimal . to read {point:g}, or --decimal , to read {comma:g}"

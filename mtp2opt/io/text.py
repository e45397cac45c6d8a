"""A sheet of text. NumPy's `loadtxt` is the only tokeniser, for one line or a million."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.io.sheet import Sheet
from mtp2opt.labelled.cells import SPELLING, is_number, unescape


@dataclass(frozen=True)
class TextSheet(Sheet):
    """Lines of text, split into cells only on demand. The delimiter " " is any white space."""

    quote: str | None = '"'
    seen: dict[Any, Any] = field(default_factory=dict)  # shared with the sheets cut from this

    def line(self, row: int) -> str:
        """Return one row as it was typed."""
        return str(self.records[row])

    def is_quoted(self, row: int, end: int) -> bool:
        """Tell whether the first (0) or last (-1) cell of a row is quoted to mark it as text."""
        if self.line(row).strip(self.delimiter + " ")[end:][:1] != self.quote:
            return False
        # Between commas, a number with a comma of its own needs the quotes anyway.
        cell = self.cells(row)[end]
        has_points = any("." in self.records[at] for at in self.sampled)
        needs_quotes = self.delimiter == "," and "," in cell and is_number(cell)
        return not needs_quotes or (has_points and not SPELLING["."].fullmatch(cell))

    def as_labels(self, cells: list[str]) -> list[str]:
        """Remove the apostrophes that keep labels from being formulas."""
        return list(map(unescape, cells)) if "'" in "".join(cells) else cells

    def with_delimiter(self) -> Self:
        """Choose the delimiter that sets numbers apart, the rarer in ordinary text the better."""
        starts = [self.records[row].strip(" ")[:200] for row in self.sampled]
        rows: dict[str, list[list[str]]] = {mark: [] for mark in "\t;|, "}
        votes = dict.fromkeys(rows, 0)
        for mark in filter("".join(starts).__contains__, rows):
            split = replace(self, delimiter=mark)._split(starts)
            rows[mark] = [cells for row in split if len(cells := list(filter(None, row))) > 1]
            votes[mark] = sum(any(map(is_number, row)) for row in rows[mark])
            if mark != "," and 2 * votes[mark] > len(starts):
                break
        if not any(votes.values()):
            votes = {mark: len(found) for mark, found in rows.items() if mark != " "}
        best = next((mark for mark in votes if 2 * votes[mark] > max(votes.values())), ",")

        def tally(mark: str) -> tuple[int, int]:
            numeric = [is_number(cell) for row in rows[mark] for cell in row]
            return sum(numeric), -numeric.count(False)

        has_decimal_commas = best == "," and tally(" ")[0] and tally(" ") > tally(",")
        return replace(self, delimiter=" " if has_decimal_commas else best)

    def as_records(self) -> Self:
        """Join the lines of a quoted cell, unless quotes are plain characters in this file."""
        if '"' not in (text := "\n".join(self.records)):
            return self
        sheet = self
        if self.delimiter == " " and text[0] == '"':  # as R writes a quote inside a label
            sheet = replace(self, records=text.replace('\\"', '""').split("\n"))
        elif self.delimiter != " " and ' "' in text:  # NumPy sees only a quote that starts a cell
            padding = re.compile(rf'(^|{re.escape(self.delimiter)}) +(?="[^"])', re.MULTILINE)
            sheet = replace(self, records=padding.sub(r"\1", text).split("\n"))
        odd = [row for row, record in enumerate(sheet.records) if record.count('"') % 2]
        if not (opens := [row for row in odd if sheet._is_open(sheet.records[row])]):
            return sheet
        # A line that is a whole row, like the next, does not start a cell that spans both.
        plain = replace(sheet, quote=None)
        others = sheet.only(sorted(set(sheet.sampled) - set(odd)) or sheet.sampled)
        pair = plain[opens[0] : opens[0] + 2].sample
        if all(len(row) == others.width > 1 and any(map(is_number, row)) for row in pair):
            return plain
        records, ends, end = list(sheet.records), iter(odd), -1
        for start in (row for row in opens if row > end):
            while sheet._is_open(records[start]):
                if (end := next((row for row in ends if row > start), -1)) < 0:
                    raise sheet.error(start, "a quotation mark is not closed")
                joined = "\n".join(sheet.records[start : end + 1])
                records[start : end + 1] = [joined] + [""] * (end - start)
        return replace(sheet, records=records).only([k for k, line in enumerate(records) if line])

    def _is_open(self, record: str) -> bool:
        return str(self._split([f"{record}{self.delimiter}end"])[0][-1]) != "end"

    def _tokenise(self, records: Sequence[str], kind: Any, ndmin: Any) -> Any:
        delimiter = None if self.delimiter == " " else self.delimiter
        found = np.loadtxt(
            records, kind, comments=None, delimiter=delimiter, quotechar=self.quote, ndmin=ndmin
        )
        if len(found) != len(records):
            raise ValueError("a quotation mark joins two rows")
        return found

    def _split(self, records: Sequence[str]) -> list[Sequence[Any]]:
        """Split rows into trimmed cells. NumPy wants rows of one length, so others go in parts."""
        try:
            return [
                list(map(str.strip, row)) for row in self._tokenise(records, object, 2).tolist()
            ]
        except ValueError:
            if (half := len(records) // 2) == 0:
                return [[records[0]]]
            return self._split(records[:half]) + self._split(records[half:])

    def spelled(self, rows: Sequence[int]) -> list[list[str]]:
        """Return the cells of some rows. The layout asks for the same few again and again."""
        known = self.seen.setdefault((self.delimiter, self.quote, self.empty_columns), {})
        if new := [row for row in rows if self.records[row] not in known]:
            part = self if len(new) == len(self) else self.only(new)
            known.update(zip(part.records, part.rows(), strict=True))
        return [known[self.records[row]] for row in rows]

    def _all_rows(self) -> list[Sequence[Any]]:
        return self._split(self.records)

    def _load(
        self, width: int, numeric: Sequence[int], text: Sequence[int]
    ) -> tuple[Floats, list[list[str]]]:
        """Let NumPy convert plain numbers too. Only other spellings go cell by cell."""
        if mark := self._evident_mark(numeric):
            wanted = dict.fromkeys(numeric, "f8") | dict.fromkeys(text, "O")
            kinds = [wanted.get(at, "U1") for at in range(width)]
            for at in sorted(self.empty_columns):
                kinds.insert(at, "U1")
            runs = [(kind, len(list(run))) for kind, run in groupby(kinds)]
            fields = [(str(at), kind, (size,)) for at, (kind, size) in enumerate(runs)]
            respell = list if mark == "." else _swap_marks
            with suppress(ValueError):
                found = self._tokenise(respell(self.records), fields, 1)
                blocks = [found[name] for name, kind, _ in fields if kind == "f8"]
                values = np.hstack(blocks) if blocks else np.empty((len(self), 0))
                cells = [c for name, kind, _ in fields if kind == "O" for c in found[name].T]
                column = dict(zip(sorted(text), cells, strict=True))
                return values, [respell(list(map(str.strip, column[at].tolist()))) for at in text]
        return super()._load(width, numeric, text)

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


def _swap_marks(texts: list[str]) -> list[str]:
    return "\0".join(texts).translate(str.maketrans(".,", ",.")).split("\0")

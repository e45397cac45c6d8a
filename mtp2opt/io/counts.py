"""Read counts of symbols, given as such or as raw observations."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.errors import InputError
from mtp2opt.io.layout import Column, data_block, find_column, has_marked_header, named_columns
from mtp2opt.io.sheet import Sheet
from mtp2opt.io.source import Format, Source, open_sheet
from mtp2opt.labelled.cells import (
    COUNT_NAME,
    either,
    is_number,
    is_text,
    is_total,
    listing,
    unescape,
)
from mtp2opt.labelled.forms import is_serial
from mtp2opt.labelled.tally import encode

_CODE = re.compile(r'"|0\d|-')  # how a number starts that cannot be a count
_SYMBOL_NAME = re.compile(
    r"(symbol|(sur)?name|word|token|label|value|observation)s?|category", re.I
)


@dataclass(frozen=True, eq=False)
class Counts:
    """Distinct `symbols` in order of appearance, their whole `counts`, and what was read."""

    symbols: list[str]
    counts: Floats
    description: str

    def __repr__(self) -> str:
        return self.description


def read_counts(
    source: Source,
    *,
    raw: bool | None = None,
    symbol: Column = None,
    count: Column = None,
    header: bool | None = None,
    totals: bool | None = None,
    **file_format: Unpack[Format],
) -> Counts:
    r"""Read ``symbol,count`` lines, or observations one to a line. Symbols always stay text.

    An option left at None is settled from the file, or else an `InputError` asks for it.

    Parameters
    ----------
    source
        A text, .xlsx or .npy file, or "-" for standard input.
    raw
        True if each line is one observation. False if it has a count; the counts of a repeated
        symbol are then added up.
    symbol, count
        The columns to use, by name or by position counting from 1.
    header
        Whether the first row holds names.
    totals
        Whether a last row with a label like "Total" is a total, to be left out.
    **file_format
        `delimiter`, `decimal` ("." or ","), `skip` (lines), `sheet` and `encoding`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "names.txt")
    ...     _ = path.write_text("NULL\n007\nNULL\n")
    ...     found = read_counts(path)
    >>> found.symbols, found.counts.tolist()
    (['NULL', '007'], [2.0, 1.0])
    """
    if raw and count is not None:
        raise InputError("raw observations have no column of counts: drop --raw or --count")
    sheet = open_sheet(source, **file_format)
    by_line = symbol is None and count is None
    if by_line and sheet.delimiter and _is_one_column(sheet, raw):
        sheet = _below_comments(sheet)
        symbols, counts, notes = _read_lines(sheet, sheet.records, _symbol, raw, header)
    elif (sheet := data_block(sheet)).width == 1 and by_line:
        symbols, counts, notes = _read_lines(sheet, sheet.load(1, [], [0])[1][0], str, raw, header)
    else:
        symbols, counts, notes = _read_fields(sheet, raw, symbol, count, header, totals)
    size = f"{sheet.name}: {len(symbols):,} symbols, {counts.sum():,.0f} observations"
    return Counts(symbols, counts, "; ".join([size, *notes]))


def _is_one_column(sheet: Sheet, raw: bool | None) -> bool:
    """Tell whether a line is one cell, whatever commas or spaces it holds."""
    rows = [row for row in sheet.sample if any(row)]
    if sheet.delimiter == " ":
        numbered = [row for row in rows if len(row) > 1 and any(map(is_number, row))]
        is_table = raw is False or (not raw and 2 * len(numbered) >= len(rows))
        return not (is_table or has_marked_header(sheet))
    if raw and not has_marked_header(sheet) and not any(row[-1] == "" for row in rows):
        return True
    mostly_whole = 2 * sum(len(row) > 1 for row in rows) < len(rows)
    return sheet.width == 1 if raw is False else mostly_whole


def _below_comments(sheet: Sheet) -> Sheet:
    start = next((k for k, line in enumerate(sheet.records) if not line.startswith("# ")), 0)
    return sheet[start:].noting(f"{start} comment line(s) skipped") if start else sheet


def _read_lines(
    sheet: Sheet,
    lines: list[str],
    spell: Callable[[str], str],
    raw: bool | None,
    header: bool | None,
) -> tuple[list[str], Floats, list[str]]:
    tally, first = Counter(lines), spell(lines[0])
    numeric = all(is_number(cell) for cell in map(spell, tally) if cell != first)
    is_lone = tally[lines[0]] == 1 < len(lines)
    if header is None and first == "0" and (is_lone or raw is False):  # as pandas heads a Series
        raise _heading_or_data(sheet, [first])
    if header is None:
        header = is_lone and (is_text(first) if numeric else _is_heading(sheet, first, tally))
    body = sheet[int(header) :]
    if raw is None and numeric and (header or is_number(first)):
        if header and COUNT_NAME.fullmatch(first):
            raw = False
        elif not _SYMBOL_NAME.fullmatch(first) and not any(map(_CODE.match, tally)):
            raise _numbers_of_unknown_kind(sheet)
    if raw is False:
        return _read_bare_counts(body)
    tally[lines[0]] -= header
    if not tally[lines[0]]:
        del tally[lines[0]]
    symbols, counts = list(map(spell, tally)), np.fromiter(tally.values(), np.float64)
    if symbols != list(tally):
        symbols, counts = _add_up(symbols, counts)
    if "" in symbols:
        raise sheet.error(list(map(spell, lines)).index(""), "the symbol is blank (see --skip)")
    start = f"below the header {listing([first])}" if header else f"from {listing([first])} on"
    return symbols, counts, [f"one observation a line, {start}", *body.notes]


def _is_heading(sheet: Sheet, first: str, tally: Counter[str]) -> bool:
    """Ask about a first word that never recurs, if it may be a heading."""
    gaps = np.flatnonzero(np.diff(sheet.lines[:20]) > 1)
    if len(gaps) == 1 and gaps[0] < 3 and " " in first:
        skip = sheet.lines[gaps[0] + 1] - 1
        problem = f"may be a title or data: pass --skip {skip} or --no-header"
        raise sheet.error(0, f"{listing([first])} {problem}")
    # An observation is one of a kind about as often as the others are.
    lone = list(tally.values()).count(1)
    stands_out = len(sheet) > 5 and (lone == 1 or 50 * lone < len(sheet))
    if stands_out or _SYMBOL_NAME.fullmatch(first) or (first == "x" and sheet.is_quoted(0, 0)):
        raise _heading_or_data(sheet, [first])
    return False


def _heading_or_data(sheet: Sheet, cells: list[str]) -> InputError:
    return sheet.error(0, f"{listing(cells)} may be a heading or data: {either('header')}")


def _numbers_of_unknown_kind(sheet: Sheet) -> InputError:
    return InputError(
        f"{sheet.name} is one column of numbers: pass --raw if each is an observation, "
        "or --counts if each is the count of a symbol (in Python, raw=True or False)"
    )


def _read_bare_counts(body: Sheet) -> tuple[list[str], Floats, list[str]]:
    counts = _whole(body, body.load(1, [0])[0], 0)
    return [str(k + 1) for k in range(len(body))], counts, ["symbols numbered from 1", *body.notes]


def _symbol(line: str) -> str:
    line = line.strip()
    is_quoted = len(line) > 1 and line[0] == line[-1] == '"'
    return unescape(line[1:-1].replace('""', '"').strip()) if is_quoted else line


def _read_fields(
    sheet: Sheet,
    raw: bool | None,
    symbol: Column,
    count: Column,
    header: bool | None,
    totals: bool | None,
) -> tuple[list[str], Floats, list[str]]:
    first = sheet.sample[0]
    if header is None:
        header = has_marked_header(sheet) or (is_text(first[-1]) and not any(map(is_number, first)))
        if not header and _SYMBOL_NAME.fullmatch(first[0]):  # as in "name,2020"
            raise _heading_or_data(sheet, first)
    names, body = named_columns(sheet, header)
    symbol_at, count_at = _choose(body, names, raw, symbol, count)
    values, (symbols,) = body.load(len(names), [] if count_at is None else [count_at], [symbol_at])
    if "" in symbols:
        raise body.error(symbols.index(""), "the symbol is blank", symbol_at)
    if count_at is None:
        notes = [f"one observation a line, in {names[symbol_at]!r}", *body.notes]
        return *_add_up(symbols, np.ones(len(body))), notes

    counts, notes = _whole(body, values, count_at), list(body.notes)
    total_at = None if totals is False else _find_total(body, symbols, counts, bool(totals))
    if total_at is not None:
        notes.append(f"row {symbols.pop(total_at)!r} left out")
        counts = np.delete(counts, total_at)
    if repeats := len(symbols) - len(set(symbols)):
        if raw is None and count is None:
            row = int(np.argmax(encode(symbols)[1] != np.arange(len(symbols))))
            problem = "is repeated: pass --counts to add up its counts, or --raw to count lines"
            raise body.error(row + (total_at == 0), f"{listing([symbols[row]])} {problem}")
        symbols, counts = _add_up(symbols, counts)
        notes.append(f"{repeats} repeated symbol(s) added up")
    return symbols, counts, [f"counts in {names[count_at]!r}", *notes]


def _find_total(body: Sheet, symbols: list[str], counts: Floats, forced: bool) -> int | None:
    """Find a total in the last or first row. "total" and "all" are also ordinary words."""
    for row, others in ((-1, counts[:-1]), (0, counts[1:])):
        if is_total(symbols[row]) and len(others):
            if forced or (len(others) > 1 and counts[row] == others.sum()):
                return row
            if row == -1 and counts[row] > others.max():
                problem = f"may be a total or a symbol: {either('totals')}"
                raise body.error(row, f"{symbols[row]!r} {problem}")
    return None


def _choose(
    body: Sheet, names: list[str], raw: bool | None, symbol: Column, count: Column
) -> tuple[int, int | None]:
    """Return the column of symbols, and that of counts unless the file is raw."""
    symbol_at, count_at = (c if c is None else find_column(body, names, c) for c in (symbol, count))
    spare = [at for at in range(len(names)) if at not in (symbol_at, count_at)]
    numeric = [at for at in spare if 2 * sum(map(is_number, body.peek(at))) >= len(body.sample)]
    if count_at is None and not raw:
        counted = [at for at in spare if COUNT_NAME.fullmatch(names[at])]
        count_at = counted[0] if len(counted) == 1 else None

    # pandas and R write row numbers in a first column with no name.
    if spare[:1] == [0] and not names[0] and len(names) > 2:
        spare.remove(0)
    elif (
        spare == [0, 1]
        and not names[0]
        and count_at is None
        and raw is not False
        and (raw or is_serial(body.peek(0)))
    ):
        if raw is None and 1 in numeric and not any(map(_CODE.match, body.peek(1))):
            raise _numbers_of_unknown_kind(body)
        return 1, None

    numeric = [at for at in numeric if at in spare]
    if count_at is None and not raw and (numeric or symbol_at is None or raw is False):
        # Of two numbers the count comes last, except in the padded lines of uniq -c.
        may_be_first = len(numeric) > 1 and body.delimiter == " " and body.records[0][0] == " "
        if may_be_first or not numeric or len(spare) != 1 + (symbol_at is None):
            raise InputError(
                f"{body.name}: cannot tell the counts among {listing(names)}; pass --count, "
                "or --raw if each line is one observation"
            )
        count_at = numeric[-1]
    if symbol_at is None:
        spare = [at for at in spare if at != count_at]
        spare = [at for at in spare if _SYMBOL_NAME.fullmatch(names[at])] or spare
        if len(spare) != 1:
            raise InputError(
                f"{body.name}: cannot tell the symbols among {listing(names)}; pass --symbol"
            )
        symbol_at = spare[0]
    if symbol_at == count_at:
        raise InputError("--symbol and --count name the same column")
    return symbol_at, count_at


def _whole(body: Sheet, values: Floats, column: int) -> Floats:
    body.refuse(values != np.floor(values), [column], "is not a whole count")
    return values[:, 0]


def _add_up(symbols: list[str], counts: Floats) -> tuple[list[str], Floats]:
    names, codes = encode(symbols)
    return names, np.bincount(codes, counts).astype(np.float64, copy=False)

"""Read counts of symbols, given as such or as raw observations."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.errors import InputError
from mtp2opt.io.cells import COUNT_NAME, is_number, is_text, is_total, listing
from mtp2opt.io.layout import data_block, find_column, has_marked_header, is_serial, take_header
from mtp2opt.io.long import encode
from mtp2opt.io.sheet import Sheet, split
from mtp2opt.io.source import Format, Source, open_sheet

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
    symbol: str | int | None = None,
    count: str | int | None = None,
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
    if symbol is None and count is None and _is_one_column(sheet, raw):
        symbols, counts, notes = _read_lines(sheet, raw, header)
    else:
        symbols, counts, notes = _read_fields(data_block(sheet), raw, symbol, count, header, totals)
    size = f"{sheet.name}: {len(symbols):,} symbols, {counts.sum():,.0f} observations"
    return Counts(symbols, counts, "; ".join([size, *notes]))


def _is_one_column(sheet: Sheet, raw: bool | None) -> bool:
    """Tell whether a line is one cell, whatever commas or spaces it holds."""
    if sheet.width == 1 and not (raw is False and len(sheet.sample[0]) > 1):
        return True
    if has_marked_header(sheet) and sheet.delimiter != " ":
        return False
    if raw is not None:
        return raw
    rows = sheet.sample
    return sheet.delimiter == " " and 2 * sum(any(map(is_number, r)) for r in rows) <= len(rows)


def _read_lines(
    sheet: Sheet, raw: bool | None, header: bool | None
) -> tuple[list[str], Floats, list[str]]:
    is_array = isinstance(sheet.records, np.ndarray)
    if is_array and sheet.width > 1:
        raise InputError(f"{sheet.name} has {sheet.width} columns; choose one with --symbol")
    lines = list(map(str, sheet.records[:, 0].tolist())) if is_array else sheet.records
    first, *rest = [_symbol(lines[row]) for row in sheet.sampled]
    tally = Counter(lines)
    numeric = all(is_number(cell) for cell in map(_symbol, tally) if cell != first)
    if header is None:
        named = _SYMBOL_NAME.fullmatch(first) or lines[0] == '"x"' or COUNT_NAME.fullmatch(first)
        header = bool(rest) and is_text(first) and tally[lines[0]] == 1 and numeric
        if named and not header and tally[lines[0]] == 1:
            raise sheet.error(0, f"{first!r} may be a name or data: pass --header or --no-header")
    body = sheet[1:] if header else sheet
    cells = rest if header else [first, *rest]
    if raw is None and header and COUNT_NAME.fullmatch(first):
        raw = False
    if raw is None and numeric and all(map(is_number, cells)):
        named_symbols = header and _SYMBOL_NAME.fullmatch(first)
        if not named_symbols and not any(re.match(r"0\d|-", cell) for cell in cells):
            raise InputError(
                f"{sheet.name} is one column of numbers: pass --raw if each is an observation, "
                "or --counts if each is the count of a symbol"
            )
    if raw is False:
        counts = _whole(body, body.load(1, [0])[0], 0)
        return (
            [str(k + 1) for k in range(len(body))],
            counts,
            ["symbols numbered from 1", *body.notes],
        )
    if header:
        tally -= Counter(lines[:1])
    symbols, counts = _add_up(list(map(_symbol, tally)), np.fromiter(tally.values(), np.float64))
    start = (
        f"header {listing([first])}" if header else f"no header, the first being {listing([first])}"
    )
    return symbols, counts, ["one observation a line", start, *body.notes]


def _symbol(line: str) -> str:
    line = line.strip()
    return split(line, "\0")[0] if len(line) > 1 and line[0] == line[-1] == '"' else line


def _read_fields(
    sheet: Sheet,
    raw: bool | None,
    symbol: str | int | None,
    count: str | int | None,
    header: bool | None,
    totals: bool | None,
) -> tuple[list[str], Floats, list[str]]:
    first = sheet.sample[0]
    if header is None:
        header = has_marked_header(sheet) or (is_text(first[-1]) and not any(map(is_number, first)))
    names, body = (
        take_header(sheet) if header else ([f"column {k + 1}" for k in range(sheet.width)], sheet)
    )
    symbol_at, count_at = _choose(body, names, raw, symbol, count)
    values, (symbols,) = body.load(len(names), [] if count_at is None else [count_at], [symbol_at])
    if "" in symbols:
        raise body.error(symbols.index(""), "the symbol is blank", symbol_at)
    if count_at is None:
        notes = [f"one observation a line, in {names[symbol_at]!r}", *body.notes]
        return *_add_up(symbols, np.ones(len(body))), notes

    counts, notes = _whole(body, values, count_at), list(body.notes)
    # "total" and "all" are also ordinary words, but a total is no smaller than any count.
    if (
        totals is not False
        and len(body) > 1
        and is_total(symbols[-1])
        and counts.argmax() == len(body) - 1
    ):
        if not totals and counts[-1] != counts[:-1].sum():
            problem = "is not the sum of the others: pass --totals to leave it out, or --no-totals"
            raise body.error(-1, f"{symbols[-1]!r} {problem}")
        notes.append(f"row {symbols.pop()!r} left out")
        counts = counts[:-1]
    if repeats := len(symbols) - len(set(symbols)):
        if raw is None and count is None:
            seen: dict[str, int] = {}
            row = next(row for row, name in enumerate(symbols) if seen.setdefault(name, row) != row)
            problem = "is repeated: pass --counts to add up its counts, or --raw to count lines"
            raise body.error(row, f"{listing([symbols[row]])} {problem}")
        symbols, counts = _add_up(symbols, counts)
        notes.append(f"{repeats} repeated symbol(s) added up")
    return symbols, counts, [f"counts in {names[count_at]!r}", *notes]


def _choose(
    body: Sheet,
    names: list[str],
    raw: bool | None,
    symbol: str | int | None,
    count: str | int | None,
) -> tuple[int, int | None]:
    """Return the column of symbols, and that of counts unless the file is raw."""
    symbol_at, count_at = (
        None if c is None else find_column(body, names, c) for c in (symbol, count)
    )
    spare = [at for at in range(len(names)) if at not in (symbol_at, count_at)]
    counted = [at for at in spare if COUNT_NAME.fullmatch(names[at])]
    if (
        spare[:1] == [0]
        and not names[0]
        and (len(names) > 2 or (is_serial(body.peek(0)) and not counted and raw is not False))
    ):
        spare.pop(0)  # the row numbers of pandas or R
        if len(names) == 2 and raw is None and symbol is None and count is None:
            if all(map(is_number, body.peek(1))):
                raise InputError(
                    f"{body.name} is one numbered column of numbers: pass --raw or --counts"
                )
            raw = True
    if count_at is None and not raw:
        numeric = [at for at in spare if 2 * sum(map(is_number, body.peek(at))) >= len(body.sample)]
        if len(counted) == 1:
            count_at = counted[0]
        elif numeric and len(spare) == 1 + (symbol_at is None):
            count_at = numeric[-1]
        elif symbol_at is None or raw is False or numeric:
            raise InputError(
                f"{body.name}: cannot tell the counts among {listing(names)}; pass --count, "
                "or --raw if each line is one observation"
            )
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

"""What the text of one cell is: a number, a missing value, a label or a total; and messages."""

import re
from collections.abc import Sequence
from itertools import filterfalse

_SPACING = " \u00a0\u202f\u2009'’"
_STARTS = "0123456789-+−.,"
_EXPONENT = r"(?:[eE][-+]?\d+)?"


def _spelling(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACING}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)"
    return re.compile(rf"[-+−]?{digits}{_EXPONENT}", re.ASCII)


# By decimal mark: how a number is spelled, and how to turn that into Python's spelling.
SPELLING = {".": _spelling(".", ","), ",": _spelling(",", ".")}
TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACING),
    ",": str.maketrans("−,", "-.", "." + _SPACING),
}

_MISSING = re.compile(r"|na|n/a|<na>|null|[-+]?(nan|inf|infinity)|#[a-z/0]+[!?]|#n/a|[-–.?]", re.I)
_RANGE = re.compile(r"[<>≤≥]=? ?-?\d.*|\d+ ?(\+|or \w+|and \w+)|[\d.]+ ?(-|–|to) ?[\d.]+")
_TOTAL = re.compile(
    r"((grand|row|column|col|sub)[ _.-]?)?(totals?|sums?)( ?\(.*\))?:?|all|overall|gesamt|summe",
    re.I,
)
# Names that only counts have, and with them those that a measurement may have too.
TALLY_NAME = re.compile(r"(.*[ _.])?(counts?|freq(uency)?)(\(.*\))?|_?n|len|tally", re.I)
COUNT_NAME = re.compile(rf"{TALLY_NAME.pattern}|weights?|size|pmf|prob(ability)?", re.I)
_FORMULA = re.compile(r"'*\s*[-=+@]|'*[\t\r]")


def is_number(cell: str) -> bool:
    """Tell whether a cell is a finite number under either decimal mark."""
    if cell.isdecimal():
        return cell.isascii()
    return cell[:1] in _STARTS and bool(
        SPELLING["."].fullmatch(cell) or SPELLING[","].fullmatch(cell)
    )


def is_missing(cell: str) -> bool:
    """Tell whether a cell is blank, or stands where a number could not be given."""
    return bool(_MISSING.fullmatch(cell))


def is_text(cell: str) -> bool:
    """Tell whether a cell is neither a number nor a stand-in for one."""
    return not is_number(cell) and not is_missing(cell)


def is_total(cell: str) -> bool:
    """Tell whether a label is one that programs and people give to a total."""
    return bool(_TOTAL.fullmatch(cell))


def are_labels(cells: Sequence[str]) -> bool:
    """Tell labels (mostly text, or with a class like "3+") from numbers with a slip in them."""
    others = list(filterfalse(is_number, cells))
    texts = list(filterfalse(is_missing, others))
    return len(texts) > len(cells) - len(others) or any(map(_RANGE.fullmatch, texts))


def value_of(cell: str, decimal: str | None = None) -> float:
    """Return the value of a cell that `is_number`, preferring the given decimal mark."""
    if cell.isdecimal():
        return float(cell)
    mark = next(mark for mark in (decimal or ".", ",", ".") if SPELLING[mark].fullmatch(cell))
    return float(cell.translate(TO_PLAIN[mark]))


def escape(label: str) -> str:
    """Put an apostrophe before a label that a spreadsheet would run as a formula."""
    return f"'{label}" if _FORMULA.match(label) and not is_number(label) else label


def unescape(label: str) -> str:
    """Undo `escape`."""
    return label[1:] if label[:1] == "'" and _FORMULA.match(label) else label


def listing(labels: Sequence[str], limit: int = 6) -> str:
    """Show some labels on one short line."""
    shown = [repr(label if len(label) <= 40 else label[:39] + "…") for label in labels[:limit]]
    return ", ".join(shown + ["…"] * (len(labels) > limit))


def either(option: str) -> str:
    """Name both settings of a switch, for the shell and for Python."""
    return f"pass --{option} or --no-{option} (in Python, {option}=True or False)"

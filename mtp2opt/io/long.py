"""Recognise the long form of a table, one (row, column, count) to a line, and make its grid."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.errors import InputError
from mtp2opt.io.cells import (
    COUNT_NAME,
    are_labels,
    is_missing,
    is_number,
    is_text,
    is_total,
    listing,
    value_of,
)
from mtp2opt.io.layout import has_marked_header, take_header
from mtp2opt.io.sheet import Sheet

MAX_CELLS = 100_000_000
Order = Sequence[object] | None


def is_long(sheet: Sheet, *, wide_hinted: bool) -> bool:
    """Tell whether a table is in long form, or ask if it may be."""
    if len(sheet) < 3 or not 3 <= sheet.width <= 4:
        return False
    first, body = sheet.sample[0], sheet[1:]
    has_row_names = len(first) < sheet.width or (not first[0] and bool(first[1]))
    if sheet.width - has_row_names != 3:
        return False
    rows, columns = body.peek(sheet.width - 3), body.peek(sheet.width - 2)
    if are_labels(columns) and len(set(columns)) > 1:
        return True
    numbers = [value_of(cell) for row in body.sample for cell in row[-3:] if is_number(cell)]
    if not are_labels(rows) and sum(map(abs, numbers)) < 1 + 1e-6:  # probabilities, all three
        return False
    if wide_hinted or (has_row_names and are_labels(body.peek(0))):
        return False
    repeats = [len(set(cells)) < len(cells) for cells in (rows, columns)]
    if (any(repeats) and COUNT_NAME.fullmatch(first[-1])) or (all(repeats) and are_labels(rows)):
        return True
    # A file of nothing but possible counts is a wide table.
    counts = all(is_number(cell) and value_of(cell) >= 0 for row in sheet.sample for cell in row)
    bare = counts and not has_marked_header(sheet)
    if any(repeats) and not bare and lists_a_grid(sheet):
        raise InputError(
            f"{sheet.name} may be a table in long form (row, column, count): pass --long or --wide"
        )
    return False


def read_long(
    sheet: Sheet, header: bool | None, orders: tuple[Order, Order]
) -> tuple[Floats, list[list[str]], list[str]]:
    """Return the grid, the labels of its two axes, and remarks on how they were ordered."""
    if header is None:
        header = _has_header(sheet)
    names, body = take_header(sheet, trusted=True) if header else (["?"] * sheet.width, sheet)
    if len(names) != 3 + (not names[0] and len(names) == 4):
        raise InputError(
            f"{sheet.name} has {len(names)} columns, but the long form has 3: row, column, count"
        )
    columns = list(range(len(names)))[-3:]
    counted = [at for at in columns if COUNT_NAME.fullmatch(names[at])]
    if len(counted) == 1:
        columns.sort(key=lambda at: at in counted)
    columns.sort(key=lambda at: names[at].lower() != "row")
    return _pivot(body, columns, orders)


def _has_header(sheet: Sheet) -> bool:
    *names, last = sheet.sample[0]
    below = {cell for row in sheet.sample[1:] for cell in row[:-1]}
    # pandas calls a column without a name 0.
    unnamed = last == "0" and not any(is_number(name) or name in below for name in names)
    return unnamed or is_text(last) or has_marked_header(sheet)


def lists_a_grid(sheet: Sheet) -> bool:
    """Tell whether the two columns before the last list distinct pairs, as counts rarely would."""
    body = sheet[int(_has_header(sheet)) :]
    rows, columns = body.load(body.width, [], [body.width - 3, body.width - 2])[1]
    pairs = list(zip(rows, columns, strict=True))
    size, height, width = len(pairs), len(set(rows)), len(set(columns))
    if size < 4 or min(height, width) < 2 or len(set(pairs)) < size:
        return False
    # Pairs drawn at random would repeat about size² / (2 height width) times.
    if height * width <= max(size, size**2 / 16):
        return True
    if height * width > 1.5 * size:
        return False
    if body is not sheet or not all(map(is_number, rows + columns)):
        return True
    # A few bare counts often differ by chance, but are seldom sorted as well.
    keys = [(value_of(row), value_of(column)) for row, column in pairs]
    return keys in (sorted(keys), sorted(keys, key=lambda key: key[::-1]))


def _pivot(
    body: Sheet, columns: Sequence[int], orders: tuple[Order, Order]
) -> tuple[Floats, list[list[str]], list[str]]:
    counts, texts = body.load(max(columns) + 1, columns[2:], columns[:2])
    found = [encode(cells) for cells in texts]
    labels, places, notes = [], [], []
    for axis, noun in enumerate(("row", "column")):
        (names, codes), order = found[axis], orders[axis]
        option = f"--{noun}-order"
        categories = [name for name in names if not is_total(name)]
        unplaced, problem = _unplaced(categories, order, option)
        body.refuse(np.isin(names, unplaced)[codes], [columns[axis]], problem)

        keys: Sequence[str | float] = names
        if order is not None:
            ordered = list(dict.fromkeys([*map(str, order), *names]))
        elif all(map(is_number, categories)):
            keys = [np.inf if is_total(name) else value_of(name, body.decimal) for name in names]
            ordered = [name for _, name in sorted(dict(zip(keys, names, strict=True)).items())]
            notes.append(f"{noun}s sorted by value")
        else:
            ordered = _order_of_appearance(names, codes, found[1 - axis][1])
            if not ordered or _is_merely_alphabetical([n for n in ordered if not is_total(n)]):
                why = "come in alphabetical order" if ordered else "come in no single order"
                raise InputError(
                    f"{body.name}: the {noun} categories {listing(names)} {why}; "
                    f"list them from lowest to highest with {option}"
                )
            notes.append(f"{noun}s in order of appearance")
        key_of = dict(zip(names, keys, strict=True))  # so that "1" and "1.0" share a place
        place = {key_of.get(name, name): at for at, name in enumerate(ordered)}
        places.append(np.array([place[key] for key in keys])[codes])
        labels.append(ordered)

    height, width = map(len, labels)
    if height * width > MAX_CELLS:
        raise InputError(f"{body.name} makes a {height}×{width} table, over {MAX_CELLS:,} cells")
    cells = places[0] * width + places[1]
    if repeats := len(cells) - np.count_nonzero(np.bincount(cells)):
        notes.append(f"{repeats} repeated cell(s) added up")
    grid = np.bincount(cells, counts[:, 0], height * width).reshape(height, width)
    return grid.astype(np.float64, copy=False), labels, notes


def encode(cells: list[str]) -> tuple[list[str], Ints]:
    """Return the distinct cells in order of appearance, and the index of each cell among them."""
    code = {name: at for at, name in enumerate(dict.fromkeys(cells))}
    return list(code), np.fromiter(map(code.__getitem__, cells), np.int64, len(cells))


def _unplaced(categories: list[str], order: Order, option: str) -> tuple[list[str], str]:
    """Return the categories that have no place on an axis, and the reason."""
    if order is not None:
        known = set(map(str, order))
        if len(known) < len(order):
            raise InputError(f"{option} names a category twice")
        return [name for name in categories if name not in known], f"is not in {option}"
    if missing := list(filter(is_missing, categories)):
        return missing, f"is a missing category; to keep it, place it with {option}"
    stray = [] if are_labels(categories) else [name for name in categories if not is_number(name)]
    return stray, f"is text among numeric categories; to keep it, place it with {option}"


def _order_of_appearance(names: list[str], codes: Ints, groups: Ints) -> list[str]:
    """Return the one order that the lines of every group follow, or [] if there is none."""
    if (np.diff(codes) >= 0).all():
        return names
    by_group = np.argsort(groups, kind="stable")
    codes, groups = codes[by_group], groups[by_group]
    steps = (np.diff(groups) == 0) & (np.diff(codes) != 0)
    edges = set(zip(codes[:-1][steps].tolist(), codes[1:][steps].tolist(), strict=True))
    sorter = TopologicalSorter[int]({code: [] for code in range(len(names))})
    for before, after in edges:
        sorter.add(after, before)
    try:
        order = list(sorter.static_order())
    except CycleError:
        return []
    return [names[code] for code in order] if edges.issuperset(pairwise(order)) else []


def _is_merely_alphabetical(names: list[str]) -> bool:
    """Spot the order that sorting leaves, unless it is a natural one like A, B, C or Q1, Q2, Q3."""
    if len(names) < 3 or max(map(len, names)) == 1:
        return False
    numbers = [[int(digits) for digits in re.findall(r"\d{1,18}", name)] for name in names]
    if all(numbers) and numbers == sorted(numbers):
        return False
    return names in (sorted(names), sorted(names, key=str.casefold))

"""Turn the long form of a table, one (row, column, count) to a line, into a grid."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.errors import InputError
from mtp2opt.io.cells import are_labels, is_missing, is_number, is_total, listing, value_of
from mtp2opt.io.sheet import Sheet

MAX_CELLS = 100_000_000
Order = Sequence[object] | None


def pivot(
    body: Sheet, columns: Sequence[int], orders: tuple[Order, Order]
) -> tuple[Floats, list[list[str]], list[str]]:
    """Return the grid, the labels of its two axes, and remarks on how they were ordered."""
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

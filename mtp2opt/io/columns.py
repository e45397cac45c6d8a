"""Read chosen columns of a file of samples."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from mtp2opt.errors import InputError
from mtp2opt.io.layout import Column, data_block, find_column, named_columns, without_total
from mtp2opt.io.sheet import Sheet
from mtp2opt.io.source import Format, Source, open_sheet
from mtp2opt.labelled.cells import are_labels, is_missing, listing


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns from a file: float or string `arrays`, their `names`, and what was read."""

    arrays: tuple[NDArray[Any], ...]
    names: tuple[str, ...]
    description: str

    def __repr__(self) -> str:
        return self.description


def read_columns(
    source: Source,
    *columns: Column,
    text: Collection[int] = (),
    header: bool | None = None,
    totals: bool | None = None,
    **file_format: Unpack[Format],
) -> Columns:
    r"""Read columns of observations. A missing value is an error, so no row is lost.

    Parameters
    ----------
    source
        A text, .xlsx or .npy file, or "-" for standard input.
    *columns
        Names, or positions counting from 1. Each None takes the next column not otherwise
        asked for, provided that this leaves none over. By default, every column.
    text
        Indices into `columns` of those to keep as text even where they look like numbers.
    header
        Whether the first row holds names; by default settled from the file.
    totals
        False keeps a last row labelled "Total", which is otherwise left out.
    **file_format
        `delimiter`, `decimal` ("." or ","), `skip` (lines), `sheet` and `encoding`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "trial.csv")
    ...     _ = path.write_text("id,dose,pain\n1,0.5,mild\n2,2,severe\n")
    ...     dose, pain = read_columns(path, "dose", 3).arrays
    >>> dose.tolist(), pain.tolist()
    ([0.5, 2.0], ['mild', 'severe'])
    """
    sheet = data_block(open_sheet(source, **file_format))
    names, body = named_columns(sheet, header, columns)
    body = body if totals is False else without_total(body)

    chosen = _choose(sheet, names, columns)
    worded = sorted({at for k, at in enumerate(chosen) if k in text or are_labels(body.peek(at))})
    numeric = sorted(set(chosen) - set(worded))
    values, texts = body.load(len(names), numeric, worded, signed=True)
    arrays: dict[int, NDArray[Any]] = dict(zip(numeric, values.T.copy(), strict=True))
    for at, cells in zip(worded, texts, strict=True):
        arrays[at] = np.array(cells)
        if missing := list(filter(is_missing, set(cells))):
            body.refuse(np.isin(arrays[at], missing), [at], "is a missing value")

    shown = ", ".join(repr(names[at]) + " (text)" * (at in worded) for at in chosen)
    description = "; ".join([f"{sheet.name}: {len(body):,} rows of {shown}", *body.notes])
    return Columns(
        tuple(arrays[at] for at in chosen), tuple(names[at] for at in chosen), description
    )


def _choose(sheet: Sheet, names: list[str], columns: tuple[Column, ...]) -> list[int]:
    given = [None if name is None else find_column(sheet, names, name) for name in columns]
    spare = [at for at, name in enumerate(names) if at not in given and (name or at)]
    if not columns:
        return spare
    if None in given and given.count(None) != len(spare):
        advice = (
            "name those to use" if len(spare) > given.count(None) else f"{len(given)} are needed"
        )
        raise InputError(f"{sheet.name} has the column(s) {listing(names, 12)}; {advice}")
    return [spare.pop(0) if at is None else at for at in given]

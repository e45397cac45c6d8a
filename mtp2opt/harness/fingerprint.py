"""A digest of a study's settings that is the same in every process, functions included.

A pickle will not do: it depends on file names, object identities and the order of sets.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_SCALARS = type(None), bool, int, float, complex, str, range, type(...)


def fingerprint(value: object) -> str:
    """Digest data by content, a user's code by what it does and reads, and a library's by name."""
    return _digest(value, {})[:16]


def _digest(value: object, seen: dict[int, tuple[object, str]]) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _SCALARS):
        value = repr(value).encode()
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if id(value) not in seen:
        seen[id(value)] = value, "cycle"  # holding the value keeps its id from being reused
        parts = [_digest(part, seen) for part in _parts(value)]
        if isinstance(value, set | frozenset):
            parts.sort()
        seen[id(value)] = value, _digest(" ".join(parts).encode(), seen)
    return seen[id(value)][1]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        content = value.tolist() if value.dtype.hasobject else value.tobytes()
        return [value.dtype.str, value.shape, content]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType | type):
        return [value.__qualname__, *([] if _is_library(value.__module__) else _definition(value))]
    if hasattr(type(value), "fingerprint_parts"):
        return list(value.fingerprint_parts())
    if "__wrapped__" in getattr(value, "__dict__", ()):  # compiled or cached
        return [value.__wrapped__]
    if isinstance(value, np.random.RandomState):  # SciPy's distributions hold the global one
        return [type(value)]
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # a file, a lock or the like, which is no setting
        return [type(value)]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _definition(value: FunctionType | type) -> list[Any]:
    if isinstance(value, type):
        hidden = "_abc_impl", "__module__", "__firstlineno__", "__slotnames__"
        return [value.__bases__, *(item for item in vars(value).items() if item[0] not in hidden)]
    names = sorted(set(_names(value.__code__)) & value.__globals__.keys())
    cells = [_contents(cell) for cell in value.__closure__ or ()]
    defaults = value.__defaults__, value.__kwdefaults__
    return [value.__code__, defaults, cells, [value.__globals__[name] for name in names]]


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable is not assigned yet
        return None


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    folders = Path(getattr(sys.modules.get(module or ""), "__file__", None) or "").parts
    installed = package != "__main__" and {"site-packages", "dist-packages"} & set(folders)
    return bool(installed) or package == "mtp2opt" or package in sys.stdlib_module_names

"""Names of the solvers and bounds that users pass."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from mtp2opt.errors import InputError


def named(noun: str, given: Any) -> dict[str, Any]:
    """Name one item, a list or a dictionary of them. Functions that share a name are numbered."""
    if isinstance(given, Mapping):
        pairs = [(str(name), item) for name, item in given.items()]
    else:
        items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        pairs, seen = [], Counter[str]()
        for item in items:
            seen[name := _name(item)] += 1
            repeated = seen[name] > 1 and not isinstance(item, str)
            pairs.append((f"{name} {seen[name]}" if repeated else name, item))
    return by_name(noun, pairs)


def by_name(noun: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dictionary, but refuse an empty one, or a name that would hide another."""
    if not pairs:
        raise InputError(f"give at least one {noun}")
    name, times = Counter(name for name, _ in pairs).most_common(1)[0]
    if times > 1:
        raise InputError(f"the {noun} {name!r} is listed twice")
    return dict(pairs)


def _name(item: Any) -> str:
    if isinstance(item, str):
        return item
    item = getattr(item, "func", item)
    return str(getattr(item, "__name__", getattr(item, "name", type(item).__name__))).strip("<>")

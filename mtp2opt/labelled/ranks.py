"""The order that labels show by themselves: numbers, classes, series and common scales."""

import re
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_lowercase, digits
from typing import Any

from mtp2opt.labelled.cells import is_number, value_of

# Each scale runs from low to high, with "|" between synonyms.
_SCALES = [
    {word: rank for rank, step in enumerate(scale.split()) for word in step.split("|")}
    for scale in (
        "none very_low|lowest|bottom low|lo|lower mid|middle|medium|med|moderate|normal"
        " high|hi|upper very_high|highest|top",
        "none|no mild|slight|minor|light moderate|medium severe|major|heavy",
        "xs small|s|short medium|m large|l|big|tall|long xl xxl",
        "child young|younger middle|middle_aged|adult old|older|elderly|senior",
        "never rarely|seldom sometimes|occasionally often|frequently usually always",
        "very_bad|very_poor bad|poor fair|average|middle good|rich very_good excellent",
        "strongly_disagree disagree neutral agree strongly_agree",
        "no|false|absent|negative yes|true|present|positive",
        "before|pre|worse same|unchanged after|post|better",
        "none few some many most all",
        "first second third fourth fifth",
        "i ii iii iv v vi vii viii ix x",
        "mon tue wed thu fri sat sun",
        "jan feb mar apr may jun jul aug sep oct nov dec",
    )
]
_NUMBER = re.compile(r"(?:(?<![\w%])(?<!\d )-)?(?:\d*\.?\d+(?:e[-+]\d+)?|\binf\b)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_BELOW = re.compile(r"[<≤]|\b(?:under|below|less|fewer|up to)\b")
_ABOVE = re.compile(r"[>≥+]|\b(?:over|above|more|plus)\b")
_JOINT = re.compile(r"[-–]|\b(?:to|or|and|than)\b")
_WORD = re.compile(r"[^\W_]+")


def numeric_ranks(labels: Sequence[str], decimal: str | None = None) -> list[Any] | None:
    """Return keys that sort numbers, ISO dates, classes like "<5" or "6-10", or q1, q2, q10."""
    if all(map(is_number, labels)):
        return [value_of(label, decimal) for label in labels]
    if all(re.match(r"\d{4}-\d\d-\d\d", label) for label in labels):
        return list(labels)
    stems = {label.rstrip(digits) for label in labels}
    if len(stems) == 1 and (stem := stems.pop()).isalpha() and stem not in labels:
        return [float(label[len(stem) :]) for label in labels]
    keys, units = [], set()
    for label in labels:
        text = label.casefold().replace("−", "-")
        is_interval = text.startswith(("(", "["))
        text = text.replace(",", " to ") if is_interval else _THOUSANDS.sub("", text)
        numbers, rest = _NUMBER.findall(text), _NUMBER.sub(" ", text)
        if not 1 <= len(numbers) <= 1 + bool(_JOINT.search(rest)):
            return None
        side = 0 if numbers[1:] else bool(_ABOVE.search(rest)) - bool(_BELOW.search(rest))
        keys.append((float(numbers[0]), side, float(numbers[-1])))
        unit = _JOINT.sub(" ", _ABOVE.sub(" ", _BELOW.sub(" ", rest)))
        units.add(frozenset(word.removesuffix("s") for word in _WORD.findall(unit)))
    is_numbered = sorted(key[0] for key in keys) == list(range(1, len(keys) + 1))  # "1 low"
    return keys if (len(units) == 1 or is_numbered) and len(set(keys)) == len(keys) else None


def word_ranks(labels: Sequence[str]) -> list[int] | None:
    """Return the places of words on a common scale, or of consecutive letters."""
    words = [_WORD.findall(label.casefold()) for label in labels]
    shared = set(words[0]).intersection(*words)  # as in "stage I", "stage II"
    for ignored in (set(), shared):
        names = ["_".join(word for word in label if word not in ignored) for label in words]
        scale = next((scale for scale in _SCALES if scale.keys() >= set(names)), None)
        if scale and len({scale[name] for name in names}) == len(names):
            return [scale[name] for name in names]
        codes = [ord(name) for name in names if len(name) == 1]
        if len(codes) == len(names) and all(b == a + 1 for a, b in pairwise(sorted(codes))):
            return codes
    firsts = [label[0] if label else "" for label in words]  # as in "A (high)", "B", "c. low"
    is_lettered = sorted(firsts) == list(ascii_lowercase[: len(firsts)])
    return list(map(ord, firsts)) if is_lettered else None


def is_series(labels: Sequence[str]) -> bool:
    """Tell whether two or more labels belong to one scale."""
    return len(labels) > 1 and bool(numeric_ranks(labels) or word_ranks(labels))


def rises(keys: Sequence[Any]) -> bool:
    """Tell whether each key is above the one before."""
    return all(a < b for a, b in pairwise(keys))


def is_alphabetical(labels: Sequence[str]) -> bool:
    """Tell whether labels come as sorting them as text would leave them."""
    return rises(labels) or rises([label.casefold() for label in labels])

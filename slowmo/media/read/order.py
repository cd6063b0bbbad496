"""Putting files in the order of the numbers in their names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from slowmo.errors import SlowmoError

# A dash right after a digit is never a sign: 2024-01-05.
_NUMBER = re.compile(
    r"((?<!\d)[-+])?((?<![a-z\d])\d(?:\.\d+)?e[-+]\d\d(?!\d)|\d+(?:\.\d+)*)", re.ASCII
)
_Value = tuple[Decimal, ...]


class _Number(NamedTuple):
    before: str
    """The name up to it. Numbers that share this decide the order between them."""
    lead: str
    """The text since the last number."""
    sign: str
    digits: str


def _numbers(stem: str) -> Iterator[_Number]:
    parts = _NUMBER.split(stem)
    for n in range(1, len(parts), 3):
        yield _Number("".join(filter(None, parts[:n])), parts[n - 1], parts[n] or "", parts[n + 1])


def _decimal(digits: str) -> _Value:
    return (Decimal(digits),)


def _version(digits: str) -> _Value:
    return tuple(map(Decimal, digits.split(".")))


def _evenly_spaced(values: Sequence[Decimal]) -> bool:
    return len(values) > 2 and len({b - a for a, b in pairwise(sorted(values))}) == 1


def _are_decimals(spellings: set[str]) -> bool | None:
    """Whether 1.10 is a decimal and not a version. None if it matters and nothing tells."""
    if any(digits.count(".") > 1 for digits in spellings):
        return False
    if any("e" in digits for digits in spellings):
        return True
    ordered = sorted(spellings, key=_version)
    if all(Decimal(a) < Decimal(b) for a, b in pairwise(ordered)):
        return True
    fractions = [digits.partition(".")[2] for digits in spellings if "." in digits]
    narrowest = min(map(len, fractions), default=0)
    longer = [fraction for fraction in fractions if len(fraction) > narrowest]
    # Where widths vary, a counter has no extra zero in front, and a decimal none behind.
    if not longer or any(fraction.startswith("0") for fraction in longer):
        return True
    if any(fraction.endswith("0") for fraction in longer):
        return False
    if _evenly_spaced([*map(Decimal, spellings)]):
        return True
    if _evenly_spaced([*map(Decimal, fractions)]):
        return False
    return True if int(ordered[0].partition(".")[0]) == 0 else None


def _have_signs(column: set[_Number]) -> bool | None:
    """Whether a dash is a minus sign. None if it may as well be a separator."""
    if any(number.digits.count(".") > 1 for number in column):
        return False
    if any(number.sign != "-" for number in column):
        return True
    lead = next(iter(column)).lead
    from_zero = any(not Decimal(number.digits) for number in column)
    return None if len(column) > 1 and lead[-1:] in ("", *"_=- ") and not from_zero else False


def _values(column: set[_Number], folder: Path) -> Iterator[tuple[_Number, _Value]]:
    decimals, signs = _are_decimals({number.digits for number in column}), _have_signs(column)
    if decimals is None or signs is None:
        first, *_, last = sorted(number.sign + number.digits for number in column)
        doubt = "negative or follow a dash" if decimals is not None else "decimals or versions"
        raise SlowmoError(
            f"The order of the images in {folder} is ambiguous, as {first} and {last} may be "
            f"{doubt}: number them 1, 2, 3 and so on."
        )
    for number in column:
        value = (_decimal if decimals else _version)(number.digits)
        negative = signs and number.sign == "-"
        yield number, tuple(part.copy_negate() for part in value) if negative else value


def _parsed(files: Sequence[Path]) -> tuple[dict[Path, list[_Number]], dict[_Number, _Value]]:
    numbers = {path: list(_numbers(path.stem.casefold())) for path in files}
    columns = defaultdict(set)
    for found in numbers.values():
        for number in found:
            columns[number.before].add(number)
    values = {n: v for column in columns.values() for n, v in _values(column, files[0].parent)}
    return numbers, values


def numbers_in_names(files: Sequence[Path]) -> list[Fraction] | None:
    """Each name's number, if there is just one that differs among them."""
    numbers, values = _parsed(files)
    if len({len(found) for found in numbers.values()}) > 1:
        return None
    columns = zip(*([values[number] for number in numbers[path]] for path in files), strict=True)
    varying = [column for column in columns if len(set(column)) > 1]
    if len(varying) != 1 or any(len(value) > 1 for value in varying[0]):
        return None
    return [Fraction(value[0]) for value in varying[0]]


def in_natural_order(files: Sequence[Path]) -> list[Path]:
    """Files of one folder, with 2 before 10, -1 before 0, 0.25 before 0.5, 1.9 before 1.10."""
    numbers, values = _parsed(files)

    def key(path: Path) -> tuple[list[tuple[str, _Value]], str]:
        ending = _NUMBER.split(path.stem.casefold())[-1]
        return [*((n.lead, values[n]) for n in numbers[path]), (ending, ())], path.name

    return sorted(files, key=key)

"""Reading a list of times as people and spreadsheets write it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

from slowmo.errors import UsageError
from slowmo.render.values import parse_time

_VALUE = re.compile(r"(?<!\w)\d|^#|^-?(nan|n/?a|inf(inity)?|null|none)$", re.IGNORECASE)
"""A number that stands alone, unlike that in the header Column1, or the mark of a missing one."""
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_DECIMAL_COMMA = re.compile(r"-?[\d:]+,\d+([eE][-+]?\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNITS = {
    "ms|msec|milliseconds?": Fraction(1, 1000),
    "min|minutes?": Fraction(60),
    "h|hours?": Fraction(3600),
}


def _entries(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that says something, with its number."""
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"{path} can't be read ({error.strerror}): check the path.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text: save it as that, with a time on each line.")
    for number, line in enumerate(text.splitlines(), 1):
        if entry := re.sub(r"#+(\s.*)?$", "", line).strip().strip("\"'`,;[] \t"):
            yield number, entry


def _unit(path: Path, header: str) -> Fraction:
    """In seconds."""
    words = re.findall(r"[a-z]+", header.lower())
    if re.search(r"[,;\t]", header):
        raise UsageError(f"{path} has several columns ({header}): keep only the times.")
    if not {"s", "sec", "seconds"}.isdisjoint(words) or ":" in header:
        return Fraction(1)
    if not {"frame", "frames"}.isdisjoint(words) and not {"time", "times"} & {*words}:
        raise UsageError(f"{path} seems to list frames ({header}): give times in seconds.")
    named = (unit for name, unit in _UNITS.items() if any(re.fullmatch(name, w) for w in words))
    return next(named, Fraction(1))


def _seconds(entry: str, unit: Fraction) -> Fraction:
    if _DATE.match(entry):
        moment = datetime.fromisoformat(entry)
        return Fraction(repr(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))
    entry, has_unit = re.subn(r"\s*s\.?$", "", entry)
    if _DECIMAL_COMMA.fullmatch(entry):
        entry = entry.replace(",", ".")
    if re.search(r"[/_]", entry):  # Python would read these as a ratio and as one number.
        raise ValueError
    seconds = parse_time(entry.removeprefix("-"), "") * (1 if has_unit or ":" in entry else unit)
    return -seconds if entry.startswith("-") else seconds


def read_times(path: Path, rising: bool) -> tuple[Fraction, ...]:
    """Seconds, from a time on each line. `rising` refuses one that isn't after the one before."""
    entries, header = list(_entries(path)), ""
    while entries and not _VALUE.search(entries[0][1]):
        header = entries.pop(0)[1]
    unit = _unit(path, header)
    if len(entries) == 1:  # As a report prints them.
        entries = [(entries[0][0], entry) for entry in re.split(r"[,;] +", entries[0][1])]
    commas = [(line, entry) for line, entry in entries if _DECIMAL_COMMA.fullmatch(entry)]
    if commas and all(_THOUSANDS.fullmatch(entry) for _, entry in commas):
        line, entry = commas[0]
        raise UsageError(
            f"'{entry}' on line {line} of {path} is ambiguous: "
            f"write {entry.replace(',', '.')} or {entry.replace(',', '')}."
        )
    times: list[Fraction] = []
    for line, entry in entries:
        time = None
        with suppress(ValueError):
            time = _seconds(entry, unit)
        if time is None:
            raise UsageError(
                f"'{entry[:40]}' on line {line} of {path} is not a time: "
                "give one on each line, such as 2.5 or 1:30."
            )
        if rising and times and time <= times[-1]:
            raise UsageError(
                f"'{entry}' on line {line} of {path} is not after the time before it: "
                "give the times in the images' order."
            )
        times.append(time)
    return tuple(times)

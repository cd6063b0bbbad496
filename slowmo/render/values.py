"""Numbers, rates and times as users type them."""

import math
import re
from fractions import Fraction
from itertools import pairwise
from numbers import Integral
from typing import Any

from slowmo.errors import UsageError
from slowmo.timeline import ZERO, RampPoint, broadcast_rate

Number = int | float | str | Fraction

MAX_FACTOR = 1024
_TIMECODE = re.compile(r"\d+[:;]\d+[:;]\d+[:;]\d+")
_FRAME_RANGE = re.compile(r"(\d{1,9})(?:\s*[-\u2013]\s*(\d{1,9}))?")


def parse_number(value: Number, option: str, example: str) -> Fraction:
    try:
        # Through float first, because Fraction("1e999999999") takes minutes.
        parts = [Fraction(repr(float(part))) for part in str(value).split("/", 1)]
        return (parts[0] / parts[1] if len(parts) == 2 else parts[0]).limit_denominator(10**9)
    except ValueError, ZeroDivisionError:
        raise UsageError(f"{option} must be a number such as {example}, not '{value}'.") from None


def parse_multiple(value: Number, option: str) -> Fraction:
    multiple = parse_number(value, option, "8 or 2.5").limit_denominator(10_000)
    if not 0 < multiple <= MAX_FACTOR:
        raise UsageError(f"{option} must be above 0 and at most {MAX_FACTOR}, not {value}.")
    return multiple


def parse_rate(value: Number, option: str) -> Fraction:
    """Frames a second. 23.976, 29.97, 59.94 and their like mean the exact broadcast rates."""
    rate = parse_number(value, option, "60, 59.94 or 60000/1001").limit_denominator(10_000)
    if not 0 < rate <= 100_000:
        raise UsageError(f"{option} must be above 0 and at most 100000, not {value}.")
    whole = math.ceil(rate)
    is_broadcast = whole % 6 == 0 and abs(rate - broadcast_rate(whole)) < Fraction(1, 200)
    return broadcast_rate(whole) if is_broadcast else rate


def parse_time(value: Number, option: str) -> Fraction:
    """Seconds, or [hours:]minutes:seconds."""
    seconds = ZERO
    for part in str(value).split(":", 2):
        if part.strip().startswith("-"):
            raise UsageError(f"{option} takes times from 0 up, not {value}.")
        seconds = seconds * 60 + parse_number(part, option, "2.5 or 1:30")
    return seconds


def parse_ramp(text: str) -> tuple[RampPoint, ...]:
    entries = [entry.split("=") for entry in re.split(r"[,;]", text) if entry.strip()]
    if not entries or any(len(entry) != 2 for entry in entries):
        raise UsageError(f"--ramp takes TIME=SLOWNESS pairs such as '0=1,1.5=8', not '{text}'.")
    ramp = tuple(
        RampPoint(parse_time(time, "--ramp"), parse_multiple(slowness, "A slowness in --ramp"))
        for time, slowness in entries
    )
    if any(there.source_time < here.source_time for here, there in pairwise(ramp)):
        raise UsageError(f"The times in --ramp must not go backwards, as they do in '{text}'.")
    return ramp


def is_timecode(value: object) -> bool:
    """Hours, minutes, seconds and frames, which become a time only once the clip is known."""
    return isinstance(value, str) and _TIMECODE.fullmatch(value) is not None


def parse_frame_ranges(value: Any, option: str) -> tuple[range, ...]:
    """From text such as 4,10-12, a number or several. In order, with neighbours joined."""
    entries = str(value).split(",") if isinstance(value, str | Integral | float) else value
    given = []
    for entry in map(str, entries):
        match = _FRAME_RANGE.fullmatch(entry.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UsageError(
                f"{option} takes frame numbers and rising ranges such as 4,10-12, not '{entry}'."
            )
        given.append((int(match[1]), int(match[2] or match[1]) + 1))
    ranges: list[range] = []
    for start, stop in sorted(given):
        if ranges and start <= ranges[-1].stop:
            start, stop = ranges[-1].start, max(stop, ranges.pop().stop)
        ranges.append(range(start, stop))
    return tuple(ranges)

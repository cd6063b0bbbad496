"""SMPTE timecodes, such as 01:00:00:00, or 01:00:00;00 with drop frame."""

import math
import re
from fractions import Fraction

from slowmo.timeline import broadcast_rate

_TIMECODE = re.compile(r"(\d{1,2})[:;](\d\d)[:;](\d\d)([:;.])(\d{1,4})", re.ASCII)


def _labels(rate: Fraction, drop_frame: bool) -> tuple[int, int]:
    """How many a second has, and how many are skipped in nine minutes out of ten."""
    whole = max(1, round(rate))
    drops = drop_frame and whole % 30 == 0 and rate == broadcast_rate(whole)
    return whole, whole // 15 * drops


def is_drop_frame(timecode: str) -> bool:
    return timecode.count(":") < 3


def frame_number(timecode: str, rate: Fraction, drop_frame: bool) -> int | None:
    """Frames since midnight, or None if no frame has this label."""
    if not (match := _TIMECODE.fullmatch(timecode)):
        return None
    hours, minutes, seconds, frames = map(int, match.group(1, 2, 3, 5))
    whole, skipped = _labels(rate, drop_frame)
    if max(minutes, seconds) > 59 or frames >= whole:
        return None
    if minutes % 10 and not seconds and frames < skipped:
        return None
    minutes += 60 * hours
    return (60 * minutes + seconds) * whole + frames - skipped * (minutes - minutes // 10)


def frames_in_a_day(rate: Fraction, drop_frame: bool) -> int:
    return frame_number("24:00:00:00", rate, drop_frame) or 0


def label(number: int, rate: Fraction, drop_frame: bool) -> str:
    """The inverse of `frame_number`."""
    whole, skipped = _labels(rate, drop_frame)
    number %= frames_in_a_day(rate, drop_frame)
    tens, rest = divmod(number, 600 * whole - 9 * skipped)
    number += skipped * (9 * tens + max(0, rest - skipped) // (60 * whole - skipped))
    minutes, seconds = divmod(number // whole, 60)
    separator = ";" if skipped else ":"
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{separator}{number % whole:02}"


def converted(timecode: str, rate: Fraction, later: Fraction, new_rate: Fraction) -> str | None:
    """The timecode `later` seconds on, with the same hours, minutes and seconds at a new rate."""
    drop_frame = is_drop_frame(timecode)
    first = frame_number(timecode, rate, drop_frame)
    if first is None:
        return None
    whole, new_whole = _labels(rate, drop_frame)[0], _labels(new_rate, drop_frame)[0]
    frames, part = divmod(first + later * rate, 1)
    old = label(frames, rate, drop_frame)
    frame = math.floor((int(old[9:]) + part) * new_whole / whole)
    # Drop frame may skip that label, and then the next one stands for it.
    while (number := frame_number(f"{old[:9]}{frame}", new_rate, drop_frame)) is None:
        frame += 1
    return label(number, new_rate, drop_frame)

"""What the user asked for, checked before any work starts."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

from slowmo.errors import UsageError
from slowmo.paths import Location, user_path
from slowmo.timeline import ONE, ZERO, RampPoint, Schedule, TimeMap, broadcast_rate

Number = int | float | str | Fraction

MAX_FACTOR = 1024
DEFAULT_FACTOR = Fraction(2)
FEWEST_SEGMENT_FRAMES = 8
"""An encoder gives a stream of very few frames other timestamps, and it would not join."""
_SHUTTER_SAMPLES_PER_SOURCE_FRAME = 32
_MAX_SHUTTER_SAMPLES = 129
_TIMING_OPTIONS = ("factor", "fps", "slow", "ramp", "start", "end", "shutter")


def _fraction(value: Number, option: str, example: str) -> Fraction:
    try:
        # Through float first, because Fraction("1e999999999") takes minutes.
        parts = [Fraction(repr(float(part))) for part in str(value).split("/", 1)]
        return (parts[0] / parts[1] if len(parts) == 2 else parts[0]).limit_denominator(10**9)
    except (ValueError, ZeroDivisionError):
        raise UsageError(f"{option} must be a number such as {example}, not '{value}'.") from None


def _multiple(value: Number, option: str) -> Fraction:
    multiple = _fraction(value, option, "8 or 2.5").limit_denominator(10_000)
    if not 0 < multiple <= MAX_FACTOR:
        raise UsageError(f"{option} must be above 0 and at most {MAX_FACTOR}, not {value}.")
    return multiple


def parse_rate(value: Number, option: str) -> Fraction:
    """Frames a second. 23.976, 29.97, 59.94 and their like mean the exact broadcast rates."""
    rate = _fraction(value, option, "60, 59.94 or 60000/1001").limit_denominator(10_000)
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
        seconds = seconds * 60 + _fraction(part, option, "2.5 or 1:30")
    return seconds


def parse_ramp(text: str) -> tuple[RampPoint, ...]:
    entries = [entry.split("=") for entry in re.split(r"[,;]", text) if entry.strip()]
    if not entries or any(len(entry) != 2 for entry in entries):
        raise UsageError(f"--ramp takes TIME=SLOWNESS pairs such as '0=1,1.5=8', not '{text}'.")
    ramp = tuple(
        RampPoint(parse_time(time, "--ramp"), _multiple(slowness, "A slowness in --ramp"))
        for time, slowness in entries
    )
    if any(there.source_time < here.source_time for here, there in pairwise(ramp)):
        raise UsageError(f"The times in --ramp must not go backwards, as they do in '{text}'.")
    return ramp


def _choice(value: str, option: str, *others: str) -> str:
    if value not in ("auto", *others):
        raise UsageError(f"{option} must be {' or '.join(['auto', *others])}, not '{value}'.")
    return value


@dataclass(frozen=True)
class Timing:
    """The timing options, which become a schedule once the source's rate is known."""

    factor: Fraction | None = None
    fps: Fraction | None = None
    slow: Fraction | None = None
    ramp: tuple[RampPoint, ...] = ()
    start: Fraction = ZERO
    end: Fraction | None = None
    shutter_degrees: Fraction = ZERO

    @classmethod
    def parse(
        cls,
        factor: Number | None = None,
        fps: Number | None = None,
        slow: Number | None = None,
        ramp: str | None = None,
        start: Number | None = None,
        end: Number | None = None,
        shutter: Number | None = None,
    ) -> "Timing":
        timing = cls(
            None if factor is None else _multiple(factor, "--factor"),
            None if fps is None else parse_rate(fps, "--fps"),
            None if slow is None else _multiple(slow, "--slow"),
            () if ramp is None else parse_ramp(ramp),
            parse_time(start or 0, "--start"),
            None if end is None else parse_time(end, "--end"),
            _fraction(shutter or 0, "--shutter", "180"),
        )
        if timing.ramp and (timing.slow or (timing.factor and timing.fps)):
            raise UsageError("--ramp sets the slowness, so give it with only --fps or --factor.")
        if timing.end is not None and timing.end <= timing.start:
            raise UsageError(f"--end must come after --start, and {end} does not.")
        if not 0 <= timing.shutter_degrees <= 360:
            raise UsageError(f"--shutter must be from 0 to 360 degrees, not {shutter}.")
        return timing

    def _rate_and_slowness(self, source_rate: Fraction) -> tuple[Fraction, Fraction]:
        factor, fps, slow = self.factor, self.fps, self.slow
        if factor and fps:
            implied = factor * source_rate / fps
            if slow and abs(slow / implied - 1) > Fraction(1, 500):
                raise UsageError(
                    f"That --factor and --fps make this input {float(implied):.4g} times as long, "
                    "which contradicts --slow: give only two of the three."
                )
            return fps, implied
        if fps:
            return fps, slow or ONE
        factor = factor or slow or (ONE if self.ramp else DEFAULT_FACTOR)
        # Containers store a rate as two 32-bit numbers.
        return (source_rate * factor / (slow or ONE)).limit_denominator(20_020), slow or ONE

    def schedule(self, source_rate: Fraction, duration: Fraction | None = None) -> Schedule:
        """`duration` is the source's, if that is known."""
        rate, slowness = self._rate_and_slowness(source_rate)
        time_map = TimeMap(self.ramp or [RampPoint(ZERO, slowness)], self.start)
        most_frames = rate * time_map.most_slowness / source_rate
        if not rate or most_frames > MAX_FACTOR:
            raise UsageError(
                f"These options make {float(most_frames):.4g} times the frames: "
                f"choose ones that make more than 0 and at most {MAX_FACTOR} times."
            )
        if duration is not None and self.start >= duration:
            raise UsageError(f"--start must be before the input ends, at {float(duration):.3f} s.")
        ends = [end for end in (self.end, duration) if end is not None]
        exposure = self.shutter_degrees / 360
        exposed_frames = exposure * source_rate / (rate * time_map.least_slowness)
        reach = math.ceil(exposed_frames * _SHUTTER_SAMPLES_PER_SOURCE_FRAME / 2)
        samples = min(2 * reach + 1, _MAX_SHUTTER_SAMPLES)
        return Schedule(time_map, rate, min(ends, default=None), exposure, samples)


@dataclass(frozen=True)
class Options:
    """Everything about an `interpolate` job but its input and output."""

    timing: Timing
    input_fps: Fraction | None
    find_cuts: bool
    duplicates: str
    audio: bool
    model: Path | None
    quality: str = "balanced"
    device: str = "auto"
    precision: str = "auto"
    codec: str | None = None
    crf: float | None = None
    lossless: bool = False
    loop: bool = False
    salvage: bool = False
    overwrite: bool = False
    segment: int | None = None

    def __post_init__(self) -> None:
        if self.segment is not None and self.segment < FEWEST_SEGMENT_FRAMES:
            raise UsageError(
                f"--segment must be at least {FEWEST_SEGMENT_FRAMES} frames, not {self.segment}."
            )
        if len({device.partition(":")[0] for device in self.devices}) > 1:
            raise UsageError(
                f"--device takes devices of one kind, such as cuda:0,cuda:1, not '{self.device}'."
            )

    @property
    def devices(self) -> list[str]:
        return [device.strip() for device in self.device.split(",")]

    @classmethod
    def parse(
        cls,
        *,
        input_fps: Number | None = None,
        cuts: str = "auto",
        duplicates: str = "auto",
        no_audio: bool = False,
        model: Location | None = None,
        quiet: bool = True,
        **others: Any,
    ) -> "Options":
        """From the command's options as keywords. `quiet` is moot: the library prints nothing."""
        timing = {name: others.pop(name) for name in _TIMING_OPTIONS if name in others}
        return cls(
            Timing.parse(**timing),
            None if input_fps is None else parse_rate(input_fps, "--input-fps"),
            _choice(cuts, "--cuts", "off") == "auto",
            _choice(duplicates, "--duplicates", "keep", "replace"),
            not no_audio,
            None if model is None else user_path(model),
            **others,
        )

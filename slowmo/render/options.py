"""What the user asked for, checked before any work starts."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slowmo.errors import UsageError
from slowmo.paths import Location, user_path
from slowmo.render.time_list import read_times
from slowmo.render.values import (
    MAX_FACTOR,
    Number,
    is_timecode,
    parse_frame_ranges,
    parse_multiple,
    parse_number,
    parse_ramp,
    parse_rate,
    parse_time,
)
from slowmo.timeline import ONE, ZERO, RampPoint, Schedule, TimeMap

if TYPE_CHECKING:
    from slowmo.render.shots import Analysis

DEFAULT_FACTOR = Fraction(2)
FEWEST_SEGMENT_FRAMES = 8
"""An encoder gives a stream of very few frames other timestamps, and it would not join."""
_SHUTTER_SAMPLES_PER_SOURCE_FRAME = 32
_MAX_SHUTTER_SAMPLES = 129
_CHOICES = {
    "duplicates": ("auto", "keep", "replace"),
    "ends": ("auto", "hold", "trim"),
    "overlays": ("auto", "off"),
    "fields": ("auto", "progressive", "interlaced", "telecine"),
}
_PATH_OPTIONS = ("model", "mask", "frame_list")
_TIMING_OPTIONS = ("factor", "fps", "slow", "ramp", "start", "end", "shutter")


def _words_or_times(
    value: Location | Iterable[Number], option: str, words: tuple[str, str], rising: bool = False
) -> tuple[str | tuple[Fraction, ...], list[Path]]:
    """One of the `words`, or times given directly or in a file; and that file."""
    if not isinstance(value, str | os.PathLike):
        if not isinstance(value, Iterable):
            raise UsageError(f"{option} takes {', '.join(words)} or a list of times, not {value}.")
        return tuple(parse_number(time, f"A time in {option}", "2.5") for time in value), []
    if isinstance(value, str) and value in words:
        return value, []
    path = user_path(value)
    if not os.path.exists(path):
        raise UsageError(
            f"{option} takes {', '.join(words)} or a file of times, and there is no file '{value}'."
        )
    return read_times(path, rising), [path]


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

    def __post_init__(self) -> None:
        if self.end is not None and self.end <= self.start:
            raise UsageError(f"--end must come after --start, and {float(self.end):g} s does not.")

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
    ) -> Timing:
        timing = cls(
            None if factor is None else parse_multiple(factor, "--factor"),
            None if fps is None else parse_rate(fps, "--fps"),
            None if slow is None else parse_multiple(slow, "--slow"),
            () if ramp is None else parse_ramp(ramp),
            parse_time(start or 0, "--start"),
            None if end is None else parse_time(end, "--end"),
            parse_number(shutter or 0, "--shutter", "180"),
        )
        if timing.ramp and (timing.slow or (timing.factor and timing.fps)):
            raise UsageError("--ramp sets the slowness, so give it with only --fps or --factor.")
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
    audio: bool
    timecodes: dict[str, str] = field(default_factory=dict)
    """`start` and `end`, where they were given as timecodes. `timing` then lacks them."""
    cuts: str | tuple[Fraction, ...] = "auto"
    times: str | tuple[Fraction, ...] | None = None
    list_files: tuple[Path, ...] = ()
    """Those that `cuts` and `times` were read from."""
    repair: tuple[range, ...] = ()
    duplicates: str = "auto"
    ends: str = "auto"
    overlays: str = "auto"
    mask: Path | None = None
    fields: str = "auto"
    model: Path | None = None
    quality: str = "balanced"
    device: str = "auto"
    precision: str = "auto"
    codec: str | None = None
    profile: str | None = None
    crf: float | None = None
    lossless: bool = False
    loop: bool = False
    salvage: bool = False
    overwrite: bool = False
    segment: int | None = None
    keep_metadata: bool = False
    format: str | None = None
    frame_list: Path | None = None
    skip_existing: bool = False
    dry_run: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"--{name} must be {' or '.join(choices)}, not '{value}'.")
        if self.loop and self.ends == "trim":
            raise UsageError("--loop needs the frames that --ends trim leaves out: give only one.")
        if self.skip_existing and self.overwrite:
            raise UsageError("--skip-existing keeps what --overwrite replaces: give only one.")
        if self.frame_list and self.frame_list.suffix.lower() != ".csv":
            raise UsageError(f"--frame-list takes a name ending in .csv, not '{self.frame_list}'.")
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

    @property
    def input_files(self) -> list[Path]:
        """The files that the options name and the job reads."""
        return [path for path in (self.model, self.mask, *self.list_files) if path]

    def analysis(self, rate: Fraction, measured: bool) -> Analysis:
        """What to look for in a source. `measured` is data whose repeats may be real."""
        from slowmo.render.shots import Analysis  # It loads torch.

        return Analysis(
            rate,
            cuts=self.cuts != "off",
            repeats=self.duplicates == "replace" or (self.duplicates == "auto" and not measured),
            overlays=self.overlays == "auto",
            hold_ends=self.ends != "auto",
            cut_times=None if isinstance(self.cuts, str) else self.cuts,
        )

    @classmethod
    def parse(
        cls,
        *,
        input_fps: Number | None = None,
        cuts: Location | Iterable[Number] = "auto",
        times: Location | Iterable[Number] | None = None,
        repair: str | int | Iterable[int] | None = None,
        no_audio: bool = False,
        quiet: bool = True,
        **others: Any,
    ) -> Options:
        """From the command's options as keywords. `quiet` is moot: the library prints nothing."""
        codes = {n: others.pop(n) for n in ("start", "end") if is_timecode(others.get(n))}
        timing = {name: others.pop(name) for name in _TIMING_OPTIONS if name in others}
        others |= {n: user_path(others[n]) for n in _PATH_OPTIONS if others.get(n) is not None}
        others["cuts"], files = _words_or_times(cuts, "--cuts", ("auto", "off"))
        if times is not None:
            others["times"], more = _words_or_times(times, "--times", ("numbers", "exif"), True)
            files += more
        return cls(
            Timing.parse(**timing),
            None if input_fps is None else parse_rate(input_fps, "--input-fps"),
            not no_audio,
            codes,
            list_files=tuple(files),
            repair=() if repair is None else parse_frame_ranges(repair, "--repair"),
            **others,
        )

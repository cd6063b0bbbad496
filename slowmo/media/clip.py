"""What every kind of input offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from slowmo.errors import SlowmoError, UsageError
from slowmo.frame import Frame, PixelFormat
from slowmo.media.stack import Stack
from slowmo.media.timecode import frame_number, frames_in_a_day, is_drop_frame
from slowmo.timeline import ONE, ZERO

MAX_SIDE = 16384
ENDS_EARLY = "ends early, as a file does whose copying or recording was cut short"
DAMAGED = "is damaged partway through"


@dataclass(frozen=True)
class StreamInfo:
    """The frames' size and pixel format, and how a player should show them."""

    width: int
    height: int
    form: PixelFormat
    pixel_aspect: Fraction = ONE
    display_matrix: tuple[int, ...] | None = None
    """Rotation and mirroring, as the nine numbers that MP4 stores."""
    mastering_display: tuple[Fraction, ...] | None = None
    """HDR10: x and y of red, green, blue and white, then least and most luminance."""
    content_light: tuple[int, int] | None = None
    """HDR10: MaxCLL and MaxFALL."""
    extras: tuple[str, ...] = ()
    """Names of what else the frames carry, which most outputs lose."""
    plays: int = 0
    """How often an animation plays; 0 is for ever."""
    icc_profile: bytes | None = field(default=None, repr=False)
    exif: bytes | None = field(default=None, repr=False)
    """The first image's, without its orientation."""
    stack: Stack | None = None
    stereo_mode: str | None = None
    """How two eyes' views share a frame, in Matroska's words, such as `left_right`."""

    @property
    def plane_count(self) -> int:
        images = self.stack.images if self.stack else 1
        return self.form.colours * (1 + images * (images > 1)) + self.form.alpha

    @property
    def swaps_sides(self) -> bool:
        """Whether it is shown turned by a quarter."""
        matrix = self.display_matrix
        return matrix is not None and abs(matrix[1]) > abs(matrix[0])

    def autorotated(self) -> StreamInfo:
        """Once the display matrix has been applied to the pixels."""
        info = replace(self, display_matrix=None)
        if not self.swaps_sides:
            return info
        form = replace(self.form, subsampling=self.form.subsampling[::-1])
        aspect = 1 / self.pixel_aspect
        return replace(info, width=self.height, height=self.width, form=form, pixel_aspect=aspect)


class Clip(ABC):
    """An input that has been looked over and can be read frame by frame."""

    name: str
    info: StreamInfo
    rate: Fraction
    """Frames a second; the usual rate if it varies, and fields a second if interlaced."""
    duration: Fraction | None
    """None for a pipe."""
    variable_rate = False
    has_gaps = False
    """Whether a long frame means missing images to fill in, and not a picture that stood still."""
    codec: str | None = None
    container: Path | None = None
    """The file to take audio and subtitles from."""
    track = 0
    """Which of the container's streams the video is."""
    origin = ZERO
    """The container's time at the clip's time 0."""
    audio_end: Fraction | None = None
    """Set only where the audio goes on well after the video."""
    indexed = True
    """If not, the clip is being played, and nothing should read its file far ahead."""
    salvage = False
    damage: str | None = None
    """What was wrong with a salvaged clip, as far as it has been read."""
    timecode: str | None = None
    """That of the frame at time 0."""
    timecode_rate = ONE
    """The rate at which timecodes count: that of the frames as they are stored."""

    @cached_property
    def notes(self) -> list[str]:
        """Sentences for the user about how the input is read."""
        return []

    @abstractmethod
    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        """The frames in order, from the one showing at `start`."""

    @property
    def files(self) -> list[Path]:
        """What the frames are read from."""
        return [Path(self.name)]

    def note_damage(self, damage: str) -> None:
        """An error, unless the clip is being salvaged."""
        if not self.salvage:
            raise SlowmoError(
                f"{self.name} {damage}: get a whole copy, or use --salvage to keep what is there."
            )
        self.damage = self.damage or damage

    def time_of(self, timecode: str) -> Fraction:
        """The time of the frame with this timecode. A clip without one starts at 00:00:00:00."""
        first = self.timecode or "00:00:00:00"
        rate = self.timecode_rate if self.container else self.rate
        drop_frame = is_drop_frame(self.timecode or timecode)
        number = frame_number(timecode, rate, drop_frame)
        if number is None:
            raise UsageError(
                f"No frame has the timecode {timecode} at {float(rate):.5g} fps"
                f"{' with drop frame' * drop_frame}: give hours:minutes:seconds:frames."
            )
        day = frames_in_a_day(rate, drop_frame)
        frames = (number - (frame_number(first, rate, drop_frame) or 0)) % day
        if frames > day // 2:
            raise UsageError(f"{self.name} starts at {first}, after {timecode}: give a later one.")
        return frames / rate

    def rewind(self, time: Fraction, count: int) -> Fraction:
        """A time at least `count` frames before this one; it may be negative."""
        return time - count / self.rate

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()


def check_input_fps(clip: Clip, input_fps: Fraction | None) -> None:
    """Images take the rate that they are given; any other clip has times of its own."""
    if input_fps is not None and input_fps != clip.rate:
        raise UsageError(
            f"--input-fps is for images, and {clip.name} has its own rate of "
            f"{float(clip.rate):g} fps: leave it out, or give --slow "
            f"{float(clip.rate / input_fps):g} to `interpolate` to play it at {float(input_fps):g}."
        )


def check_size(name: str, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise SlowmoError(
            f"{name} is {width}x{height}: scale it down to at most {MAX_SIDE} pixels a side."
        )


def check_same_size(name: str, first: StreamInfo, width: int, height: int) -> None:
    if (width, height) != (first.width, first.height):
        raise SlowmoError(
            f"{name} is {width}x{height} but the first image is "
            f"{first.width}x{first.height}: make them all one size."
        )


@contextmanager
def reading_image(path: Path) -> Iterator[None]:
    """Image libraries raise errors of every type for a broken file."""
    try:
        yield
    except SlowmoError, MemoryError:
        raise
    except Exception:
        raise SlowmoError(f"{path} is damaged or not an image: replace or remove it.") from None

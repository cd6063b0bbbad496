"""Whether a video is progressive, interlaced or telecined, and making whole frames of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise

import av

from slowmo.errors import UsageError
from slowmo.media.clip import StreamInfo
from slowmo.media.pixels import Converter
from slowmo.media.read.combing import LEAST_HEIGHT, Weaves, compare, luma
from slowmo.media.read.deinterlace import Timed, split_fields
from slowmo.media.read.telecine import CYCLE, FILM_FRAMES, inverse_telecine

FIELDS = ("auto", "progressive", "interlaced", "telecine")
TELECINE_NOTE = "The input is film with 3:2 pulldown, which is undone"
_FRAMES_IN_A_RUN, _MOST_FRAMES_IN_A_RUN = 12, 24
_MOST_INTERLACED_HEIGHT = 1200
_LEAST_VOTES = 3
_PROGRESSIVE_PAIRS = 3
"""In a row; telecine has only two."""


@dataclass(frozen=True)
class ScanType:
    kind: str = "progressive"
    parity: str = "auto"
    """Which field is first: tff, bff, or auto for what each frame's flag says."""
    by_flag: bool = False
    """Whether only the frames that are flagged as interlaced are."""
    note: str | None = None

    @property
    def rate_ratio(self) -> Fraction:
        """Whole frames for each stored one."""
        ratios = {"interlaced": Fraction(2), "telecine": Fraction(FILM_FRAMES, CYCLE)}
        return ratios.get(self.kind, Fraction(1))

    @property
    def history(self) -> int:
        """How many stored frames before a whole one decide it."""
        return {"interlaced": 1, "telecine": CYCLE + 2}.get(self.kind, 0)

    def whole_frames(
        self, frames: Iterable[Timed], converter: Converter, rate: Fraction, origin: Fraction
    ) -> Iterable[Timed]:
        """`rate` is that of the whole frames, and `origin` the time of the clip's first."""
        if self.kind == "progressive":
            return frames
        frames = ((converter(frame), time, end) for frame, time, end in frames)
        if self.kind == "telecine":
            return inverse_telecine(frames, converter, rate, origin, self.parity == "bff")
        return split_fields(frames, rate, self.parity, self.by_flag)


class _Evidence:
    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self.pairs: list[Weaves] = []
        self.has_flagged_frames = False

    def count(self, verdict: str) -> int:
        return sum(pair.verdict == verdict for pair in self.pairs)

    def add(self, frames: Iterator[av.VideoFrame], rate: Fraction) -> None:
        """Read no more of a run of frames than it takes to tell."""
        streak = 0
        pictures = ((f, luma(f, self._converter)) for f in islice(frames, _MOST_FRAMES_IN_A_RUN))
        for read, ((_, first), (frame, second)) in enumerate(pairwise(pictures), 2):
            self.has_flagged_frames |= frame.interlaced_frame
            self.pairs.append(compare(first, second)[1])
            streak = streak + 1 if self.pairs[-1].verdict == "progressive" else 0
            if streak == _PROGRESSIVE_PAIRS or (read >= _FRAMES_IN_A_RUN and self.kind(rate)):
                return

    @property
    def parity(self) -> str:
        for one, other in (("tff", "bff"), ("bff", "tff")):
            if self.count(one) >= max(_LEAST_VOTES, 5 * self.count(other)):
                return one
        return "auto"

    def kind(self, rate: Fraction) -> str | None:
        """None if too little moves, or the pictures disagree."""
        whole, combed = self.count("progressive"), self.count("tff") + self.count("bff")
        if self.parity == "auto":
            return "progressive" if whole >= max(_LEAST_VOTES, 10 * combed) else None
        shared = sum(pair.shares_a_picture for pair in self.pairs)
        if round(rate) == 30 and shared >= combed / 2 and combed / 6 <= whole <= 2 * combed:
            return "telecine"
        return "interlaced" if combed >= 3 * whole else None


def check_fields(fields: str) -> None:
    if fields not in FIELDS:
        raise UsageError(f"--fields must be one of {', '.join(FIELDS)}, not '{fields}'.")


def choose_scan_type(
    fields: str,
    flagged: bool,
    runs: Iterable[Iterator[av.VideoFrame]],
    info: StreamInfo,
    rate: Fraction,
) -> ScanType:
    """`runs` are frames from several places in the clip, and are decoded only as needed."""
    form = info.form
    can_have_fields = info.height >= LEAST_HEIGHT and form.bits <= 16
    if fields in ("interlaced", "telecine") and not can_have_fields:
        raise UsageError(
            f"--fields {fields} needs {LEAST_HEIGHT} rows of integer samples: leave it out."
        )
    like_broadcast = info.height <= _MOST_INTERLACED_HEIGHT and not form.alpha
    if fields == "progressive" or not can_have_fields:
        return ScanType()
    evidence = _Evidence(Converter(form, info.width, info.height))
    for run in runs if flagged or like_broadcast or fields != "auto" else ():
        evidence.add(run, rate)
        # Overruling the flag takes every run, since titles often differ from what follows them.
        if evidence.kind(rate) == ("interlaced" if flagged else "progressive"):
            break
    seen = evidence.kind(rate)
    kind = fields if fields != "auto" else seen or ("interlaced" if flagged else "progressive")
    if kind == "telecine":
        return ScanType(
            kind, evidence.parity, note=f"{TELECINE_NOTE} (--fields interlaced keeps every field)."
        )
    if kind == "progressive":
        note = "The input is flagged as interlaced but its pictures are not, so they stay whole."
        return ScanType(note=note if flagged else None)
    note = "The input is interlaced, so each field counts as a frame"
    if fields == "auto" and not flagged:
        note += "; only its pictures say so (--fields progressive overrules them)"
    by_flag = fields == "auto" and (evidence.has_flagged_frames or seen is None)
    return ScanType(kind, evidence.parity, by_flag, f"{note}.")

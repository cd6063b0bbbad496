"""What a bench run finds: a score for each hidden frame, and means by clip and by data set."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Score(NamedTuple):
    """How one new frame compares with the hidden one, or the mean of several such scores."""

    psnr: float
    luma_psnr: float
    action_psnr: float
    """Of the luma, in the blocks that move most."""
    ssim: float
    mean_absolute_error: float
    rms_error: float
    mean_colour_distance: float
    sharpness: float
    """Fine detail, over that of the source frames on either side. Below 1, slow motion pulses."""


def mean_score(scores: Iterable[np.ndarray]) -> Score:
    return Score(*np.mean(list(scores), axis=0).tolist())


def swing(sharpness: np.ndarray, factor: int) -> float:
    """The mean range of sharpness within an interval, whose source frames count as 1."""
    intervals = sharpness.reshape(-1, factor - 1)
    return float(np.mean(intervals.max(1, initial=1) - intervals.min(1, initial=1)))


Errors = dict[str, dict[str, float]]
"""Of flow or depth: by method, then by measure."""


def mean_errors(rows: Iterable[Errors]) -> Errors:
    """For the methods that every scored row has."""
    rows = [row for row in rows if row]
    return {
        method: {key: float(np.mean([row[method][key] for row in rows])) for key in measures}
        for method, measures in (rows[0] if rows else {}).items()
        if all(method in row for row in rows)
    }


@dataclass
class MethodScores:
    """One method's scores on one clip, in order of time, and the time it took."""

    seconds: float = 0.0
    _packed: array[float] = field(default_factory=lambda: array("d"), repr=False)

    def add(self, score: Score, seconds: float) -> None:
        self.seconds += seconds
        self._packed.extend(score)

    @property
    def table(self) -> np.ndarray:
        """A row for each hidden frame and a column for each field of `Score`."""
        return np.array(self._packed).reshape(-1, len(Score._fields))

    def column(self, measure: str) -> np.ndarray:
        return self.table[:, Score._fields.index(measure)]


@dataclass
class ClipResult:
    """Every method's scores on the same hidden frames of one clip or triplet."""

    name: str
    factor: int
    tracks: dict[str, MethodScores]
    true_sharpness: float
    """The hidden frames' own sharpness, which a perfect method would have too."""
    true_sharpness_swing: float
    flow: Errors = field(default_factory=dict)
    depth: Errors = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def frames(self) -> int:
        """How many frames were hidden and scored."""
        return len(next(iter(self.tracks.values())).table)

    @property
    def frame_numbers(self) -> np.ndarray:
        """Where the hidden frames lie in the clip, counting from 0."""
        pair, step = np.divmod(np.arange(self.frames), self.factor - 1)
        return pair * self.factor + step + 1


class WorstCase(NamedTuple):
    """A badly predicted frame, as PNG files: the whole truth, and details of its worst part."""

    clip: str
    frame_number: int
    overview: bytes
    truth: bytes
    details: dict[str, bytes]
    psnr: dict[str, float]


@dataclass
class DataSetResult:
    """The scores on one path. Each clip counts equally in a mean, however long it is."""

    name: str
    clips: list[ClipResult]
    worst: dict[str, list[WorstCase]] = field(default_factory=dict, repr=False)

    @property
    def methods(self) -> list[str]:
        return list(self.clips[0].tracks)

    @property
    def factor(self) -> int:
        return self.clips[0].factor

    @property
    def frames(self) -> int:
        return sum(clip.frames for clip in self.clips)

    @property
    def true_sharpness(self) -> float:
        return float(np.mean([clip.true_sharpness for clip in self.clips]))

    @property
    def true_sharpness_swing(self) -> float:
        return float(np.mean([clip.true_sharpness_swing for clip in self.clips]))

    @property
    def flow(self) -> Errors:
        return mean_errors(clip.flow for clip in self.clips)

    @property
    def depth(self) -> Errors:
        return mean_errors(clip.depth for clip in self.clips)

    def score(self, method: str) -> Score:
        return mean_score(clip.tracks[method].table.mean(axis=0) for clip in self.clips)

    def score_by_t(self, method: str) -> dict[float, Score]:
        """The mean score at each position between two source frames."""
        steps = self.factor - 1
        tables = [clip.tracks[method].table for clip in self.clips]
        return {
            (step + 1) / self.factor: mean_score(rows[step::steps].mean(axis=0) for rows in tables)
            for step in range(steps)
        }

    def sharpness_swing(self, method: str) -> float:
        """How far sharpness ranges from one source frame to the next. A viewer sees it pulse."""
        columns = (clip.tracks[method].column("sharpness") for clip in self.clips)
        return float(np.mean([swing(column, self.factor) for column in columns]))

    def ms_per_frame(self, method: str) -> float:
        """Milliseconds for each new frame, without decoding or scoring."""
        return 1000 * sum(clip.tracks[method].seconds for clip in self.clips) / self.frames

    def by_clip(self) -> list[DataSetResult]:
        return [DataSetResult(clip.name, [clip]) for clip in self.clips]

    def summary(self, method: str) -> dict[str, float]:
        return self.score(method)._asdict() | {
            "sharpness_swing": self.sharpness_swing(method),
            "ms_per_frame": self.ms_per_frame(method),
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `--json` writes them."""

        def overall(result: DataSetResult) -> dict[str, Any]:
            methods = {method: result.summary(method) for method in result.methods}
            return {
                "name": result.name,
                "frames": result.frames,
                "true_sharpness": result.true_sharpness,
                "true_sharpness_swing": result.true_sharpness_swing,
                "methods": methods,
            } | {key: errors for key in ("flow", "depth") if (errors := getattr(result, key))}

        content: dict[str, Any] = overall(self) | {"factor": self.factor, "clips": []}
        for method, summary in content["methods"].items():
            by_t = self.score_by_t(method).items()
            summary["by_t"] = [{"t": t, **score._asdict()} for t, score in by_t]
        for clip, alone in zip(self.clips, self.by_clip(), strict=True):
            entry = overall(alone) | {"frame_numbers": clip.frame_numbers.tolist()}
            for method, track in clip.tracks.items():
                entry["methods"][method]["psnr_by_frame"] = track.column("psnr").round(3).tolist()
            content["clips"].append(entry)
        return content

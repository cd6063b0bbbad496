"""Keeping the few frames that a method predicted worst, as small pictures."""

import numpy as np

from slowmo.evaluation.scores import Exhibit
from slowmo.evaluation.thumbnails import Box, marked_thumbnail, png
from slowmo.evaluation.trial import Round

MOST_EXHIBITS = 4
DETAIL_SIDE = 256
_SEARCH_STEP = 8


class WorstFrames:
    """At most one frame is kept from each group, as frames close in time fail alike."""

    def __init__(self, method: str) -> None:
        self._method = method
        self._kept: dict[tuple[str, int], Exhibit] = {}

    @property
    def exhibits(self) -> list[Exhibit]:
        """The worst first."""
        return sorted(self._kept.values(), key=self._psnr)

    def consider(self, clip: str, group: int, hidden: Round) -> None:
        key = rival = clip, group
        if key not in self._kept and len(self._kept) == MOST_EXHIBITS:
            rival = max(self._kept, key=lambda kept: self._psnr(self._kept[kept]))
        if rival in self._kept:
            if self._psnr(self._kept[rival]) <= hidden.predictions[self._method].score.psnr:
                return
            del self._kept[rival]
        self._kept[key] = self._exhibit(clip, hidden)

    def _psnr(self, exhibit: Exhibit) -> float:
        return exhibit.psnr[self._method]

    def _exhibit(self, clip: str, hidden: Round) -> Exhibit:
        truth, predictions = hidden.truth.rgb, hidden.predictions
        box = left, top, right, bottom = worst_box(predictions[self._method].seen.rgb, truth)
        detail = np.s_[top:bottom, left:right]
        return Exhibit(
            clip,
            hidden.frame_number,
            marked_thumbnail(truth, box, DETAIL_SIDE),
            png(truth[detail]),
            {name: png(made.seen.rgb[detail]) for name, made in predictions.items()},
            {name: made.score.psnr for name, made in predictions.items()},
        )


def worst_box(made: np.ndarray, truth: np.ndarray) -> Box:
    """The square, up to `DETAIL_SIDE` across, that is centred on the largest error."""
    sparse = np.s_[::_SEARCH_STEP, ::_SEARCH_STEP]
    error = np.square(made[sparse].astype("float32") - truth[sparse]).sum(axis=2)
    bump = np.hanning(DETAIL_SIDE // _SEARCH_STEP + 1)
    for axis in (0, 1):
        blurred = np.apply_along_axis(np.convolve, axis, error, bump)
        error = blurred.take(np.arange(error.shape[axis]) + len(bump) // 2, axis)
    centre = np.array(np.unravel_index(error.argmax(), error.shape)) * _SEARCH_STEP
    size = np.minimum(truth.shape[:2], DETAIL_SIDE)
    corner = (centre - size // 2).clip(0, truth.shape[:2] - size)
    (top, left), (bottom, right) = corner.tolist(), (corner + size).tolist()
    return left, top, right, bottom

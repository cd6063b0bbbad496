"""Keeping the few frames that a method predicted worst, as small pictures."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

from slowmo.evaluation.scores import WorstCase
from slowmo.evaluation.trial import HiddenFrame

MOST_WORST_CASES = 4
DETAIL_SIDE = 256
_SEARCH_STEP = 8
Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


class WorstFrames:
    """At most one frame is kept from each group, as frames close in time fail alike."""

    def __init__(self, method: str) -> None:
        self._method = method
        self._kept: dict[tuple[str, int], WorstCase] = {}

    @property
    def cases(self) -> list[WorstCase]:
        """The worst first."""
        return sorted(self._kept.values(), key=self._psnr)

    def consider(self, clip: str, group: int, hidden: HiddenFrame) -> None:
        key = rival = clip, group
        if key not in self._kept and len(self._kept) == MOST_WORST_CASES:
            rival = max(self._kept, key=lambda kept: self._psnr(self._kept[kept]))
        if rival in self._kept:
            if self._psnr(self._kept[rival]) <= hidden.predictions[self._method].score.psnr:
                return
            del self._kept[rival]
        self._kept[key] = self._worst_case(clip, hidden)

    def _psnr(self, case: WorstCase) -> float:
        return case.psnr[self._method]

    def _worst_case(self, clip: str, hidden: HiddenFrame) -> WorstCase:
        truth, predictions = hidden.truth.rgb, hidden.predictions
        box = worst_box(predictions[self._method].image.rgb, truth)
        return WorstCase(
            clip,
            hidden.frame_number,
            _png(_overview(truth, box)),
            _png(Image.fromarray(truth).crop(box)),
            {name: _png(Image.fromarray(p.image.rgb).crop(box)) for name, p in predictions.items()},
            {name: made.score.psnr for name, made in predictions.items()},
        )


def _overview(rgb: np.ndarray, box: Box) -> Image.Image:
    """The whole picture, shrunk, with `box` outlined."""
    image = Image.fromarray(rgb)
    line = max(2, round(2 * max(image.size) / DETAIL_SIDE))
    ImageDraw.Draw(image).rectangle(box, outline="yellow", width=line)
    image.thumbnail((DETAIL_SIDE, DETAIL_SIDE))
    return image


def _png(image: Image.Image) -> bytes:
    file = BytesIO()
    image.save(file, "png")
    return file.getvalue()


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

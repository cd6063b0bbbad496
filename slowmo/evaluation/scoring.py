"""Scoring one frame against the truth."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slowmo import metrics
from slowmo.evaluation.scores import Score
from slowmo.frame import Frame, PixelFormat
from slowmo.media.clip import StreamInfo
from slowmo.media.write.convert import FrameConverter
from slowmo.media.write.destination import FOLDER
from slowmo.media.write.encoding import Encoding

PERFECT_PSNR = 100.0
"""What an exact frame counts as, so that means stay finite."""
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], "float32")
_FLAT = 0.01
"""Added to both sides of the sharpness ratio, so that blank frames give 1."""


class Measurable(NamedTuple):
    """A frame as it is measured."""

    rgb: np.ndarray
    """8 bits, upright, and on black if it had alpha."""
    luma: np.ndarray
    """From 0 to 255: the source's own luma plane, if it has one."""
    sharpness: float


class Normaliser:
    """Makes one clip's frames ready to measure."""

    def __init__(self, source: StreamInfo) -> None:
        shown = replace(source.autorotated(), form=PixelFormat())
        self._to_rgb = FrameConverter(source, Encoding(FOLDER, "png", shown))

    def normalise(self, frame: Frame) -> Measurable:
        rgb = self._to_rgb.frame(frame).to_array()
        if frame.form.family == "yuv" and frame.form.peak:
            luma = frame.planes[0] * np.float32(255 / frame.form.peak)
        else:
            luma = rgb @ _LUMA_WEIGHTS
        return Measurable(rgb, luma, metrics.sharpness(luma) + _FLAT)


def score_frame(
    made: Measurable, truth: Measurable, faded_luma: np.ndarray, source_sharpness: float
) -> Score:
    pictures = metrics.levels(made.rgb), metrics.levels(truth.rgb)
    return Score(
        psnr=min(metrics.psnr(*pictures), PERFECT_PSNR),
        luma_psnr=min(metrics.psnr(made.luma, truth.luma), PERFECT_PSNR),
        action_psnr=min(metrics.action_psnr(made.luma, truth.luma, faded_luma), PERFECT_PSNR),
        ssim=metrics.ssim(*pictures),
        mean_absolute_error=metrics.mean_absolute_error(*pictures),
        rms_error=metrics.rms_error(*pictures),
        mean_colour_distance=metrics.mean_colour_distance(*pictures),
        sharpness=made.sharpness / source_sharpness,
    )

"""The margins that a container says to hide: MP4's clean aperture and Matroska's pixel crop."""

import re
import struct
from typing import Any, NamedTuple

import av
import numpy as np

from slowmo.frame import PixelFormat


class Crop(NamedTuple):
    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0

    def size(self, width: int, height: int) -> tuple[int, int]:
        return width - self.left - self.right, height - self.top - self.bottom

    def planes(self, planes: tuple[np.ndarray, ...], form: PixelFormat) -> tuple[np.ndarray, ...]:
        width, height = self.size(*planes[0].shape[::-1])
        steps = (form.subsampling if number in (1, 2) else (1, 1) for number in range(len(planes)))
        return tuple(
            plane[self.top // down :, self.left // across :][
                : -(-height // down), : -(-width // across)
            ]
            for plane, (across, down) in zip(planes, steps, strict=True)
        )


def crop_of(stream: Any) -> Crop:
    side_data = getattr(stream.codec_context, "coded_side_data", None)
    if side_data is not None:
        top, bottom, left, right = struct.unpack("<4I", side_data.get("frame_cropping", bytes(16)))
        return Crop(left, right, top, bottom)
    # Older versions of av show it only in FFmpeg's description of the file, which is a log.
    level = av.logging.get_level()
    av.logging.set_level(av.logging.INFO)
    try:
        description = stream.container.dumps_format()
    finally:
        av.logging.set_level(level)
    pattern = (
        rf"Stream #0:{stream.index}\b(?:(?!Stream #).)*?Frame Cropping: (\d+)/(\d+)/(\d+)/(\d+)"
    )
    found = re.search(pattern, description, re.DOTALL)
    return Crop(*map(int, found.groups())) if found else Crop()

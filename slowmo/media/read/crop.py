"""The margins that a container says to hide: MP4's clean aperture and Matroska's pixel crop."""

import struct
from typing import Any, NamedTuple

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
    cropping = stream.codec_context.coded_side_data.get("frame_cropping", bytes(16))
    top, bottom, left, right = struct.unpack("<4I", cropping)
    return Crop(left, right, top, bottom)

"""What an image's EXIF and TIFF tags say: how to turn it, and what no output keeps."""

import warnings
from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

ICC_PROFILE = "the ICC profile"
_NAMES = {
    Base.InterColorProfile: ICC_PROFILE,
    Base.GPSInfo: "the location",
    Base.Make: "the camera's make",
    Base.Model: "the camera's model",
    Base.ExifOffset: "the EXIF date and exposure settings",
    Base.Artist: "the author's name",
    Base.Copyright: "the copyright notice",
}


def oriented(array: np.ndarray, orientation: int) -> np.ndarray:
    """H x W, or H x W x C, as it is shown. `orientation` is the tag's value, from 1 to 8."""
    down, across = orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8)
    array = array[:: -1 if down else 1, :: -1 if across else 1]
    return array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array


def tag_names(tags: Collection[int]) -> tuple[str, ...]:
    return tuple(name for tag, name in _NAMES.items() if tag in tags)


def metadata_names(path: Path) -> tuple[str, ...]:
    """For any format but TIFF. Tags that can't be parsed never cost the picture."""
    tags = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            tags.load(image.info.get("exif", b""))
            profile = [Base.InterColorProfile] * bool(image.info.get("icc_profile"))
            comment = ("the comment",) * bool(image.info.get("comment"))
    except Exception:  # Pillow raises errors of every type, and reads no EXR or DPX.
        return ()
    return tag_names([*tags, *profile]) + comment

"""What an image's EXIF and TIFF tags say: how to turn it, and what else they hold."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from slowmo.media.clip import StreamInfo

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
EXIF_NAMES = set(_NAMES.values()) - {ICC_PROFILE}


def oriented(array: np.ndarray, orientation: int) -> np.ndarray:
    """H x W, or H x W x C, as it is shown. `orientation` is the tag's value, from 1 to 8."""
    down, across = orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8)
    array = array[:: -1 if down else 1, :: -1 if across else 1]
    return array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array


def tag_names(tags: Collection[int]) -> tuple[str, ...]:
    return tuple(name for tag, name in _NAMES.items() if tag in tags)


def with_metadata(info: StreamInfo, path: Path) -> StreamInfo:
    """For any format but TIFF. Tags that can't be parsed never cost the picture."""
    tags = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            tags.load(image.info.get("exif", b""))
            profile = image.info.get("icc_profile") or info.icc_profile
            comment = ("the comment",) * bool(image.info.get("comment"))
            names = tag_names([*tags, *[Base.InterColorProfile] * bool(profile)]) + comment
            info = replace(info, extras=(*info.extras, *names), icc_profile=profile)
            tags.pop(Base.Orientation, None)
            return replace(info, exif=tags.tobytes().removeprefix(b"Exif\0\0") if tags else None)
    except Exception:  # Pillow raises errors of every type, and reads no EXR or DPX.
        return info


def time_taken(path: Path) -> Fraction | None:
    """In seconds, and in UTC if the camera gave its time zone."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            tags = {**image.getexif(), **image.getexif().get_ifd(IFD.Exif)}
        keys = (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal)
        if keys[0] not in tags:
            keys = (Base.DateTime, Base.SubsecTime, Base.OffsetTime)
        date, digits, zone = (str(tags.get(key, "")).strip("\0 :") for key in keys)
        taken = datetime.strptime(date + (zone or "Z"), "%Y:%m:%d %H:%M:%S%z")
        return round(taken.timestamp()) + Fraction(f"0.{digits or 0}")
    except Exception:
        return None

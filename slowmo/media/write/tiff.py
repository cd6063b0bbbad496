"""Writing TIFF images, and stacks a frame at a time, described as their source was."""

import json
import warnings
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile

from slowmo.frame import Frame
from slowmo.media.clip import StreamInfo
from slowmo.media.stack import Stack
from slowmo.timeline import TimeMap

_CLASSIC_TIFF_BYTES = 4_000_000_000
# Beyond 4 GB ImageJ lists only the first page, so that is no loss.
warnings.filterwarnings("ignore", ".*truncating ImageJ file")


def _tags(info: StreamInfo) -> dict[str, Any]:
    return {
        "photometric": "minisblack" if info.form.family == "grey" else "rgb",
        "extrasamples": ["unassalpha"] if info.form.alpha else None,
        "iccprofile": info.icc_profile,
    }


def write_image(file: BinaryIO, frame: Frame, info: StreamInfo) -> None:
    tifffile.imwrite(file, frame.to_array(), **_tags(info))


class StackFile:
    def __init__(
        self, path: Path, info: StreamInfo, rate: Fraction, time_map: TimeMap, count: int | None
    ) -> None:
        """`count` is the number of frames to expect, if that is known."""
        self._info, self._stack = info, (stack := info.stack or Stack("plain", rate))
        self._dtype = np.dtype(info.form.array_type or info.form.dtype)
        self._samples = info.form.colours + info.form.alpha
        self._metadata = dict(stack.metadata)
        if stack.interval and time_map.least_slowness == time_map.most_slowness:
            step = stack.rate / (rate * time_map.most_slowness)
            self._metadata[stack.interval_key] = stack.interval * float(step)
        self._tags: dict[str, Any] = _tags(info) | {"contiguous": True, "metadata": None}
        if stack.resolution:
            self._tags["resolution"], self._tags["resolutionunit"] = stack.resolution
        if stack.kind == "imagej":
            labels = self._metadata.pop("Labels", []) * (count or 1)
            self._tags["metadata"] = self._metadata | ({"Labels": labels} if labels else {})
        elif self._dtype.kind == "b":
            # tifffile lists only the first page of a contiguous series of 1-bit images.
            self._tags["contiguous"] = False
        page_bytes = info.width * info.height * self._samples * self._dtype.itemsize + 512
        fits = count is not None and count * stack.images * page_bytes < _CLASSIC_TIFF_BYTES
        imagej = stack.kind == "imagej"
        self._file: Any = tifffile.TiffWriter(
            path, bigtiff=not (fits or imagej), imagej=imagej, ome=False
        )
        self._description = None if imagej else "To be described at the end."

    def add(self, images: Sequence[Frame]) -> None:
        stack, arrays = self._stack, np.stack([image.to_array() for image in images])
        shape, page = stack.shape, arrays.shape[1:]
        if stack.kind == "imagej":  # It names axes by their place: T, Z, C.
            sizes = dict(zip(stack.axes[1:], stack.shape, strict=True))
            shape = tuple(sizes.get(axis, 1) for axis in ("C" if stack.axes[0] == "Z" else "ZC"))
        self._file.write(arrays.reshape(*shape, *page), description=self._description, **self._tags)
        self._description = None

    def finish(self, count: int) -> None:
        """Describe the axes, now that the number of frames is sure."""
        info, stack, samples = self._info, self._stack, self._samples
        if stack.kind == "imagej" or not count:
            return
        shape = (count, *stack.shape, info.height, info.width, *[samples] * (samples > 1))
        axes = stack.axes + "YX" + "S" * (samples > 1)
        if stack.kind == "ome":
            stored = (count * stack.images, 1, 1, info.height, info.width, samples)
            xml = tifffile.OmeXml()
            xml.addimage(self._dtype, shape, stored, axes=axes, **self._metadata)
            self._file.overwrite_description(xml.tostring(declaration=True).encode())
        else:
            described = {"shape": shape, "axes": axes, **self._metadata}
            self._file.overwrite_description(json.dumps(described))

    def close(self) -> None:
        self._file.close()

"""Reading TIFF files: stacks, and single images in a folder."""

import logging
import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from slowmo.errors import SlowmoError
from slowmo.frame import Frame, cast
from slowmo.media.clip import (
    ENDS_EARLY,
    StreamInfo,
    check_same_size,
    check_size,
    reading_image,
)
from slowmo.media.read.exif import oriented, tag_names
from slowmo.media.read.stack_metadata import read_stack
from slowmo.media.read.times import ImageSequence
from slowmo.media.stack import INTERVAL, SCALE, Projection
from slowmo.timeline import ZERO

# It logs the damage that we find and report ourselves.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_LAB_TO_SRGB = np.array(
    [[3.1339, -1.6169, -0.4906], [-0.9788, 1.9161, 0.0335], [0.0719, -0.2290, 1.4052]]
) * [0.9642, 1, 0.8252]
"""From XYZ as fractions of D50 white to linear sRGB, with Bradford adaptation."""
_SCREEN_DPI = (1, 72, 96)
"""What programs write when there is no scale."""


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _shown_size(page: Any) -> tuple[int, int]:
    size = page.imagewidth, page.imagelength
    return size[::-1] if _orientation(page) in (5, 6, 7, 8) else size


def _from_ycbcr(page: Any) -> np.ndarray:
    """Through libtiff, as tifffile converts YCbCr, and reads subsampled chroma, only in JPEG."""
    with mmap.mmap(page.parent.filehandle.fileno(), 0, access=mmap.ACCESS_READ) as data:
        rgba = imagecodecs.tiff_decode(data, page.index, asrgb=True)
    # It mirrors as the orientation says, but never transposes, so undo that half.
    return oriented(rgba[..., :3], (_orientation(page) - 1) % 4 + 1)


def _from_lab(array: np.ndarray, signed: bool) -> np.ndarray:
    peak, step = np.iinfo(array.dtype).max, 256 ** (array.itemsize - 1)
    lightness, chroma = array[..., 0] * (100 / peak), array[..., 1:3]
    a, b = np.moveaxis(
        chroma.astype(f"i{array.itemsize}") / step if signed else chroma / step - 128, 2, 0
    )
    roots = ((lightness + 16) / 116)[..., None] + np.dstack([a / 500, 0 * a, -b / 200])
    xyz = np.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * 108 / 841)
    linear = (xyz @ _LAB_TO_SRGB.T).clip(0, 1)
    rgb = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return np.dstack([cast(rgb * peak, array.dtype), array[..., 3:]])


def _colours(page: Any, array: np.ndarray | None, name: str) -> np.ndarray:
    """Grey or RGB, with any channels last."""
    photometric = page.photometric
    if photometric == PHOTOMETRIC.SEPARATED:
        raise SlowmoError(f"{name} is CMYK: convert it to RGB.")
    if photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
        return _from_ycbcr(page)
    array = page.asarray() if array is None else array
    if page.axes.startswith("S"):
        array = np.moveaxis(array, 0, -1)
    if photometric == PHOTOMETRIC.PALETTE:
        return (page.colormap.T[array.astype("uint16")] >> 8).astype("uint8")
    if photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB) and array.ndim == 3:
        return _from_lab(array.astype(f"u{array.itemsize}"), photometric == PHOTOMETRIC.CIELAB)
    if page.bitspersample in (2, 4):
        array = array * (255 // (2**page.bitspersample - 1))
    return ~array if photometric == PHOTOMETRIC.MINISWHITE and array.dtype.kind in "ub" else array


def _frame(page: Any, name: str, samples: np.ndarray | None = None) -> Frame:
    """A page as a viewer shows it. `samples` stand in for the page's own."""
    array = oriented(_colours(page, samples, name), _orientation(page))
    if array.ndim > 3 or np.atleast_3d(array).shape[2] > 4:
        raise SlowmoError(
            f"{name} has more than 4 channels on a page: save them as separate stacks."
        )
    frame = Frame.from_array(array)
    if page.extrasamples[:1] == (tifffile.EXTRASAMPLE.ASSOCALPHA,) and frame.form.alpha:
        return frame.with_straight_alpha()
    return frame


def first_page(path: Path) -> Frame:
    with reading_image(path), tifffile.TiffFile(path) as file:
        page = file.pages.first
        check_size(str(path), page.imagewidth, page.imagelength)
        return _frame(page, str(path))


def _extras(file: Any) -> tuple[str, ...]:
    page, imagej, ome = file.pages.first, file.imagej_metadata or {}, file.ome_metadata or ""
    has_unit = page.resolutionunit != tifffile.RESUNIT.NONE
    calibrated = has_unit and round(page.resolution[0]) not in _SCREEN_DPI
    found = {
        SCALE: calibrated or "unit" in imagej or "PhysicalSize" in ome,
        INTERVAL: (
            "finterval" in imagej or "fps" in imagej or "TimeIncrement" in ome or "DeltaT" in ome
        ),
        "the georeferencing": page.is_geotiff,
    }
    names = tag_names([tag.code for tag in page.tags])
    return (*names, *(name for name, present in found.items() if present))


def describe(path: Path) -> StreamInfo:
    first = first_page(path)
    with reading_image(path), tifffile.TiffFile(path) as file:
        return StreamInfo(
            first.width,
            first.height,
            first.form,
            extras=_extras(file),
            icc_profile=file.pages.first.iccprofile,
        )


def _chain_is_broken(file: Any) -> bool:
    """Each page points to the next, and the last must point nowhere."""
    file.filehandle.seek(file.pages.next_page_offset)
    return any(file.filehandle.read(file.tiff.offsetsize))


class TiffStack(ImageSequence):
    """One frame on each page, or on a page for each of its slices and channels."""

    def __init__(self, path: Path, name: str, rate: Fraction, salvage: bool) -> None:
        self.name, self.rate, self.salvage, self._path = name, rate, salvage, path
        self.info = describe(path)
        with self._opened() as file:
            self._pages = self._whole_pages(file)
            stack, self._order = read_stack(file, self, self._count_pages(file))
        if not self._order.size:
            raise SlowmoError(f"{name} has no whole frame: get a whole copy.")
        if stack.images > 1 and self.info.form.alpha:
            raise SlowmoError(f"{name} has alpha in its slices: save it as a channel.")
        self.info, self._projection = replace(self.info, stack=stack), None
        if stack.images > 1:
            with self._opened() as file:  # Afresh, as finding the axes leaves pages without tags.
                samples = (self._images(file, n) for n in (0, len(self._order) // 2, -1))
                self._projection = Projection(stack, samples)
        self.space_evenly(len(self._order))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        # An OME description can name other files, which are never opened.
        with reading_image(self._path), tifffile.TiffFile(self._path, _multifile=False) as file:
            yield file

    def _whole_pages(self, file: Any) -> list[int]:
        numbers = []
        try:
            for number, page in enumerate(file.pages):
                ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
                if max(ends) > file.filehandle.size:
                    raise tifffile.TiffFileError
                if not page.is_reduced:  # A thumbnail.
                    name = f"Page {number + 1} of {self.name}"
                    check_same_size(name, self.info, *_shown_size(page))
                    numbers.append(number)
        except tifffile.TiffFileError:
            self.note_damage(ENDS_EARLY)
        if _chain_is_broken(file):
            self.note_damage(ENDS_EARLY)
        return numbers

    def _count_pages(self, file: Any) -> int:
        """Stacks may list only their first page, and have the others' data follow its data."""
        page = file.pages.first
        if len(self._pages) > 1 or not page.is_final:
            return len(self._pages)
        shape = (file.shaped_metadata or [{}])[0].get("shape", ())
        counts = shape[: max(0, len(shape) - page.ndim)]
        if file.is_imagej:
            counts = [file.imagej_metadata.get(key, 1) for key in ("frames", "slices", "channels")]
        present = (file.filehandle.size - page.dataoffsets[0]) // page.nbytes
        if present < math.prod(counts):
            self.note_damage(ENDS_EARLY)
        return int(min(present, math.prod(counts)))

    def _image(self, file: Any, number: int) -> Frame:
        if number < len(self._pages):
            return _frame(file.pages[self._pages[number]], self.name)
        page = file.pages.first
        offset, dtype = page.dataoffsets[0] + number * page.nbytes, file.byteorder + page.dtype.char
        samples = file.filehandle.read_array(dtype, page.size, offset).reshape(page.shape)
        return _frame(page, self.name, samples)

    def _images(self, file: Any, frame_number: int) -> list[Frame]:
        return [self._image(file, number) for number in self._order[frame_number].tolist()]

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        with self._opened() as file:
            for number in range(self.showing_at(start), len(self._order)):
                images = self._images(file, number)
                if self._projection:
                    images.insert(0, self._projection.of(images))
                planes = tuple(plane for image in images for plane in image.planes)
                time, end = self.time(number), self.time(number + 1)
                yield Frame(planes, self.info.form, time, end - time)

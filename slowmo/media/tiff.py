"""Reading TIFF files: stacks, and single images in a folder."""

import logging
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from slowmo.errors import SlowmoError
from slowmo.frame import Frame
from slowmo.media.clip import ENDS_EARLY, Clip, Picture, check_same_size, check_size, reading_image
from slowmo.timeline import ZERO

# It logs the damage that we find and report ourselves.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def _frame(page: Any, array: np.ndarray, name: str) -> Frame:
    if page.axes.startswith("S"):
        array = np.moveaxis(array, 0, -1)
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
        array = (page.colormap.T[array] >> 8).astype("uint8")
    elif page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and array.dtype.kind in "ub":
        array = ~array
    elif page.photometric == tifffile.PHOTOMETRIC.SEPARATED:
        raise SlowmoError(f"{name} is CMYK: convert it to RGB.")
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
        return _frame(page, page.asarray(), str(path))


def _chain_is_broken(file: Any) -> bool:
    """Each page points to the next, and the last must point nowhere."""
    file.filehandle.seek(file.pages.next_page_offset)
    return any(file.filehandle.read(file.tiff.offsetsize))


class TiffStack(Clip):
    """One frame on each page."""

    def __init__(self, path: Path, name: str, rate: Fraction, salvage: bool) -> None:
        self.name, self.rate, self.salvage, self._path = name, rate, salvage, path
        first = first_page(path)
        self.picture = Picture(first.width, first.height, first.form)
        with reading_image(path), tifffile.TiffFile(path) as file:
            self._pages = self._whole_pages(file)
            self._count = self._count_frames(file)
        self.duration = self._count / rate

    def _whole_pages(self, file: Any) -> list[int]:
        numbers = []
        try:
            for number, page in enumerate(file.pages):
                ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
                if max(ends) > file.filehandle.size:
                    raise tifffile.TiffFileError
                if not page.is_reduced:  # A thumbnail.
                    name = f"Page {number + 1} of {self.name}"
                    check_same_size(name, self.picture, page.imagewidth, page.imagelength)
                    numbers.append(number)
        except tifffile.TiffFileError:
            self.note_damage(ENDS_EARLY)
        if _chain_is_broken(file):
            self.note_damage(ENDS_EARLY)
        return numbers

    def _count_frames(self, file: Any) -> int:
        """Stacks may list only their first page, and have the others' data follow its data."""
        page = file.pages.first
        shape = (file.shaped_metadata or [{}])[0].get("shape", ())
        counts = shape[: max(0, len(shape) - page.ndim)]
        if file.is_imagej:
            counts = [file.imagej_metadata.get(key, 1) for key in ("frames", "slices", "channels")]
        elif file.is_ome and not self.damage:
            counts = file.series[0].shape[: -page.ndim]
        if sum(count > 1 for count in counts) > 1:
            raise SlowmoError(
                f"{self.name} mixes channels or slices with its frames: save one as its own stack."
            )
        if len(self._pages) > 1 or not page.is_final:
            return len(self._pages)
        present = (file.filehandle.size - page.dataoffsets[0]) // page.nbytes
        if present < math.prod(counts):
            self.note_damage(ENDS_EARLY)
        return int(min(present, math.prod(counts)))

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        with reading_image(self._path), tifffile.TiffFile(self._path) as file:
            for number in range(max(0, math.floor(start * self.rate)), self._count):
                page: Any = file.pages.first
                if number < len(self._pages):
                    page = file.pages[self._pages[number]]
                    array = page.asarray()
                else:
                    offset = page.dataoffsets[0] + number * page.nbytes
                    dtype = file.byteorder + page.dtype.char
                    array = file.filehandle.read_array(dtype, page.size, offset).reshape(page.shape)
                planes = _frame(page, array, self.name).planes
                yield Frame(planes, self.picture.form, number / self.rate, 1 / self.rate)

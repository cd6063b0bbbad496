"""Reading pictures that are not in a video: folders, TIFF stacks and animated WebP."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from slowmo.errors import SlowmoError
from slowmo.frame import UNSPECIFIED, Frame, PixelFormat
from slowmo.media.clip import Clip, StreamInfo, check_same_size, check_size, reading_image
from slowmo.media.pixels import BT601, Converter, to_av
from slowmo.media.read.autorotate import upright
from slowmo.media.read.demux import open_container
from slowmo.media.read.exif import with_metadata
from slowmo.media.read.order import in_natural_order
from slowmo.media.read.sidedata import stream_info
from slowmo.media.read.times import ImageSequence
from slowmo.timeline import ZERO, Clock

IMAGE_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".avif"),
    *(".bmp", ".exr", ".dpx", ".ppm", ".pgm"),
}
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WEBP_ANIMATION_FLAG = 0x02
_BT470BG = 5
"""Another code for BT.601's matrix."""


def is_tiff(head: bytes) -> bool:
    return head.startswith(_TIFF_MAGIC)


def is_jpeg(head: bytes) -> bool:
    return head.startswith(b"\xff\xd8\xff")


def is_animated_webp(head: bytes) -> bool:
    return head[8:16] == b"WEBPVP8X" and len(head) > 20 and bool(head[20] & _WEBP_ANIMATION_FLAG)


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def image_files(folder: Path) -> list[Path]:
    """A folder's images in natural order, without hidden files and whatever else is there."""
    files = (
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    )
    return in_natural_order(list(files))


def _widest(forms: Sequence[PixelFormat]) -> PixelFormat:
    """One that holds them all; an optimiser may have saved some frames as grey or opaque."""
    if len(set(forms)) == 1:
        return forms[0]
    common_type = np.result_type(*(form.array_type or form.dtype for form in forms))
    return replace(
        _unsubsampled(forms[0]),
        family="grey" if all(form.family == "grey" for form in forms) else "rgb",
        bits=next(bits for bits in (8, 16, 32) if all(form.bits <= bits for form in forms)),
        alpha=any(form.alpha for form in forms),
        array_type=common_type.name if any(form.array_type for form in forms) else None,
    )


def _unsubsampled(form: PixelFormat) -> PixelFormat:
    """As RGB or grey, whose planes can be turned any way."""
    if form.family != "yuv":
        return replace(form, full_range=True)
    bits = 8 if form.bits == 8 else 16
    return replace(
        form, family="rgb", bits=bits, subsampling=(1, 1), full_range=True, matrix=UNSPECIFIED
    )


def _decoded(path: Path) -> av.VideoFrame:
    with reading_image(path), path.open("rb") as file:
        # FFmpeg would take a JPEG with a preview or a gain map after it for a video stream.
        jpeg = is_jpeg(head_of(path))
        container = av.open(file, "r", "jpeg_pipe") if jpeg else open_container(path, str(path))
        with container:
            context = container.streams.video[0].codec_context
            check_size(str(path), context.width, context.height)
            if len(container.streams.video) > 1:  # An AVIF's alpha or tiles, which av won't join.
                with Image.open(path) as image:
                    return to_av(Frame.from_array(np.array(ImageOps.exif_transpose(image))))
            context.options = {"err_detect": "explode"}
            return next(container.decode(video=0))


def _describe(path: Path) -> StreamInfo:
    if is_tiff(head_of(path)):
        from slowmo.media.read import tiff  # Slow to import, and seldom needed.

        return tiff.describe(path)
    image = _decoded(path)
    info = stream_info(image)
    form = info.form
    if form.family == "yuv" and form.matrix in (UNSPECIFIED, _BT470BG):  # At every size.
        form = replace(form, matrix=BT601)
    if image.format.has_palette:
        form = replace(form, alpha=bool(image.to_ndarray(format="rgba")[..., 3].min() < 255))
    return with_metadata(replace(info, form=form), path)


def _planes(path: Path, own: PixelFormat, converter: Converter) -> tuple[np.ndarray, ...]:
    """An image's planes in the converter's pixel format."""
    form = converter.form
    if is_tiff(head_of(path)):
        from slowmo.media.read.tiff import first_page

        frame = first_page(path)
    elif form.array_type:
        own = _unsubsampled(own)
        frame = Frame(Converter(own, converter.width, converter.height).planes(_decoded(path)), own)
    else:
        return converter.planes(_decoded(path))
    same_layout = (own.family, own.alpha) == (form.family, form.alpha)
    if not form.array_type and not (same_layout and own.bits == form.bits):
        return converter.planes(to_av(frame))
    # FFmpeg would take these values for fractions of the full scale, and round them.
    colours = frame.planes[: own.colours] * (form.colours // own.colours)
    alpha = frame.planes[own.colours :] or (np.ones_like(colours[0]),) * form.alpha
    return tuple(plane.astype(form.plane_type, copy=False) for plane in (*colours, *alpha))


class ImageFiles(ImageSequence):
    """One frame in each file."""

    def __init__(self, files: Sequence[Path], name: str, rate: Fraction, salvage: bool) -> None:
        self.name, self.rate = name, rate
        self._all_files = list(files)
        self._infos: dict[int, StreamInfo] = {}
        for number, path in enumerate(files):
            try:
                info = _describe(path)
                if first := next(iter(self._infos.values()), None):  # Only one copy is kept.
                    same = info.icc_profile == first.icc_profile
                    info = replace(info, icc_profile=first.icc_profile if same else None, exif=None)
                self._infos[number] = info
            except SlowmoError:
                if not salvage:
                    raise
                self.damage = "has damaged images"
        infos = list(self._infos.values())
        if not infos:
            raise SlowmoError(
                f"{name} has no image that can be read: give PNG, JPEG or TIFF files."
            )
        # A turn that all share stays a tag, so that their pixels need no conversion.
        self._turns = len({info.display_matrix for info in infos}) > 1
        if self._turns:
            infos = [replace(info.autorotated(), form=_unsubsampled(info.form)) for info in infos]
        for number, info in zip(self._infos, infos, strict=True):
            check_same_size(str(files[number]), infos[0], info.width, info.height)
        self.info = replace(
            infos[0],
            form=_widest([info.form for info in infos]),
            extras=tuple(dict.fromkeys(name for info in infos for name in info.extras)),
            icc_profile=infos[0].icc_profile if all(i.icc_profile for i in infos) else None,
        )
        self.space_evenly(len(files))

    @property
    def files(self) -> list[Path]:
        return self._all_files

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        form = self.info.form
        converter = functools.cache(functools.partial(Converter, form))
        for number, following in pairwise([*self._infos, len(self.files)]):
            time, end = self.time(number), self.time(following)
            if end <= start:
                continue
            own = self._infos[number]
            planes = _planes(self.files[number], own.form, converter(own.width, own.height))
            if self._turns:
                planes = tuple(upright(plane, own) for plane in planes)
            yield Frame(planes, form, time, end - time)


class AnimatedWebP(Clip):
    def __init__(self, path: Path, name: str) -> None:
        self.name, self._path = name, path
        delays = []
        for array, milliseconds in self._pages():
            delays.append(milliseconds)
            frame = Frame.from_array(array)
        with reading_image(path), Image.open(path) as image:
            plays = image.info.get("loop", 0)
        info = StreamInfo(frame.width, frame.height, frame.form, plays=plays)
        self.info = with_metadata(info, path)
        pts = [0, *accumulate(delays[:-1])]
        claimed_rate = Fraction(1000, delays[0])
        self._clock = Clock.from_pts(pts, Fraction(1, 1000), claimed_rate, delays[-1])
        self.rate, self.duration = self._clock.rate, self._clock.end
        self.variable_rate = not self._clock.constant

    def _pages(self) -> Iterator[tuple[np.ndarray, int]]:
        import imageio.v3 as imageio

        with (
            reading_image(self._path),
            self._path.open("rb") as handle,
            imageio.imopen(handle, "r", plugin="pillow") as file,
        ):
            for number, array in enumerate(file.iter()):
                # Browsers show a frame with no delay for a tenth of a second.
                yield array, file.metadata(index=number).get("duration") or 100

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        for number, (array, _) in enumerate(self._pages()):
            time, end = self._clock.time(number), self._clock.time(number + 1)
            if end > start:
                yield Frame.from_array(array, time, end - time)

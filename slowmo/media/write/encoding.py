"""Choosing the codec and pixel format that keep most of a picture in a given kind of file."""

import functools
import math
from dataclasses import dataclass, field, replace
from fractions import Fraction

import av

from slowmo.errors import SlowmoError, UsageError
from slowmo.frame import UNSPECIFIED, Levels, PixelFormat
from slowmo.media.clip import StreamInfo
from slowmo.media.pixels import BT709, format_name
from slowmo.media.read.exif import EXIF_NAMES, ICC_PROFILE
from slowmo.media.read.sidedata import STEREO
from slowmo.media.stack import INTERVAL, SCALE
from slowmo.media.write import codecs
from slowmo.media.write.availability import check_installed, why_unavailable
from slowmo.timeline import ONE

_MP4_CODECS = ("h264", "hevc", "vp9", "av1", "h264_nvenc", "hevc_nvenc", "av1_nvenc")
_CODECS_HELD = {
    ".mp4": _MP4_CODECS,
    ".mov": ("h264", "hevc", "prores", "dnxhr", "h264_nvenc", "hevc_nvenc"),
    ".mkv": ("ffv1", *_MP4_CODECS, "prores", "dnxhr"),
    ".webm": ("vp9", "av1", "av1_nvenc"),
}
_BT2020 = 9
_HDR_TRANSFERS = (16, 18)
_MOST_MATROSKA_FPS = 1000
_LEVEL_51_MACROBLOCKS, _LEVEL_51_MACROBLOCK_RATE = 36_864, 983_040
MOST_FPS = {".gif": Fraction(50), ".webp": Fraction(90), ".apng": Fraction(90)}
"""Browsers show a frame of 10 ms or less for 100 ms."""
_MOST_WEBP_SIDE = 16383
RAW = "rawvideo"


@dataclass(frozen=True)
class Request:
    """The user's wishes for the encoder."""

    kind: str
    """A destination's kind."""
    codec: str | None = None
    crf: float | None = None
    lossless: bool = False
    profile: str | None = None
    keep_metadata: bool = False
    piped: bool = False

    def __post_init__(self) -> None:
        if self.codec:
            object.__setattr__(self, "codec", codecs.canonical_name(self.codec))
        held = _CODECS_HELD.get(self.kind, ())
        if not held and (self.codec or self.crf is not None):
            raise UsageError(f"--codec and --crf are for {', '.join(_CODECS_HELD)} files only.")
        if self.codec and self.codec not in held:
            raise UsageError(
                f"A {self.kind} file can't hold '{self.codec}': choose {', '.join(held)}."
            )
        if self.lossless and self.kind == ".gif":
            raise UsageError("A GIF can't be lossless: write .mkv or a folder of images.")
        if self.lossless and self.codec and not codecs.CODECS[self.codec].lossless:
            raise UsageError(f"{self.codec} has no lossless mode here: choose ffv1, h264 or hevc.")
        if self.crf is not None and (
            self.lossless or self.profile or self.codec in ("ffv1", "prores", "dnxhr")
        ):
            raise UsageError(
                "--crf has no meaning for --lossless, ffv1, prores or dnxhr: leave it out."
            )
        if self.crf is not None and not 0 <= self.crf <= 51:
            raise UsageError(f"--crf must be from 0 to 51, not {self.crf}.")
        if self.profile is not None:
            self._check_profile(self.profile)

    def _check_profile(self, typed: str) -> None:
        object.__setattr__(self, "profile", codecs.canonical_profile(typed))
        if self.lossless or not self.editing_codecs:
            raise UsageError("--profile is for prores and dnxhr in .mov or .mkv: leave it out.")
        choices = {name: codecs.CODECS[name].profiles for name in self.editing_codecs}
        if not any(self.profile in profiles for profiles in choices.values()):
            listed = "; ".join(f"{', '.join(each)} for {name}" for name, each in choices.items())
            raise UsageError(f"There is no profile '{typed}' here: choose {listed}.")

    @property
    def editing_codecs(self) -> list[str]:
        """Those with profiles that the other wishes allow."""
        names = [self.codec] if self.codec else _CODECS_HELD.get(self.kind, ())
        return [name for name in names if codecs.CODECS[name].profiles]


@dataclass(frozen=True)
class Encoding:
    """How frames will be stored."""

    kind: str
    codec: str
    info: StreamInfo
    """As written, after any turning and stretching."""
    encoder: str = ""
    pixel_format: str = ""
    options: dict[str, str] = field(default_factory=dict)
    losses: tuple[str, ...] = ()
    """What the source has that this can't hold."""
    keep_metadata: bool = False

    @property
    def is_video(self) -> bool:
        return self.kind in _CODECS_HELD

    @property
    def for_editing(self) -> bool:
        return self.codec in codecs.CODECS and bool(codecs.CODECS[self.codec].profiles)


def check_rate(kind: str, rate: Fraction) -> None:
    if kind in (".mkv", ".webm") and rate > _MOST_MATROSKA_FPS:
        raise SlowmoError(
            f"A {kind} file can't time {float(rate):g} fps: write .mp4, or give --slow or --fps."
        )


def playback_warning(encoding: Encoding, rate: Fraction) -> str | None:
    """For H.264 beyond level 5.1, the highest that Windows documents for its decoder."""
    info = encoding.info
    macroblocks = math.ceil(info.width / 16) * math.ceil(info.height / 16)
    if not encoding.codec.startswith("h264"):
        return None
    if macroblocks > _LEVEL_51_MACROBLOCKS:
        advice = "--slow can't help at this size, but --codec hevc may"
    elif macroblocks * rate > _LEVEL_51_MACROBLOCK_RATE:
        advice = f"use --slow or --fps for at most {_LEVEL_51_MACROBLOCK_RATE // macroblocks} fps"
    else:
        return None
    return (
        f"{info.width}x{info.height} at {float(rate):.5g} fps is beyond H.264 level 5.1, "
        f"which some players refuse: {advice}."
    )


def available_codecs() -> dict[str, str | None]:
    """Each codec's name, with None if its encoder opens here, or else the reason."""
    return {name: why_unavailable(name) for name in codecs.CODECS}


def choose_encoding(request: Request, source: StreamInfo, source_codec: str | None) -> Encoding:
    if request.lossless and source.stack and source.stack.images > 1 and request.kind != ".tif":
        raise UsageError(
            "Only a TIFF holds a stack's slices and channels without loss: write .tif."
        )
    if _goes_raw(request, source):
        encoding = _raw(request, source)
    elif request.kind in _CODECS_HELD:
        encoding = _video(request, source, source_codec)
    else:
        encoding = _plain(request, source)
    encoding = replace(encoding, info=_with_metadata_held(encoding, request.keep_metadata))
    return replace(encoding, losses=_losses(source, encoding), keep_metadata=request.keep_metadata)


def _with_metadata_held(encoding: Encoding, keep_metadata: bool) -> StreamInfo:
    info, codec = encoding.info, encoding.codec
    space = b"GRAY" if info.form.family == "grey" else b"RGB "
    fits = codec in ("png", "webp", "tiff") and (info.icc_profile or b"")[16:20] == space
    packed = codec == "h264" and info.stereo_mode in codecs.FRAME_PACKING
    return replace(
        info,
        icc_profile=info.icc_profile if fits else None,
        exif=info.exif if keep_metadata and codec in ("png", "webp") else None,
        stereo_mode=info.stereo_mode if packed or encoding.kind in (".mkv", ".webm") else None,
        stack=info.stack if encoding.kind == ".tif" else None,
    )


@functools.cache
def _pixel_formats(encoder: str) -> set[str]:
    return {known.name for known in av.Codec(encoder, "w").video_formats or ()}


def _is_odd(info: StreamInfo, form: PixelFormat) -> bool:
    return bool(info.width % form.subsampling[0] or info.height % form.subsampling[1])


def _holds_alpha(name: str, kind: str) -> bool:
    return codecs.CODECS[name].alpha and kind != ".mp4"


def _exact_format(name: str, kind: str, info: StreamInfo) -> tuple[str, str] | None:
    """The encoder and pixel format with which a codec stores these very samples, if it can."""
    codec, form = codecs.CODECS[name], info.form
    if not codec.lossless or form.bits == 32 or (codec.even_only and _is_odd(info, form)):
        return None
    if form.alpha and not _holds_alpha(name, kind):
        return None
    if name == "vp9" and format_name(form) not in ("yuv420p", "yuva420p", "yuv444p", "gbrp"):
        return None
    layout = format_name(form)
    encoder = "libx264rgb" if name == "h264" and layout == "gbrp" else codec.encoder
    candidates = (layout, {"gbrp": "bgr0", "gbrap": "bgra", "ya16le": "gbrap16le"}.get(layout, ""))
    return next(((encoder, c) for c in candidates if c in _pixel_formats(encoder)), None)


def _default_codec(request: Request, source: StreamInfo, source_codec: str | None) -> str:
    kind, form, own = request.kind, source.form, codecs.canonical_name(source_codec or "")
    if request.profile:
        names = [n for n in request.editing_codecs if request.profile in codecs.CODECS[n].profiles]
        return own if own in names else names[0]
    if kind == ".webm":
        return "av1" if form.bits > 8 and not form.alpha else "vp9"
    if kind == ".mov" and (form.alpha or own in ("prores", "dnxhr")):
        return "prores" if form.alpha else own
    if kind == ".mkv" and (form.alpha or form.bits > 12):
        return "ffv1"
    return "hevc" if form.bits > 8 else "h264"


def _lossless_codec(request: Request, source: StreamInfo) -> str:
    names = [request.codec] if request.codec else list(_CODECS_HELD[request.kind])
    if source.pixel_aspect != 1 or source.mastering_display:
        names.sort(key=lambda name: name == "ffv1")  # It would lose those.
    for name in names:
        if _exact_format(name, request.kind, source):
            return name
    advice = ".tif or a folder" if not _exact_format("ffv1", ".mkv", source) else ".mkv with ffv1"
    raise SlowmoError(
        f"{request.codec or request.kind} can't hold {source.width}x{source.height} "
        f"{format_name(source.form)} without loss: write {advice}."
    )


def _as_yuv(form: PixelFormat) -> PixelFormat:
    if form.family == "yuv":
        return form
    return replace(
        form,
        family="yuv",
        full_range=False,
        matrix=_BT2020 if form.primaries == _BT2020 else BT709,
        primaries=BT709 if form.primaries == UNSPECIFIED else form.primaries,
        transfer=BT709 if form.transfer == UNSPECIFIED else form.transfer,
        array_type=None,
    )


def _lossy_format(name: str, kind: str, info: StreamInfo, profile: str | None) -> PixelFormat:
    """4:2:0 wherever the size allows, because that is what every player decodes."""
    codec, source = codecs.CODECS[name], info.form
    deep = 10 if 10 in codec.depths else 8
    form = replace(
        _as_yuv(source),
        bits=source.bits if source.bits in codec.depths else deep,
        alpha=source.alpha and _holds_alpha(name, kind),
        subsampling=(2, 2),
    )
    if profile:
        full = profile in codecs.FULL_CHROMA_PROFILES
        bits = 8 if name == "dnxhr" and profile in codecs.EIGHT_BIT_DNXHR else 10
        form = replace(form, bits=bits, alpha=form.alpha and full, full_range=False)
        return replace(form, subsampling=(1, 1) if full else (2, 1))
    return replace(form, subsampling=(1, 1)) if codec.even_only and _is_odd(info, form) else form


def _as_shown(info: StreamInfo, turn: bool, stretch: bool) -> StreamInfo:
    """Put into the pixels what the file can't state beside them."""
    if stretch and info.pixel_aspect != 1:
        width = max(2, 2 * round(info.width * info.pixel_aspect / 2))
        info = replace(info, width=width, pixel_aspect=ONE)
    if turn and info.swaps_sides and len(set(info.form.subsampling)) > 1:
        info = replace(info, form=replace(info.form, subsampling=(1, 1)))
    return info.autorotated() if turn else info


def _video(request: Request, source: StreamInfo, source_codec: str | None) -> Encoding:
    kind = request.kind
    if request.lossless:
        name = _lossless_codec(request, source)
    else:
        name = request.codec or _default_codec(request, source, source_codec)
    check_installed(name)
    codec = codecs.CODECS[name]
    profile = request.profile or codecs.default_profile(name, source.form)
    least_width, least_height = codecs.LEAST_DNXHR_SIZE
    if name == "dnxhr" and (source.width < least_width or source.height < least_height):
        raise SlowmoError(
            f"dnxhr needs at least {least_width}x{least_height} pixels, and this is "
            f"{source.width}x{source.height}: choose prores."
        )
    holds_aspect = kind in (".mp4", ".mov") or codec.states_aspect
    info = _as_shown(source, kind == ".webm", not holds_aspect and not request.lossless)
    if not holds_aspect:
        info = replace(info, pixel_aspect=ONE)
    if not codec.states_hdr:
        info = replace(info, mastering_display=None, content_light=None)
    if name == "ffv1" and not _exact_format(name, kind, info):
        info = replace(info, form=replace(info.form, bits=16, array_type=None))
    exact = _exact_format(name, kind, info) if request.lossless or name == "ffv1" else None
    if exact is None:
        info = replace(info, form=_lossy_format(name, kind, info, profile))
    encoder, pixel_format = exact or (codec.encoder, format_name(info.form))
    if name.endswith("_nvenc") and info.form.bits > 8:
        pixel_format = "p010le" if info.form.subsampling == (2, 2) else "yuv444p16le"
    options = codecs.options(name, info, request.crf, request.lossless, profile)
    return Encoding(kind, name, info, encoder, pixel_format, options)


def _raw_format(form: PixelFormat) -> PixelFormat:
    """What y4m and uncompressed Matroska can hold."""
    bits = form.bits if form.bits in (8, 9, 10, 12) else 16
    form = form if form.family == "grey" else _as_yuv(form)
    subsampling = form.subsampling if form.subsampling in ((2, 1), (2, 2)) else (1, 1)
    return replace(form, bits=bits, alpha=False, array_type=None, subsampling=subsampling)


def _goes_raw(request: Request, source: StreamInfo) -> bool:
    """A pipe has room to spare, so by default no time goes on encoding and decoding."""
    if not request.piped or request.kind != ".mkv" or source.form.alpha:
        return False
    return not (request.codec or request.profile or request.lossless) and request.crf is None


def _raw(request: Request, source: StreamInfo) -> Encoding:
    a, b, _, c, d, *_ = source.display_matrix or (0,) * 9
    # Players turn a Matroska picture as its tag says, but don't mirror it.
    info = _as_shown(source, turn=a * d < b * c, stretch=True)
    info = replace(info, form=_raw_format(info.form), mastering_display=None, content_light=None)
    return Encoding(request.kind, RAW, info, RAW, format_name(info.form))


def _plain(request: Request, source: StreamInfo) -> Encoding:
    """GIF, y4m and images, which state little beside the pixels."""
    kind = request.kind
    info = _as_shown(source, turn=True, stretch=kind != ".y4m" and not request.lossless)
    form = info.form
    if kind == ".y4m":
        codec, form = "y4m", _raw_format(form)
        pixel_format = format_name(form)
    else:
        info = replace(info, pixel_aspect=ONE)
        eight_bit_rgb = kind in (".gif", ".webp")
        depths = (8,) if kind == ".apng" else (8, 32)
        form = replace(
            form,
            family="grey" if form.family == "grey" and not eight_bit_rgb else "rgb",
            bits=8 if eight_bit_rgb else form.bits if form.bits in depths else 16,
            array_type=form.array_type if kind not in MOST_FPS else None,
            subsampling=(1, 1),
            full_range=True,
            matrix=UNSPECIFIED,
        )
        codec = (
            kind[1:] if eight_bit_rgb else "tiff" if kind == ".tif" or form.bits == 32 else "png"
        )
        pixel_format = {"gif": "bgra", "tiff": format_name(form)}.get(codec) or _png_format(form)
    if request.lossless and kind in MOST_FPS and form.bits < source.form.bits:
        raise SlowmoError(f"{kind} can't hold {source.form.bits} bits without loss: write .tif.")
    if kind == ".webp" and max(info.width, info.height) > _MOST_WEBP_SIDE:
        raise SlowmoError(f"A WebP has at most {_MOST_WEBP_SIDE} pixels a side: write .apng.")
    info = replace(info, form=form, mastering_display=None, content_light=None)
    options = {"lossless": "1"} if request.lossless and codec == "webp" else {}
    return Encoding(kind, codec, info, codec, pixel_format, options)


def _png_format(form: PixelFormat) -> str:
    names = {
        "grey": ("gray", "gray16be", "ya8", "ya16be"),
        "rgb": ("rgb24", "rgb48be", "rgba", "rgba64be"),
    }
    return names[form.family][2 * form.alpha + (form.bits > 8)]


def _losses(source: StreamInfo, encoding: Encoding) -> tuple[str, ...]:
    before, info = source.form, encoding.info
    after = info.form
    held: dict[str, object] = {ICC_PROFILE: info.icc_profile, STEREO: info.stereo_mode}
    held |= dict.fromkeys(EXIF_NAMES, info.exif) | dict.fromkeys((SCALE, INTERVAL), info.stack)
    losses = [name for name in dict.fromkeys(source.extras) if not held.get(name)]
    if source.stack and source.stack.images > 1 and not info.stack:
        losses.append("the slices and channels, which become one projection (.tif keeps them)")
    if before.alpha and not after.alpha:
        keepers = (
            "profile 4444 keeps" if encoding.codec == "prores" else ".mov, .mkv and .webm keep"
        )
        losses.append(f"transparency, which becomes black ({keepers} it)")
    if before.is_stretched_for(after):
        fate = "clipped to 0..1" if before.levels == Levels() else "stretched to fit"
        losses.append(f"values as they are: they are {fate} (.tif keeps them)")
    elif after.bits < before.bits:
        losses.append(f"{before.bits}-bit depth, which becomes {after.bits} (.mkv keeps it)")
    if before.transfer in _HDR_TRANSFERS and encoding.codec in ("gif", "tiff", "y4m", "webp"):
        losses.append("the HDR colour tags, so the picture will look washed out")
    if source.mastering_display and not info.mastering_display:
        losses.append("the HDR10 mastering data (hevc and av1 keep it)")
    unstretched = source.width * source.height == info.width * info.height
    if source.pixel_aspect != 1 == info.pixel_aspect and unstretched:
        losses.append(f"the pixel aspect ratio of {source.pixel_aspect}")
    return tuple(losses)

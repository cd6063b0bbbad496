"""One frame as the bytes of a PNG, WebP or TIFF file."""

import io
import struct
import zlib
from fractions import Fraction
from typing import Any

import av
from PIL import Image

from slowmo.frame import UNSPECIFIED, Frame
from slowmo.media.clip import StreamInfo
from slowmo.media.write.convert import FrameConverter
from slowmo.media.write.encoding import Encoding

PNG_HEADER_END = 33
"""The signature and IHDR, which other chunks follow."""


def png_chunk(name: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + name + content + zlib.crc32(name + content).to_bytes(4)


def encoded_image(codec: str, frame: av.VideoFrame, **options: str) -> bytes:
    encoder: Any = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, frame.format.name
    for name in ("color_range", "colorspace", "color_primaries", "color_trc"):
        setattr(encoder, name, getattr(frame, name))
    encoder.sample_aspect_ratio, encoder.options = Fraction(1), options
    return bytes((encoder.encode(frame) + encoder.encode(None))[0])


def _png(frame: av.VideoFrame, info: StreamInfo) -> bytes:
    chunks = png_chunk(b"eXIf", info.exif) if info.exif else b""
    if info.icc_profile:
        frame.color_primaries = frame.color_trc = UNSPECIFIED  # Their chunks would overrule it.
        chunks += png_chunk(b"iCCP", b"ICC\0\0" + zlib.compress(info.icc_profile))
    image = encoded_image("png", frame, compression_level="2", pred="up")
    return image[:PNG_HEADER_END] + chunks + image[PNG_HEADER_END:]


def image_file(frame: Frame, converter: FrameConverter, encoding: Encoding) -> bytes:
    if encoding.codec == "png":
        return _png(converter.av_frame(frame), encoding.info)
    file = io.BytesIO()
    if encoding.codec == "webp":
        # Quick settings, as the encoder shares the processor with the model.
        settings: dict[str, Any] = {"quality": 90, "method": 0}
        if encoding.options.get("lossless"):
            settings = {"lossless": True, "exact": True, "quality": 0, "method": 1}
        Image.fromarray(converter.frame(frame).to_array()).save(file, "WEBP", **settings)
    else:
        from slowmo.media.write.tiff import write_image  # Slow to import, and seldom needed.

        write_image(file, converter.frame(frame), encoding.info)
    return file.getvalue()

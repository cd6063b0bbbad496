"""Reading the image that marks the areas to keep still."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from slowmo.errors import UsageError
from slowmo.job.failures import check_readable
from slowmo.media.clip import StreamInfo, reading_image
from slowmo.media.read.autorotate import upright

_SHAPE_TOLERANCE = 0.02


def _marks(image: Image.Image) -> Image.Image:
    """From 0 to 255: the alpha of an image with transparent parts, or else its grey."""
    if image.has_transparency_data:
        alpha = image.convert("RGBA").getchannel("A")
        if np.asarray(alpha).min() < 128:
            return alpha
    if image.mode[0] in "IF":  # Pillow would clip these to 8 bits.
        values = np.asarray(image)
        return Image.fromarray(values > values.max() / 2).convert("L")
    return image.convert("L")


def read_mask(path: Path, info: StreamInfo) -> np.ndarray:
    """Booleans of the stored frame's size, from a mask drawn on the picture as it is shown."""
    check_readable(path)
    with reading_image(path), Image.open(path) as image:
        marks = _marks(ImageOps.exif_transpose(image))
    shown = info.autorotated()
    widths = (marks.height * shown.width * a / shown.height for a in (1, shown.pixel_aspect))
    if all(abs(marks.width - width) > max(1, _SHAPE_TOLERANCE * width) for width in widths):
        raise UsageError(
            f"{path} is {marks.width}x{marks.height}, but the picture is shown as "
            f"{round(shown.width * shown.pixel_aspect)}x{shown.height}: give a mask of that shape."
        )
    mask = np.zeros((info.height, info.width), bool)
    resized = marks.resize((shown.width, shown.height), Image.Resampling.BOX)
    upright(mask, info)[:] = np.asarray(resized) >= 128
    return mask

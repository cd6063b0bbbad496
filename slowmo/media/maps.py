"""Files of flow, depth and camera intrinsics."""

import re
import struct
from pathlib import Path

import numpy as np
from PIL import Image

from slowmo.errors import SlowmoError
from slowmo.frame import Frame
from slowmo.media.clip import reading_image
from slowmo.media.pixels import to_av
from slowmo.media.write.stills import encoded_image

FLOW_SUFFIXES, DEPTH_SUFFIXES = (".flo", ".npz", ".npy"), (".png", ".npy")
_FLO_HEADER = struct.Struct("<4sii")
_FLO_MAGIC, _FLO_UNKNOWN = b"PIEH", 1e9
_DEPTH_LEVELS_A_METRE = 256


def write_flow(path: Path, flow: np.ndarray) -> None:
    """H x W x 2, as a Middlebury .flo file."""
    with path.open("wb") as file:
        file.write(_FLO_HEADER.pack(_FLO_MAGIC, flow.shape[1], flow.shape[0]))
        file.write(np.ascontiguousarray(flow, "<f4").data)


def write_exr(path: Path, channels: np.ndarray) -> None:
    """H x W, or H x W x 3 as R, G and B, in 32-bit floats."""
    frame = to_av(Frame.from_array(channels.astype("float32")))
    path.write_bytes(encoded_image("exr", frame, compression="zip16", format="float"))


def _array(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.asarray(np.load(path), "float32")
    with np.load(path) as stored:
        (only,) = stored.values()
    return np.asarray(only, "float32")


def read_flow(path: Path) -> np.ndarray:
    """H x W x 2, with NaN where it is unknown."""
    try:
        if path.suffix.lower() == ".flo":
            content = path.read_bytes()
            _, width, height = _FLO_HEADER.unpack_from(content)
            flow = np.frombuffer(content, "<f4", offset=_FLO_HEADER.size).reshape(height, width, 2)
        else:
            flow = _array(path)
        flow.reshape(*flow.shape[:2], 2)
    except Exception:  # NumPy's readers raise errors of many types for a broken file.
        raise SlowmoError(
            f"{path} is not a flow: give a .flo file, or one H x W x 2 array."
        ) from None
    return np.where(np.abs(flow) < _FLO_UNKNOWN, flow, np.nan)


def read_depth(path: Path) -> np.ndarray:
    """H x W in metres, with 0 where it is unknown. A PNG file is 16-bit, as KITTI's are."""
    with reading_image(path):
        if path.suffix.lower() != ".png":
            depth = np.nan_to_num(_array(path), posinf=0)
        else:
            with Image.open(path) as image:
                depth = np.asarray(image, "float32") / _DEPTH_LEVELS_A_METRE
                if not image.mode.startswith("I"):
                    raise SlowmoError(f"{path} is not a depth map: save it as 16-bit grey.")
    if depth.ndim != 2:
        raise SlowmoError(f"{path} is not a depth map: give one H x W array.")
    return depth


def read_intrinsics(path: Path) -> np.ndarray:
    """A 3 x 3 camera matrix, from nine numbers as people and programs write them."""
    layout = "give nine numbers: fx 0 cx, 0 fy cy, 0 0 1"
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise SlowmoError(f"{path} can't be read ({error.strerror}): check the path.") from None
    except UnicodeError:
        raise SlowmoError(f"{path} is not UTF-8 text: save it as that.") from None
    text = re.sub(r"(#|%|//).*", "", text).replace("\N{MINUS SIGN}", "-")
    # Digits inside a name, such as K_02 or float32, are not values.
    numbers = re.findall(r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])", text)
    if len(numbers) != 9:
        commas = ", with decimal points and not commas" * (len(numbers) > 9 and "," in text)
        raise SlowmoError(f"{path} holds {len(numbers)} numbers: {layout}{commas}.")
    matrix = np.array(numbers, float).reshape(3, 3)
    # MATLAB stores the transpose, which the zeros give away.
    matrix = matrix.T if not matrix[:2, 2].any() else matrix
    pinhole = np.allclose([matrix[1, 0], *matrix[2]], [0, 0, 0, 1])
    if not (pinhole and np.isfinite(matrix).all() and (matrix.diagonal() > 0).all()):
        raise SlowmoError(f"{path} is not a camera matrix: {layout}.")
    return matrix

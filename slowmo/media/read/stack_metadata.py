"""A TIFF stack's axes, scale and names, from its ImageJ, OME or tifffile description."""

import math
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from slowmo.errors import SlowmoError
from slowmo.media.clip import Clip
from slowmo.media.stack import Stack

# Lists of what is safe, as descriptions can also say who made them and where.
_IMAGEJ_KEYS = (
    *("unit", "yunit", "zunit", "tunit", "spacing", "finterval", "xorigin", "yorigin", "zorigin"),
    *("mode", "min", "max", "loop", "cf", "c0", "c1", "vunit", "Ranges", "LUTs"),
)
_OME_PIXELS = ("PhysicalSize", "TimeIncrement", "SignificantBits")
_OME_CHANNEL = ("Name", "Color", "Fluor", "ExcitationWavelength", "EmissionWavelength")


def _imagej(file: Any, stack: Stack) -> Stack:
    found = file.imagej_metadata
    metadata = {key: found[key] for key in _IMAGEJ_KEYS if key in found}
    labels = found.get("Labels") or []
    # Labels that are the same in every frame name its channels.
    if labels and list(labels) == list(labels[: stack.images]) * (len(labels) // stack.images):
        metadata["Labels"] = list(labels[: stack.images])
    page = file.pages.first
    # Other programs write its description on samples that ImageJ's own format can't hold.
    fits = page.dtype.char in ("B" if page.samplesperpixel > 1 else "BHhf")
    if not fits:
        return replace(stack, metadata={k: v for k, v in metadata.items() if k.islower()})
    return replace(stack, kind="imagej", metadata=metadata)


def _ome(file: Any, stack: Stack) -> Stack:
    pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
    if pixels is None:
        return stack
    metadata: dict[str, Any] = {k: v for k, v in pixels.items() if k.startswith(_OME_PIXELS)}
    channels = [dict(channel.items()) for channel in pixels.iterfind("{*}Channel")]
    if len(channels) == dict(zip(stack.axes[1:], stack.shape, strict=True)).get("C", 1):
        keys = [key for key in channels[0] if key.startswith(_OME_CHANNEL)]
        metadata["Channel"] = {
            key: [each[key] for each in channels] for key in keys if all(key in c for c in channels)
        }
    planes = [plane for plane in pixels.iterfind("{*}Plane") if plane.get("DeltaT")]
    times = {int(plane.attrib["TheT"]): float(plane.attrib["DeltaT"]) for plane in planes[::-1]}
    if "TimeIncrement" not in metadata and len(times) > 1:
        metadata["TimeIncrement"] = np.median(np.diff(sorted(times.values())))
        metadata["TimeIncrementUnit"] = planes[0].get("DeltaTUnit", "s")
    return replace(stack, kind="ome", metadata=metadata)


def _sizes(file: Any) -> list[tuple[str, int]]:
    """The axes that pages follow, slowest first, if they are longer than 1."""
    dimensions = file.pages.first.ndim
    if file.is_imagej:
        keys = {"T": "frames", "Z": "slices", "C": "channels"}
        sizes = [(axis, file.imagej_metadata.get(key, 1)) for axis, key in keys.items()]
    elif file.is_ome:
        series = file.series[0]
        sizes = list(zip(series.axes, series.shape, strict=True))[:-dimensions]
    else:
        described = (file.shaped_metadata or [{}])[0]
        shape = described.get("shape", ())[:-dimensions]
        sizes = list(zip(described.get("axes") or "Q" * len(shape), shape, strict=False))
    return [(axis, size) for axis, size in sizes if size > 1]


def _page_numbers(file: Any, name: str, count: int) -> np.ndarray:
    """Of each image in the order of the axes; -1 if it is not in this file."""
    if not file.is_ome or file.is_imagej:
        return np.arange(count)
    if sum(len(series) == len(file.series[0]) for series in file.series) > 1:
        raise SlowmoError(f"{name} holds several positions: save each as its own stack.")
    return np.array([-1 if page is None else page.index for page in file.series[0]])


def read_stack(file: Any, clip: Clip, page_count: int) -> tuple[Stack, np.ndarray]:
    """Also gives a row of page numbers for each whole frame."""
    sizes, name, rate = _sizes(file), clip.name, clip.rate
    axes, shape = "".join(axis for axis, _ in sizes), [size for _, size in sizes]
    stack = Stack("plain", rate, "Z" if axes == "Z" else "T")
    order = np.arange(page_count)[:, None]
    if len(sizes) > 1:
        along = next((axes.index(axis) for axis in "TZ" if axis in axes), None)
        if along is None:
            raise SlowmoError(f"{name} doesn't say which axis is time: save it as ImageJ or OME.")
        order = _page_numbers(file, name, math.prod(shape)).reshape(shape)
        order = np.moveaxis(order, along, 0)
        axes = axes[along] + axes[:along] + axes[along + 1 :]
        stack, order = Stack("plain", rate, axes, order.shape[1:]), order.reshape(len(order), -1)
        whole = ((order >= 0) & (order < page_count)).all(1)
        if not whole.all():
            clip.note_damage("lacks some of its images, or keeps them in other files")
        order = order[np.logical_and.accumulate(whole)]
    if file.is_imagej or file.is_ome:
        stack = (_imagej if file.is_imagej else _ome)(file, stack)
    page, interval = file.pages.first, stack.metadata.pop(stack.interval_key, None)
    step = -1 if page.tags.valueof("Orientation", 1) > 4 else 1
    resolution = (page.resolution[::step], int(page.resolutionunit))
    return replace(stack, interval=interval and float(interval), resolution=resolution), order

"""The motion between two frames, checked against their pixels."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import torch
from torch import Tensor

from slowmo.frame import Frame, PixelFormat
from slowmo.model.engine import EncodedFrame, Engine, Pair
from slowmo.model.kernels.cpu import fused
from slowmo.model.ops.planes import SampleRange
from slowmo.model.ops.warp import resize_flow
from slowmo.model.slowmonet.blocks import CELL
from slowmo.model.slowmonet.flow import luma
from slowmo.model.slowmonet.net import Paths
from slowmo.render.alpha import warpable
from slowmo.render.camera import CameraMotion, camera_motion
from slowmo.render.layers import masks
from slowmo.render.layers.masks import cell_means
from slowmo.render.view import Box, View, rgb_view

_WRONG = 0.08
"""A cell whose mean error is this share of the full scale is plainly wrong."""
_FEWEST_FITS = 6
_SMALLEST_PATTERN = 2
"""A radius in cells."""


class Prepared(NamedTuple):
    view: View
    encoded: EncodedFrame


@dataclass(frozen=True)
class Match:
    first: View
    second: View
    pair: Pair
    flow: Tensor
    """The pair's, on the CPU."""
    camera: CameraMotion
    error: Tensor
    """At the view's size: how far the first frame is from the second one, warped onto it."""

    @property
    def confidence(self) -> float:
        """From 1 down to 0, which is for a tenth of the picture or more plainly wrong."""
        wrong = (cell_means(self.error) / _WRONG).clamp(max=1).square().mean()
        return max(0.0, 1 - 10 * float(wrong))


def sample_range(form: PixelFormat) -> SampleRange:
    rgb = form.family == "rgb"
    return SampleRange(form.peak, rgb and not form.alpha, form.colours if rgb else 1)


@fused
def _grey(rgb: Tensor) -> Tensor:
    return luma(rgb[None])[0, 0]


def view_of(frame: Frame, box: Box, size: tuple[int, int]) -> View:
    """`frame` is already cropped to `box`."""
    rgb = rgb_view(frame, size)
    return View(frame, box, warpable(frame), rgb, _grey(rgb))


def encode(engine: Engine, view: View) -> Prepared:
    return Prepared(view, engine.prepare(view.planes, view.rgb, sample_range(view.frame.form)))


def prepare(engine: Engine, frame: Frame, box: Box | None = None, zoom: float = 1) -> Prepared:
    """A part of a frame is seen at the scale of the whole, times `zoom`."""
    whole, size = Box(0, frame.height, 0, frame.width), engine.view_size(frame.height, frame.width)
    if box not in (None, whole) or zoom != 1:
        frame = (box or whole).crop(frame)
        shares = frame.height / whole.bottom, frame.width / whole.right
        rows, columns = (
            max(4, round(zoom * s * n / CELL)) for s, n in zip(shares, size, strict=True)
        )
        size = CELL * rows, CELL * columns
    return encode(engine, view_of(frame, box or whole, size))


@fused
def _error(own: Tensor, other: Tensor, flow: Tensor) -> Tensor:
    return (own - masks.warped(other[None], flow)[0]).abs()


def _unaliased(own: View, other: View, flow: Tensor, camera: CameraMotion) -> Tensor:
    """Stripes match one period off just as well. Where the camera's motion fits too, it wins."""
    astray = (flow - camera.flow).abs().amax(0)
    x, y = at = CELL * masks.places(masks.erode(astray > 0.5, _SMALLEST_PATTERN)) + 1
    if camera.share < 0.3 or not len(x):
        return flow
    there = at + masks.sample_flow(camera.flow, at, own.grey.shape)
    miss = (own.grey[y, x] - masks.sample(other.grey[None], there, own.grey.shape)[0]).abs()
    contrast = (
        own.grey[y, x] - masks.sample(own.grey[None], at + CELL + 1, own.grey.shape)[0]
    ).abs()
    if (miss < contrast / 4 - 0.01).sum() < _FEWEST_FITS:
        return flow
    error = cell_means(_error(own.grey, other.grey, camera.flow))
    detail = cell_means((own.grey - own.grey.roll((1, 1), (0, 1))).abs_())
    error, detail = masks.box_blur(torch.stack([error, detail]), _SMALLEST_PATTERN)
    # Around a wrong match the flow is pulled a little off too.
    return flow.where((astray < 0.1) | (error > 0.12 * detail) | (detail < 0.02), camera.flow)


def match(
    engine: Engine, first: Prepared, second: Prepared, camera: CameraMotion | None = None
) -> Match:
    """`camera` is for a crop, whose own motion says little of the camera's. Any grid will do."""
    pair, views = engine.match(first.encoded, second.encoded), (first.view, second.view)
    forward, backward = flow = pair.flow.cpu()
    if camera is None:
        camera = camera_motion(forward)
    else:
        camera = camera._replace(flow=resize_flow(camera.flow[None], forward.shape[1:])[0])
    if engine.is_ours and not (mended := _unaliased(*views, forward, camera)).equal(forward):
        reverse = camera._replace(flow=-masks.warped(camera.flow, -camera.flow))
        flow = torch.stack([mended, _unaliased(*views[::-1], backward, reverse)])
        moved = flow.to(pair.flow.device)
        pair = replace(pair, flow=moved, motion=replace(pair.motion, flow=moved))
    return Match(*views, pair, flow, camera, _error(first.view.grey, second.view.grey, flow[0]))


def without(
    engine: Engine, found: Match, views: tuple[View, View], hidden: Tensor, background: Tensor
) -> Match:
    """For views from which something was removed: there, the flow becomes the background's."""
    first, second = views
    cells = torch.stack([masks.to_cells(mask) for mask in hidden])
    flow = found.flow.where(~masks.dilate(cells, 2)[:, None], background)
    planes = [[plane.to(engine.device) for plane in view.planes] for view in (first, second)]
    moved = flow.to(engine.device)
    grey = torch.stack([first.grey, second.grey])[:, None].to(engine.device)
    motion = replace(cast(Paths, found.pair.motion), flow=moved, grey=grey)
    pair = replace(found.pair, first=planes[0], second=planes[1], motion=motion, flow=moved)
    return Match(first, second, pair, flow, found.camera, _error(first.grey, second.grey, flow[0]))

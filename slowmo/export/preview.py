"""Flow and depth as pictures."""

import numpy as np
import torch
from torch import Tensor

from slowmo.frame import Frame, cast
from slowmo.model.ops.warp import resize, resize_flow
from slowmo.render.view import fit, rgb_view

PANEL_PIXELS = 400_000
FULL_COLOUR = 0.03
"""The motion, as a share of the longer side, at which colour is full. It is the same in every
frame, so that frames can be compared."""

# Baker et al.'s wheel: red, yellow, green, cyan, blue and magenta, with steps to suit the eye.
_STOPS = np.cumsum([0, 15, 6, 4, 11, 13, 6])
_HUES = np.array([[1, 1, 0, 0, 0, 1, 1], [0, 1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1, 0]])


def flow_colours(flow: np.ndarray) -> np.ndarray:
    """2 x H x W to 3 x H x W: white is still, red right, yellow down, cyan left, violet up."""
    turn = np.arctan2(flow[1], flow[0]) / (2 * np.pi) % 1
    hue = np.stack([np.interp(turn * _STOPS[-1], _STOPS, channel) for channel in _HUES])
    strength = np.sqrt(np.hypot(*flow) / (FULL_COLOUR * max(flow.shape[1:]))).clip(0, 1)
    return np.asarray(1 - strength * (1 - hue))


def preview(frame: Frame, flow: Tensor, disparity: Tensor | None) -> Frame:
    """The frame, its flow and any disparity (near is light): stacked if wide, else in a row."""
    rows, columns = (max(16, n - n % 2) for n in fit(frame.height, frame.width, PANEL_PIXELS))
    size = rows, columns
    panels = [rgb_view(frame, size).numpy(), flow_colours(resize_flow(flow, size)[0].numpy())]
    if disparity is not None:
        shade = resize(torch.tanh(disparity / (2 * disparity.mean())), size)
        panels.append(shade[0].expand(3, -1, -1).numpy())
    joined = np.concatenate(panels, 1 if columns > 2 * rows else 2)
    return Frame.from_array(cast(255 * np.moveaxis(joined, 0, 2), np.dtype("uint8")))

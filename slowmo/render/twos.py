"""Evening out a figure that is drawn on twos while the rest of the picture moves on ones."""

from torch import Tensor

from slowmo.model.ops.warp import resize
from slowmo.model.slowmonet.blocks import CELL
from slowmo.render.layers import masks
from slowmo.render.layers.masks import cell_means
from slowmo.render.matching import Match

_UNCHANGED = 0.008
_STEP = 3 / CELL
"""The least that a figure must move to be seen to stutter, in cells."""
_LIMBS = 8
"""In cells."""
_SMALLEST = 0.004
"""The share of the picture that its moving outlines must cover."""


def _held(found: Match) -> Tensor:
    return cell_means((found.first.grey - found.second.grey).abs_()) < _UNCHANGED


def held_figure(
    earlier: Match | None, into: Match, out: Match, later: Match | None
) -> Tensor | None:
    """The cells of the frame between `into` and `out` that skipped their step, if enough did."""
    step = out.flow[0]
    figure = (step.abs().amax(0) > _STEP) & ((step - out.camera.flow).abs().amax(0) > _STEP / 2)
    figure &= into.flow[1].abs().amax(0) < _STEP / 4
    if figure.sum() < _SMALLEST * figure.numel():
        return None
    figure &= _held(into)
    changes = cell_means((out.first.grey - out.second.grey).abs_())
    outlines = figure & (changes > 8 * _UNCHANGED) & (cell_means(out.error) < changes / 3)
    # It is a cadence only if the figure took a like step just before, or is held again just after.
    if earlier is not None:
        outlines &= (earlier.flow[1] + step).abs().amax(0) < step.abs().amax(0) / 2
    elif later is not None:
        x, y = at = masks.places(outlines)
        outlines[y, x] = (
            masks.sample(_held(later)[None], at + step[:, y, x], step.shape[1:])[0] > 0.5
        )
    if not (earlier or later) or outlines.sum() < _SMALLEST * figure.numel():
        return None
    return figure & masks.dilate(outlines, 8)


def redrawn(out: Match, figure: Tensor, halfway: list[Tensor]) -> list[Tensor]:
    """The frame's planes, with the figure taken from those `halfway` between its neighbours."""
    reach = 3 + int(out.flow[0][:, figure].abs().max() / 2)
    # Thin limbs are not found as held, but they lie near what is.
    weight = masks.box_blur(masks.dilate(figure, reach + _LIMBS)[None].float(), 1)[None]
    pairs = zip(out.first.planes, halfway, strict=True)
    return [own.float().lerp(new.float(), resize(weight, own.shape)[0, 0]) for own, new in pairs]

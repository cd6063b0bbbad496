"""From an overlay's edges to all of its pixels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from slowmo.render.layers import masks
from slowmo.render.layers.captions import caption_edges
from slowmo.render.layers.overlay_edges import overlay_edges
from slowmo.render.layers.still_edges import (
    AROUND,
    BOLD,
    EDGE,
    NEAR,
    NOISE,
    EdgeGroups,
    Neighbour,
    flowing_cells,
    lasting_edges,
    moving_cells,
)
from slowmo.render.view import View

_PLAIN_CHANGE = 0.08
_FEWEST_IN_WORD = 100
_MARGIN = 24
"""Pixels of the view."""


def _faint_strokes(edges: Tensor, view: View, neighbours: Sequence[Neighbour]) -> Tensor:
    """Pixels near the edges, amid motion, that standing still explains and the motion doesn't."""
    faint = torch.zeros_like(edges)
    if not edges.any() or (found := flowing_cells(neighbours)) is None:
        return faint
    swept = masks.box_blur(found[1][None].float(), AROUND)[0] > 0.55
    x, y = at = masks.places(
        masks.from_cells(masks.dilate(masks.to_cells(edges), NEAR + 1) & swept)
    )
    own, known = view.rgb[:, y, x], ~masks.dilate(masks.to_cells(edges), 2)
    changes, misses = [], []
    for neighbour in neighbours:
        there = at + masks.sample_flow(masks.inpaint(neighbour.flow, known), at, edges.shape)
        changes.append((own - neighbour.view.rgb[:, y, x]).abs().amax(0))
        misses.append((own - masks.sample(neighbour.view.rgb, there, edges.shape)).abs().amax(0))
    # With one neighbour, a miss may be only the overlay's shadow in it.
    margin = 2 if len(neighbours) > 1 else 12
    faint[y, x] = torch.stack(misses).amin(0) > margin * torch.stack(changes).amax(0) + 0.7 * EDGE
    # One such pixel may be chance, but a stroke has several in a row.
    return faint & (masks.box_blur(faint[None].float(), 1)[0] > 0.3)


def _panels(strokes: Tensor, unchanged: Tensor, neighbours: Sequence[Neighbour]) -> Tensor:
    """The whole of any solid, still object that the strokes are part of, such as a scoreboard."""
    outlines = masks.dilate(lasting_edges(neighbours), 1)
    plain = unchanged & ~outlines
    labels, count = masks.components(plain)
    # Plain sky doesn't change either, but what borders it moves.
    walled, open_ = (
        labels[masks.dilate(side, 1)].bincount(None, count)
        for side in (outlines, ~plain & ~outlines)
    )
    enclosed = open_ < 0.25 * walled
    enclosed[0] = False
    solid = masks.dilate(masks.erode(enclosed[labels] | outlines, 3), 3)
    labels, count = masks.components(solid)
    size, touching = (each.bincount(None, count) for each in (labels.flatten(), labels[strokes]))
    panel = (touching > 0.05 * size) & (size < strokes.numel() / 10)
    panel[0] = False
    return panel[labels]


def _amid_motion(panels: Tensor, neighbours: Sequence[Neighbour]) -> Tensor:
    """In a still scene, any floor or lawn that a caption touches looks like a panel."""
    moving = masks.from_cells(moving_cells([n.flow for n in neighbours]))
    for box in masks.bounding_boxes(panels, 0):
        around = tuple(slice(max(side.start - _MARGIN, 0), side.stop + _MARGIN) for side in box)
        if moving[around][~panels[around]].float().mean() < 0.4:
            panels[box] = False
    return panels


def _boxes(mask: Tensor, unchanged: Tensor) -> Tensor:
    """The inside of any box of which only the outline was found, even if that has gaps."""
    inside, near = torch.zeros_like(mask), masks.dilate(mask, 6)
    for box in masks.bounding_boxes(mask, 2):
        still = unchanged[box]
        outlined = torch.cat([near[box][[0, -1]].flatten(), near[box][:, [0, -1]].flatten()])
        # The rim of a turning wheel stands still too, but is no box, and things move inside it.
        solid = outlined.float().mean() > 0.7 and still[~mask[box]].float().mean() > 0.85
        if solid and still.numel() < mask.numel() / 10:
            inside[box] |= masks.dilate(masks.erode(still | mask[box], 2), 2)
    return inside


def _apart(edges: Tensor, captions: Tensor, view: View, neighbours: Sequence[Neighbour]) -> Tensor:
    """Without the scenery in groups that are mostly a caption's."""
    labels, count = masks.components(masks.dilate(edges, 2))
    beside = edges & ~masks.dilate(captions, 2)
    size, rest = (labels[each].bincount(None, count) for each in (edges, beside))
    apart = edges & (rest > 0.4 * size)[labels]
    if (beside := beside & ~apart).any():  # It may be another line, which changes before this one.
        groups = EdgeGroups(view, beside, neighbours)
        text = groups.letter_like & groups.mostly_still & (groups.strength > BOLD)
        apart[groups.at[1], groups.at[0]] = (text & (groups.size >= _FEWEST_IN_WORD))[groups.label]
    return apart


def overlay_mask(view: View, neighbours: Sequence[Neighbour]) -> Tensor | None:
    """All the pixels of a view's overlays, if it has any."""
    passed, captions = overlay_edges(view, neighbours), caption_edges(view, neighbours)
    if passed is None and captions is None:
        return None
    edges = torch.zeros_like(neighbours[0].still) if captions is None else captions
    if passed is not None:
        passed = passed if captions is None else _apart(passed, captions, view, neighbours)
        edges = edges | passed | _faint_strokes(passed, view, neighbours)
    strokes = masks.erode(masks.dilate(edges, 4), 3)
    change = torch.stack([(view.grey - n.view.grey).abs() for n in neighbours]).amin(0)
    unchanged = change < 2 * NOISE
    solid = _panels(strokes, unchanged, neighbours) | _boxes(strokes, unchanged)
    solid = _amid_motion(solid, neighbours)
    mask = masks.erode(masks.dilate(strokes | solid, 3), 3)
    if captions is None:
        return mask
    # A caption is opaque, so what changes between its strokes is the scene. A logo may not be.
    gaps = (change > _PLAIN_CHANGE) & masks.dilate(captions, 6) & ~masks.dilate(edges, 1)
    return mask & (solid | ~gaps)

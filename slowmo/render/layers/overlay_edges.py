"""Finding captions, logos and game displays: edges that stay while the picture moves past."""

from collections.abc import Sequence
from itertools import permutations

import torch
from torch import Tensor

from slowmo.model.kernels.cpu import fused
from slowmo.model.slowmonet.blocks import CELL
from slowmo.render.layers import masks
from slowmo.render.layers.still_edges import (
    AROUND,
    BOLD,
    NEAR,
    NOISE,
    EdgeGroups,
    Neighbour,
    flowing_cells,
    gradient_at,
    moving_cells,
)
from slowmo.render.view import View

_FEWEST_EDGES, _FEWEST_SWITCHED = 30, 120


@fused
def _changed_cells(grey: Tensor, other: Tensor) -> Tensor:
    return masks.cell_means((grey - other).abs()) > NOISE


def _mistreated(view: View, groups: EdgeGroups, neighbour: Neighbour, flowing: Tensor) -> Tensor:
    """By group: whether motion passes it without carrying it along, and the network suffers."""
    at, size, own = groups.at, view.grey.shape, groups.gradient
    dragged = moving_cells([neighbour.flow])
    passing = neighbour.flow.where(dragged, masks.inpaint(neighbour.flow, masks.erode(flowing, 1)))
    step = masks.sample_flow(passing, at, size)
    moved = gradient_at(neighbour.view, at + step)
    unexplained = (moved - own).abs().sum(0) > 0.6 * own.abs().sum(0)
    # Lettering on a solid panel is safe as it is: the network holds the whole panel still.
    changed = _changed_cells(view.grey, neighbour.view.grey)
    suffers = (dragged | changed)[at[1] // CELL, at[0] // CELL]
    # An edge that slides along itself, like a wheel's rim, looks still without being so.
    across = (own.unflatten(0, (2, -1)) * step[:, None]).sum(0).norm(dim=0)
    crossed = groups.mean(across) > 0.45 * groups.mean(own.norm(dim=0) * step.norm(dim=0))
    return crossed & (groups.mean(unexplained) > 0.45) & (groups.mean(suffers) > 0.3)


def _passed_edges(view: View, neighbours: Sequence[Neighbour]) -> Tensor | None:
    """2 x N: the still edges that the motion around them should have carried away."""
    if (found := flowing_cells(neighbours)) is None:
        return None
    edges, flowing = found
    shares = torch.cat([masks.box_blur(flowing[None].float(), r) for r in (NEAR, AROUND)])
    edges &= masks.from_cells((shares[0] > 0.25) | (shares[1] > 0.35))
    if edges.count_nonzero() < _FEWEST_EDGES:
        return None
    groups = EdgeGroups(view, edges, neighbours)
    near, around = groups.mean(shares[:, groups.at[1] // CELL, groups.at[0] // CELL])
    # A subject that the camera follows is nearly still too. So an overlay is either bold and
    # exactly still, or, if it is faint or translucent, has motion on all sides.
    bold = (groups.strength > BOLD) | ((groups.density > 0.33) & (around > 0.55))
    bold &= groups.exactly_still & groups.letter_like & (groups.size >= 2 * _FEWEST_EDGES)
    surrounded = (near > 0.55) & (around > 0.7) & (groups.size >= _FEWEST_EDGES)
    likely = bold | (surrounded & (groups.letter_like | groups.exactly_still))
    # The rest of a line of lettering may be fainter, or broken up by what passes behind it.
    if likely.any():
        found_near = torch.zeros_like(flowing)
        x, y = groups.at // CELL
        found_near[y[likely[groups.label]], x[likely[groups.label]]] = True
        beside = groups.mean(masks.dilate(found_near, 3)[y, x]) > 0.3
        likely |= beside & (around > 0.6) & (groups.size >= _FEWEST_EDGES // 3)
    for neighbour in neighbours:
        if likely.any():
            likely &= _mistreated(view, groups, neighbour, flowing)
    return groups.at[:, likely[groups.label]]


def _switched_edges(view: View, staying: Neighbour, other: Neighbour) -> Tensor | None:
    """2 x N: bold lettering that lasts on one side of this frame, and is gone on the other."""
    if staying.beyond is None:
        return None
    lasting = staying.still & staying.beyond
    at = masks.places(lasting & ~other.still)
    if at.shape[1] < _FEWEST_SWITCHED:
        return None
    if (gradient_at(view, at).abs().sum(0) > BOLD).sum() < _FEWEST_SWITCHED:
        return None
    x, y = at = masks.places(lasting)
    lasting[y, x] = gradient_at(view, at).abs().sum(0) > BOLD
    groups = EdgeGroups(view, lasting, [staying])
    gone = groups.mean(~other.still[groups.at[1], groups.at[0]]) > 0.6
    switched = (gone & groups.letter_like & groups.exactly_still)[groups.label]
    return groups.at[:, switched] if switched.sum() >= _FEWEST_SWITCHED else None


def overlay_edges(view: View, neighbours: Sequence[Neighbour]) -> Tensor | None:
    found = [_passed_edges(view, neighbours)]
    found += [_switched_edges(view, *pair) for pair in permutations(neighbours, 2)]
    if not (places := [at for at in found if at is not None and at.numel()]):
        return None
    (x, y), edges = torch.cat(places, 1), torch.zeros_like(neighbours[0].still)
    edges[y, x] = True
    return edges

"""A pinhole camera: the flow that its movement causes, and the movement that explains a flow.

Axes point right, down and ahead. A pose is B x 3 x 4, [R | T], and takes a point from one frame's
axes to the other's. Disparity is one over depth. Intrinsics are fx, fy, cx, cy as fractions of the
picture's width and height, so that they hold for a grid of any size.
"""

import torch
from torch import Tensor


def intrinsics_of(matrix: Tensor, height: int, width: int) -> Tensor:
    """From a 3 x 3 camera matrix whose first pixel has its centre at 0, 0."""
    values = torch.stack([matrix[0, 0], matrix[1, 1], matrix[0, 2] + 0.5, matrix[1, 2] + 0.5])
    return values.float() / torch.tensor([width, height] * 2)


def matrix_of(intrinsics: Tensor, height: int, width: int) -> Tensor:
    fx, fy, cx, cy = (intrinsics.cpu() * torch.tensor([width, height] * 2)).tolist()
    return torch.tensor([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])


def focal_lengths(intrinsics: Tensor, size: tuple[int, ...]) -> Tensor:
    """2 x 1 x 1, in pixels of a grid."""
    return torch.stack([intrinsics[0] * size[1], intrinsics[1] * size[0]]).view(2, 1, 1)


def rays(intrinsics: Tensor, size: tuple[int, ...]) -> Tensor:
    """3 x H x W: the point that each pixel sees at depth 1."""
    y, x = ((torch.arange(side, device=intrinsics.device) + 0.5) / side for side in size)
    fx, fy, cx, cy = intrinsics
    x, y = torch.meshgrid((x - cx) / fx, (y - cy) / fy, indexing="xy")
    return torch.stack([x, y, torch.ones_like(x)])


def rotation(axis_angle: Tensor) -> Tensor:
    """B x 3 x 3, from axes whose lengths are the angles (Rodrigues' formula)."""
    angle = (axis_angle.square().sum(1) + 1e-12).sqrt().view(-1, 1, 1)
    eye = torch.eye(3, device=axis_angle.device).expand(len(axis_angle), 3, 3)
    skew = torch.linalg.cross(eye, axis_angle[:, None].expand(-1, 3, -1)) / angle
    return eye + angle.sin() * skew + 2 * (angle / 2).sin().square() * (skew @ skew)


def _moved(disparity: Tensor, pose: Tensor, intrinsics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each pixel's ray before and after the move (x and y only), and its disparity after it."""
    before = rays(intrinsics, disparity.shape[-2:])
    points = pose[:, :, :3] @ before.flatten(1) + pose[:, :, 3:] * disparity.flatten(2)
    points = points.unflatten(2, disparity.shape[-2:])
    ahead = points[:, 2:].clamp(min=0.05)
    return before[:2], points[:, :2] / ahead, disparity / ahead


def rigid_flow(disparity: Tensor, pose: Tensor, intrinsics: Tensor) -> tuple[Tensor, Tensor]:
    """The flow of a scene that stands still, and each pixel's disparity from the new place."""
    before, after, disparity = _moved(disparity, pose, intrinsics)
    return (after - before) * focal_lengths(intrinsics, disparity.shape[-2:]), disparity


def flow_jacobian(places: Tensor, disparity: Tensor, intrinsics: Tensor) -> Tensor:
    """B x 6 x 2 x H x W: the flow for a unit step along each axis, then a unit turn about each."""
    (x, y), near = places.unbind(1), disparity[:, 0]
    zero = torch.zeros_like(x)
    jacobian = [
        *(near, zero, zero, near, -x * near, -y * near),
        *(-x * y, -1 - y * y, 1 + x * x, x * y, -y, x),
    ]
    return torch.stack(jacobian, 1).unflatten(1, (6, 2)) * focal_lengths(intrinsics, x.shape[-2:])


def least_squares(jacobian: Tensor, misses: Tensor, weights: Tensor) -> Tensor:
    """The B x K step along `jacobian` (B x K x C x H x W) that best makes up for the misses."""
    weighted = (jacobian * weights[:, None]).flatten(2)
    normal = weighted @ jacobian.flatten(2).mT
    # Damping keeps what the picture can't tell apart, such as a turn from a sidestep, bounded.
    normal = normal + torch.diag_embed(1e-5 * normal.diagonal(0, 1, 2) + 1e-6)
    step: Tensor = torch.linalg.solve(normal, weighted @ misses.flatten(1)[..., None])
    return step[..., 0]


def along_and_across(flow: Tensor, direction: Tensor) -> Tensor:
    """A flow's parts along and across another; both have x and y on their third axis from last."""
    (x, y), (dx, dy) = flow.unbind(-3), direction.unbind(-3)
    parts = torch.stack([x * dx + y * dy, y * dx - x * dy], -3)
    return parts * torch.rsqrt(dx * dx + dy * dy + 1e-12).unsqueeze(-3)


def improve_pose(
    pose: Tensor,
    disparity: Tensor,
    intrinsics: Tensor,
    flow: Tensor,
    weights: Tensor,
    parallax: Tensor,
) -> Tensor:
    """One Gauss-Newton step towards the pose whose rigid flow is `flow`.

    `weights` has two channels: for misses along `parallax`, and across it.
    """
    before, after, near = _moved(disparity, pose, intrinsics)
    misses = flow - (after - before) * focal_lengths(intrinsics, flow.shape[-2:])
    jacobian = along_and_across(flow_jacobian(after, near, intrinsics), parallax[:, None])
    step = least_squares(jacobian, along_and_across(misses, parallax), weights)
    turned = rotation(step[:, 3:]) @ pose
    return torch.cat([turned[..., :3], turned[..., 3:] + step[:, :3, None]], 2)

"""Ray-traced clips whose depth, camera path and flow are known exactly."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

SCENES = ("corridor", "sidestep", "crossing")
"""A walk ahead, a sideways arc, and a walk ahead while a ball rolls across."""
WALLS = torch.tensor([[-5.0, -4.0, -3.0], [5.0, 1.5, 22.0]])


class Rendered(NamedTuple):
    frames: np.ndarray
    """T x H x W x 3, uint8."""
    depth: np.ndarray
    flow: np.ndarray
    """T x H x W x 2, to the next frame."""
    alone: np.ndarray
    """T x H x W: what moves on its own."""
    to_world: np.ndarray
    """T+1 x 4 x 4."""
    intrinsics: np.ndarray


def _camera(name: str, time: float) -> torch.Tensor:
    wobble = math.sin(0.5 * time)
    if name == "sidestep":
        place, yaw = (-1.6 + 0.16 * time, 0.05 * wobble, 0.03 * time), 0.15 - 0.015 * time
    else:
        place, yaw = (0.5 * math.sin(0.2 * time), 0.04 * wobble, 0.22 * time), 0.05 * wobble
    pitch = 0.02 * math.sin(0.35 * time) - 0.05
    pose = torch.eye(4)
    pose[:3, :3] = torch.tensor([[0, 0, yaw], [0, 0, -pitch], [-yaw, pitch, 0]]).matrix_exp()
    pose[:3, 3] = torch.tensor(place)
    return pose


def render(name: str, count: int = 20, size: tuple[int, int] = (160, 256), seed: int = 0):
    sampler = torch.Generator().manual_seed(seed + 100 * SCENES.index(name))
    noise = torch.rand(1, 3, 48, 48, 48, generator=sampler)
    tints = 0.5 + 0.7 * torch.rand(16, 3, generator=sampler)
    radii = 0.5 + 0.7 * torch.rand(8, generator=sampler)
    across = torch.tensor([-2.4, 2.3, -3.2, 3.0, -1.0, 1.4, 3.5, -1.6])
    ahead = torch.tensor([6.5, 7.5, 10.0, 11.0, 13.0, 15.0, 6.0, 8.0])
    heights = 1.5 - radii - torch.tensor([0, 0, 2.0, 0, 0, 2.5, 2.2, 0])
    centres, speeds = torch.stack([across, heights, ahead], 1), torch.zeros(8, 3)
    if name == "crossing":
        speeds[-1], radii[-1], centres[-1, 1] = torch.tensor([0.16, -0.05, 0.1]), 0.9, 0.6
    height, width = size
    intrinsics = torch.tensor(
        [[0.7 * width, 0, (width - 1) / 2], [0, 0.7 * width, (height - 1) / 2], [0, 0, 1]]
    )

    def trace(time: int, dx: float = 0, dy: float = 0):
        """Each pixel's place, depth, point in the world, colour and the point's speed."""
        y, x = torch.meshgrid(torch.arange(height) + dy, torch.arange(width) + dx, indexing="ij")
        pixels, pose = torch.stack([x, y, torch.ones_like(x)], 2).float(), _camera(name, time)
        rays, eye = pixels @ (pose[:3, :3] @ intrinsics.inverse()).T, pose[:3, 3]
        depth, wall = ((WALLS[:, None, None] - eye) / rays).amax(0).min(2)
        towards, squared = centres + time * speeds - eye, rays.square().sum(2, keepdim=True)
        along = rays @ towards.T
        hits = (
            along - (along**2 - squared * (towards.square().sum(1) - radii**2)).sqrt()
        ) / squared
        nearest, ball = hits.nan_to_num(math.inf).where(along > 0, math.inf).min(2)
        on_ball = nearest < depth
        depth, speed = depth.minimum(nearest), speeds[ball] * on_ball[..., None]
        points = eye + rays * depth[..., None]
        fixed = (points - time * speed)[None, None]
        colour = sum(
            share * F.grid_sample(noise, fixed * scale, "bilinear", "reflection", True)[0, :, 0]
            for share, scale in ((0.4, 0.03), (0.35, 0.09), (0.25, 0.25))
        )
        colour = (1.8 * colour.permute(1, 2, 0) - 0.4) * tints[(ball + 3).where(on_ball, wall)]
        return pixels, depth, points, colour, speed

    shots = []
    for time in range(count):
        pixels, depth, points, _, speed = trace(time)
        colour = sum(trace(time, dx, dy)[3] for dx in (-0.25, 0.25) for dy in (-0.25, 0.25)) / 4
        colour = colour + 0.004 * torch.randn(colour.shape, generator=sampler)
        following = _camera(name, time + 1)
        seen = (points + speed - following[:3, 3]) @ following[:3, :3] @ intrinsics.T
        flow = (seen / seen[..., 2:] - pixels)[..., :2]
        shots.append(((255 * colour).round().clamp(0, 255).byte(), depth, flow, speed.any(2)))
    poses = torch.stack([_camera(name, time) for time in range(count + 1)])
    stacks = (torch.stack(each) for each in zip(*shots, strict=True))
    return Rendered(*(each.numpy() for each in (*stacks, poses, intrinsics)))


def save(scene: Rendered, folder: Path) -> Path:
    """In the layout that `slowmo bench` scores."""
    for part in ("frames", "depth", "flow"):
        (folder / part).mkdir(parents=True)
    for number, frame in enumerate(scene.frames):
        Image.fromarray(frame).save(folder / f"frames/{number:03}.png")
        np.save(folder / f"depth/{number:03}.npy", scene.depth[number])
        if number + 1 < len(scene.frames):
            np.savez(folder / f"flow/{number:03}.npz", flow=scene.flow[number])
    np.savetxt(folder / "intrinsics.txt", scene.intrinsics)
    return folder

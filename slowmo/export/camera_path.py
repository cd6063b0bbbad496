"""Each frame's depth, and the camera's path, from trained networks."""

from typing import Any

import torch
from torch import Tensor

from slowmo.model.geometry.camera import matrix_of
from slowmo.model.geometry.depth import Geometry
from slowmo.model.geometry.egomotion import estimate_egomotion
from slowmo.model.ops.warp import resize_flow
from slowmo.render.shots import Span
from slowmo.training.depth.learn import small_picture


class CameraPath:
    """Follows a clip span by span. Each shot starts at the origin again."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._to_world = torch.eye(4, dtype=torch.float64)
        self._shot = 0
        self._frames: list[dict[str, Any]] = []

    def follow(self, span: Span, flow: Tensor | None, time: float) -> Tensor:
        """Note where the camera is at a span's start, and return that frame's disparity."""
        self._frames.append({"time": time, "shot": self._shot, "to_world": self._to_world.tolist()})
        geometry, picture = self._geometry, small_picture(self._geometry, span.frame)
        if span.cut:
            self._shot, self._to_world = self._shot + 1, torch.eye(4, dtype=torch.float64)
        if flow is None or span.following is None:
            return geometry.depth(picture).cpu()
        pictures = torch.cat([picture, small_picture(geometry, span.following)])
        flow = resize_flow(flow.to(picture.device), geometry.size)
        disparity, poses = geometry(estimate_egomotion(pictures, flow, geometry.intrinsics))
        pose = torch.eye(4, dtype=torch.float64)
        pose[:3] = poses[0].cpu()  # MPS has no float64.
        self._to_world = self._to_world @ pose.inverse()
        return disparity[:1].cpu()

    def to_dict(self, height: int, width: int) -> dict[str, Any]:
        intrinsics = matrix_of(self._geometry.intrinsics, height, width).tolist()
        return {"width": width, "height": height, "intrinsics": intrinsics, "frames": self._frames}

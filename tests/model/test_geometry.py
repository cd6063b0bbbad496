"""DF-Net's parts, against rendered scenes with exact depth, camera path and flow."""

import functools

import numpy as np
import pytest
import torch
from clips import pan
from hypothesis import given
from hypothesis import strategies as st
from rendered import SCENES, render

from slowmo.metrics import depth_errors, flow_errors
from slowmo.model import checkpoint
from slowmo.model.geometry.camera import intrinsics_of, matrix_of, rigid_flow, rotation
from slowmo.model.geometry.egomotion import estimate_egomotion
from slowmo.model.geometry.pose import PoseNet
from slowmo.model.ops.warp import valid
from slowmo.training.data.crops import Shot, as_pictures
from slowmo.training.depth.parallax import NoDepthError, baselines
from slowmo.training.losses.geometry import bending, census_error, depth_mismatch, roughness

SIZE = (96, 160)
scene_of = functools.cache(lambda name: render(name, 2, SIZE))


def exact(name):
    """A pair's pictures, disparities, poses there and back, and intrinsics."""
    scene = scene_of(name)
    there = np.linalg.inv(scene.to_world[1]) @ scene.to_world[0]
    poses = torch.tensor(np.stack([there, np.linalg.inv(there)]))[:, :3]
    intrinsics = intrinsics_of(torch.tensor(scene.intrinsics), *SIZE)
    return (
        as_pictures(torch.tensor(scene.frames)),
        1 / torch.tensor(scene.depth)[:, None],
        poses,
        intrinsics,
    )


@pytest.mark.parametrize("name", SCENES)
def test_rigid_flow_from_true_depth_and_pose_is_the_true_flow(name):
    scene, (_, disparity, poses, intrinsics) = scene_of(name), exact(name)
    rigid, reprojected = rigid_flow(disparity, poses, intrinsics)
    apart = np.abs(rigid[0].permute(1, 2, 0).numpy() - scene.flow[0]).max(2)
    assert apart[~scene.alone[0]].max() < 1e-3
    assert (apart[scene.alone[0]] > 1).all()
    assert depth_mismatch(disparity, reprojected, rigid)[valid(rigid)].median() < 1e-3
    assert matrix_of(intrinsics, *SIZE).numpy() == pytest.approx(scene.intrinsics, abs=1e-4)


@pytest.mark.parametrize("name", SCENES)
def test_the_pose_is_found_and_a_moving_thing_is_left_out_of_it(name):
    scene, (pictures, disparity, poses, intrinsics) = scene_of(name), exact(name)
    flow = rigid_flow(disparity, poses, intrinsics)[0]
    flow[0] = torch.tensor(scene.flow[0]).permute(2, 0, 1)
    found = estimate_egomotion(pictures, flow, intrinsics)
    assert (found.alone[0, 0].numpy() != scene.alone[0]).mean() < 0.005
    assert torch.allclose(PoseNet()(found, disparity, intrinsics), poses, atol=4e-3)


@given(st.lists(st.floats(-1.5, 1.5), min_size=3, max_size=3))
def test_a_rotation_is_the_exponential_of_its_axis_angle(axis_angle):
    x, y, z = axis_angle
    expected = torch.tensor([[0, -z, y], [z, 0, -x], [-y, x, 0]]).double().matrix_exp()
    assert torch.allclose(rotation(torch.tensor([axis_angle]))[0].double(), expected, atol=1e-5)


def test_census_is_least_for_the_true_flow_whatever_the_brightness():
    pictures = as_pictures(torch.tensor(np.stack(pan([4, 0]))))
    pictures[1] += 0.2
    flow = torch.zeros(2, 2, *pictures.shape[2:])
    flow[0, 0], flow[1, 0] = 4, -4
    assert census_error(pictures, flow)[..., 6:-6].mean() < 0.05
    assert census_error(pictures, 0 * flow).mean() > 1


def test_the_mask_drops_what_leaves_the_frame_or_does_not_come_back():
    flow = torch.zeros(2, 2, 4, 12)
    flow[0, 0], flow[1, 0] = 2, -2
    flow[1, 0, :, 5] = 0
    assert (~valid(flow)[0, 0, 0]).nonzero()[:, 0].tolist() == [3, 10, 11]


def test_smoothness_spares_a_planes_flow_and_depth_steps_at_edges():
    ramp = torch.arange(8.0).expand(1, 2, 8, 8)
    assert (bending(ramp), bending(ramp**2)) == (0, 1)
    step = 1.0 + (ramp[:, :1] > 3)
    assert roughness(step, step) < 1e-3 * roughness(step, 0 * step)


def test_a_camera_that_only_pans_has_no_depth():
    shot = Shot(torch.tensor(np.stack(pan(range(0, 27, 3)))))
    with pytest.raises(NoDepthError, match="only turns"):
        baselines(checkpoint.load(), [shot])


def test_measures_have_known_answers():
    truth = np.array([[[3, 4], [100, 0], [np.nan, np.nan], [0, 0]]])
    flow = np.array([[[0, 0], [96, 0], [9, 9], [0, 0]]])
    assert flow_errors(flow, truth) == pytest.approx({"end_point_error": 3, "outliers": 100 / 3})
    errors = depth_errors(np.array([1, 2, 6, 5, 5.0]), np.array([10, 20, 40, 0, 90.0]))
    expected = [1 / 6, 10 / 3, 20 / 3**0.5, np.log(1.5) / 3**0.5, 2 / 3, 1, 1]
    assert list(errors.values()) == pytest.approx(expected)

"""`slowmo motion`, `adapt --geometry`, and flow and depth in `bench`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import rendered
from clips import decode, pan, read_video, scenery, to_bytes, write_images, write_video
from PIL import Image

import slowmo
from slowmo.export.preview import flow_colours
from slowmo.media.maps import read_depth, read_flow, read_intrinsics, write_flow
from slowmo.metrics import depth_errors

SIZE = (64, 96)
MATRIX = [[700.5, 0, 320], [0, 701, 240.25], [0, 0, 1]]


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def mask(number, folder="out"):
    return np.array(Image.open(f"{folder}/occlusion/{number:06d}.png"))


def test_a_pan_gives_its_flow_its_lost_edge_and_a_preview(cli):
    write_video("in.mkv", pan([0, 6, 12], size=SIZE))
    cli("motion", "in.mkv", "-o", "out")
    assert names("out") == ["flow", "occlusion", "preview.mp4"]
    assert names("out/flow") == ["000000.flo", "000001.flo"]
    content = Path("out/flow/000001.flo").read_bytes()
    assert np.frombuffer(content, "<f4", 1) == 202021.25
    assert np.frombuffer(content, "<i4", 2, 4).tolist() == [96, 64]
    flow = np.frombuffer(content, "<f4", offset=12).reshape(*SIZE, 2)
    assert np.median(flow, (0, 1)) == pytest.approx([-6, 0], abs=0.2)
    assert (mask(1)[:, :4] == 255).mean() > 0.9 and mask(1)[:, 10:].mean() < 10
    shown = read_video("out/preview.mp4")
    assert len(shown) == 3
    assert shown[0][32, 96 + 48].tolist() == pytest.approx([0, 209, 255], abs=25)


def test_files_count_frames_through_repeats_and_cuts(here):
    write_video("in.mkv", pan([0, 3, 3, 6, 9]) + pan([0, 3, 6, 9], seed=1))
    result = slowmo.motion("in.mkv")
    assert (result.frames, result.cuts, len(names("in_motion/flow"))) == (9, [4], 8)
    speeds = [np.median(read_flow(here / f"in_motion/flow/{n:06d}.flo")[..., 0]) for n in range(8)]
    assert speeds == pytest.approx([-3, 0, -3, -3, 0, -3, -3, -3], abs=0.25)
    assert mask(4, "in_motion").all() and not mask(1, "in_motion").any()


def test_a_turned_clip_is_exported_as_it_is_shown(cli):
    write_video("in.mp4", pan([0, 4, 8, 12], size=SIZE), display=(90,))
    cli("motion", "in.mp4", "-o", "out", "--start", "0.08")
    assert names("out/flow") == ["000000.flo"]
    flow = read_flow(Path("out/flow/000000.flo"))
    assert flow.shape == (96, 64, 2)
    assert np.median(flow, (0, 1)) == pytest.approx([0, 4], abs=0.25)


def test_the_usual_flow_colours():
    flow = np.array([[[9, 0, -9, 0, 0]], [[0, 9, 0, -9, 0]]])
    expected = [[1, 0, 0], [1, 0.92, 0], [0, 0.77, 1], [0.4, 0, 1], [1, 1, 1]]
    assert pytest.approx(np.array(expected), abs=0.01) == flow_colours(flow)[:, 0].T


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    made = rendered.render("crossing", 8, (96, 160))
    return made, rendered.save(made, tmp_path_factory.mktemp("scene"))


def test_depth_and_the_cameras_path_are_learned_and_a_moving_ball_is_not_dragged(cli, scene):
    truth, folder = scene
    options = "--depth", "--steps", 100, "--intrinsics", folder / "intrinsics.txt"
    cli("motion", folder / "frames", "-o", "out", *options)
    assert len(names("out/depth")) == 8
    depth = np.load("out/depth/000004.npy")
    assert depth_errors(depth, truth.depth[4])["abs_rel"] < 0.15
    error = np.linalg.norm(read_flow(Path("out/flow/000004.flo")) - truth.flow[4], axis=2)
    assert np.median(error[truth.alone[4]]) < 0.5
    camera = json.loads(Path("out/camera.json").read_text())
    assert camera["intrinsics"] == pytest.approx(truth.intrinsics, abs=1e-3)
    place = np.array(camera["frames"][7]["to_world"])[:3, 3] * np.median(truth.depth[4] / depth)
    true_place = (np.linalg.inv(truth.to_world[0]) @ truth.to_world[7])[:3, 3]
    assert place == pytest.approx(true_place, abs=0.25)


def test_bench_scores_flow_and_depth(cli, scene):
    truth, folder = scene
    told = cli("bench", folder, "--minutes", 0.01, "--json", "out.json", "--report", "out.html")
    assert "Abs Rel" in told.stdout and "end-point error" in Path("out.html").read_text()
    (found,) = json.loads(Path("out.json").read_text())["data"]
    assert [clip["name"] for clip in found["clips"]] == ["frames"]
    still = np.linalg.norm(truth.flow[:-1], axis=3).mean()
    assert found["flow"]["no motion"]["end_point_error"] == pytest.approx(still, rel=1e-4)
    assert found["flow"]["slowmo"]["end_point_error"] < still / 4
    assert found["depth"]["slowmo"].keys() == found["depth"]["constant"].keys()


def test_bench_scores_a_triplets_flow_where_it_is_known(here):
    write_images("pair", pan([0, 2, 4]), ["frame10.png", "frame10i11.png", "frame11.png"])
    flow = np.zeros((*pan([0])[0].shape[:2], 2)) + np.array([-4, 0])
    flow[:, :8] = 1e10
    write_flow(here / "pair/flow10.flo", flow)
    (result,) = slowmo.bench("pair")
    assert result.flow["no motion"] == {"end_point_error": 4, "outliers": 100}
    assert result.flow["slowmo"]["end_point_error"] < 0.3


def test_adapt_with_geometry(cli, scene):
    told = cli("adapt", scene[1] / "frames", "-o", "m.safetensors", "--geometry", "--steps", 3)
    assert "3 steps of the" in told.stderr and "no depth" not in told.stderr
    assert len(re.findall("Estimate from|Nothing helped", told.stderr)) == 1


def test_a_still_camera_is_told_that_it_has_no_depth(cli):
    frames = np.stack(pan([0] * 12, size=SIZE))
    for number, frame in enumerate(frames):
        frame[20:44, 4 * number : 4 * number + 24] = pan([0], seed=2, size=(24, 24))[0]
    write_video("in.mkv", frames)
    assert "no depth to learn" in cli("motion", "in.mkv", "--depth", status=1).stderr
    assert names(".") == ["in.mkv"]
    assert "no depth to learn" in cli("adapt", "in.mkv", "--geometry", "--steps", 1).stderr


def test_only_our_own_files_are_replaced_and_only_when_asked(cli):
    write_video("in.mkv", pan([0, 3, 6], size=SIZE))
    cli("motion", "in.mkv", "-o", "out")
    assert "--overwrite" in cli("motion", "in.mkv", "-o", "out", status=1).stderr
    cli("motion", "in.mkv", "-o", "out", "--overwrite", "--end", "0.08")
    assert names("out/flow") == ["000000.flo"]
    Path("out/flow/notes.txt").touch()
    assert "other files" in cli("motion", "in.mkv", "-o", "out", "--overwrite", status=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "700.5 0 320\n0 701 240.25\n0 0 1\n",
        "\ufeff700.5,0,320\r\n0,701,240.25\r\n0,0,1\r\n\r\n",
        "# camera 2, 640x480\nK_02: 7.005e+02 0.0 3.2e2 0 701. 240.25 0 0 1",
        "array([[700.5, 0., 320.], [0., 701., 240.25], [0., 0., 1.]], dtype=float32)",
        "K = [700.5 0 0; 0 701 0; 320 240.25 1]",
    ],
)
def test_intrinsics_as_people_write_them(here, text):
    (here / "k.txt").write_text(text, "utf-8")
    assert read_intrinsics(here / "k.txt").tolist() == MATRIX


def test_depth_as_kitti_stores_it(here):
    Image.fromarray(np.array([[0, 384, 25600]], "uint16")).save("d.png")
    assert read_depth(here / "d.png").tolist() == [[0, 1.5, 100]]


@pytest.mark.parametrize(
    ("arguments", "text", "status", "message"),
    [
        ("--minutes 1", "", 2, "add --depth"),
        ("--depth --minutes 0", "", 2, "above zero"),
        ("--start 9", "", 1, "two frames"),
        ("--depth --intrinsics missing.txt", "", 1, "can't be read"),
        ("--depth --intrinsics k.txt", "70,5;0;48\n0;70,5;32\n0;0;1", 1, "decimal points"),
        ("--depth --intrinsics k.txt", "1 2 3 4 5 6 7 8 9", 1, "not a camera matrix"),
        ("--depth --intrinsics k.txt", "700 0 320 0 700 240 0 0 1", 1, "not for frames of 96x64"),
    ],
)
def test_bad_input_gets_one_sentence(cli, arguments, text, status, message):
    write_video("in.mkv", pan([0, 3, 6], size=SIZE))
    Path("k.txt").write_text(text)
    (line,) = cli("motion", "in.mkv", *arguments.split(), status=status).stderr.splitlines()
    assert message in line


def test_exr_holds_the_same_flow_with_y_upward_and_the_mask(cli):
    write_video("in.mkv", [to_bytes(scenery(6 * n, 3 * n)) for n in range(2)])
    cli("motion", "in.mkv", "-o", "flo")
    cli("motion", "in.mkv", "-o", "out", "--format", "exr")
    (frame,) = decode("out/flow/000000.exr")
    channels = frame.to_ndarray()
    assert np.array_equal(channels[..., :2] * [1, -1], read_flow(Path("flo/flow/000000.flo")))
    assert np.median(channels[..., 1]) == pytest.approx(3, abs=0.3)
    assert np.array_equal(255 * channels[..., 2], mask(0))
    assert "flo or exr" in cli("motion", "in.mkv", "--format", "png", status=2).stderr

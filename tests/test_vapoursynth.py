"""The filter, in this process and through the real vspipe and mpv."""

import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import clips
import numpy as np
import pytest
from players import Mpv, needs

import slowmo
from slowmo.media.inputs import open_clip

vs = pytest.importorskip("vapoursynth")
from slowmo.vapoursynth import interpolate  # noqa: E402

SIZE = (48, 64)
RATE = Fraction(24000, 1001)
SOURCE = """
import numpy as np
import vapoursynth as vs

def source(frames, layout="YUV420P8", rate=(24000, 1001)):
    height, width = frames[0][0].shape
    blank = vs.core.std.BlankClip(None, width, height, getattr(vs, layout), len(frames), *rate)

    def fill(n, f):
        result = f.copy()
        for number, plane in enumerate(frames[n]):
            np.asarray(result[number])[:] = plane
        result.props.update(Number=n, _Matrix=vs.MATRIX_BT709)
        return result

    return blank.std.ModifyFrame(blank, fill)
"""
exec(SOURCE, names := {})
source = names["source"]


def planes_of(path):
    with open_clip(path) as clip:
        return [[plane.copy() for plane in frame.planes] for frame in clip]


def planes_at(node, number):
    with node.get_frame(number) as frame:
        return [np.array(frame[n]) for n in range(len(frame))]


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Longer than a frame's context, with a cut and repeats; and the command's 60 fps of it."""
    path = tmp_path_factory.mktemp("film") / "film.mkv"
    steps = [n - n % 2 if 20 < n < 40 else n for n in range(110)]
    pictures = clips.pan(steps, size=SIZE) + clips.pan(range(20), seed=5, size=SIZE)
    clips.write_video(path, pictures, RATE, options={"qp": "0", "g": "12"}, colorspace=1)
    report = slowmo.interpolate(path, path.with_suffix(".y4m"), fps=60)
    assert report.cuts and report.repeats
    return path, planes_of(path), planes_of(path.with_suffix(".y4m"))


def test_any_frame_from_any_thread_is_the_commands(film):
    _, frames, expected = film
    node = interpolate(source(frames), fps=60)
    assert (node.num_frames, node.fps) == (len(expected), 60)
    wanted = [
        len(expected) - 1,
        *random.Random(1).sample(range(len(expected)), 6),
        276,
        275,
        274,
        0,
    ]
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda number: planes_at(node, number), wanted))
    assert [n for n, frame in zip(wanted, made, strict=True) if not same(frame, expected[n])] == []
    props = node.get_frame(101).props
    assert (props["Number"], props["_DurationNum"], props["_DurationDen"]) == (40, 1, 60)


@pytest.mark.parametrize(
    ("layout", "dtype", "scale", "count"),
    [("RGBS", "float32", 1 / 255, 3), ("RGBH", "float16", 1 / 255, 3), ("GRAY16", "uint16", 9, 1)],
)
def test_other_formats_move_halfway(layout, dtype, scale, count):
    def frames(*positions):
        pictures = np.array(clips.pan(positions, size=SIZE), float).transpose(0, 3, 1, 2)
        return (pictures[:, :count] * scale).astype(dtype)

    node = interpolate(source(frames(0, 4, 8), layout), ends="trim")
    assert node.num_frames == 5 and same(planes_at(node, 2), frames(4)[0])
    assert clips.error(planes_at(node, 1), frames(2)[0]) < clips.error(*frames(0, 2)) / 4


def test_a_spliced_clip_is_timed_by_its_durations():
    pictures = np.array(clips.pan([0, 2, 4, 6, 10, 14], size=SIZE)).transpose(0, 3, 1, 2)
    spliced = source(pictures[:3], "RGB24", (20, 1)) + source(pictures[3:], "RGB24", (10, 1))
    node = interpolate(spliced, fps=20)
    assert spliced.fps == 0 and node.num_frames == 9
    assert same(planes_at(node, 5), pictures[4])
    between = clips.pan([8], size=SIZE)[0].transpose(2, 0, 1)
    assert clips.error(planes_at(node, 4), between) < clips.error(pictures[3], between) / 4


def test_a_failing_source_is_an_error_and_not_the_end(film):
    def fail(n, f):
        raise ValueError("unreadable")

    good = source(film[1][:8])
    node = interpolate(good[:3] + good.std.ModifyFrame(good, fail)[3] + good[4:])
    for _ in range(2):
        with pytest.raises(vs.Error, match="unreadable"):
            node.get_frame(5)


@pytest.mark.parametrize(
    ("layout", "options", "cause"),
    [
        ("YUV444PS", {}, "convert it"),
        ("YUV420P8", {"codec": "h264"}, "no option 'codec'"),
        ("YUV420P8", {"fps": "quick"}, "fps"),
        ("YUV420P8", {"quality": "top"}, "no quality"),
    ],
)
def test_wrong_usage_is_refused_at_once(layout, options, cause):
    with pytest.raises(slowmo.UsageError, match=cause):
        interpolate(vs.core.std.BlankClip(format=getattr(vs, layout)), **options)


def script(*lines):
    opening = f"import sys\nsys.path[:0] = {sys.path!r}\nfrom slowmo.vapoursynth import interpolate"
    Path("smooth.vpy").write_text("\n".join([opening, *lines]))


def has_vspipe():
    """The wheel's own can't start unless Python was built as a shared library."""
    command = [shutil.which("vspipe"), "--version"]
    return command[0] and not subprocess.run(command, capture_output=True).returncode


@pytest.mark.skipif(not has_vspipe(), reason="no working vspipe")
@pytest.mark.parametrize(("threads", "first"), [(1, 250), (8, 0)])
def test_vspipe_writes_the_commands_frames(film, here, threads, first):
    path, _, expected = film
    script(
        SOURCE,
        f"vs.core.num_threads = {threads}",
        "from slowmo.media.inputs import open_clip",
        f"with open_clip({str(path)!r}) as clip: frames = [frame.planes for frame in clip]",
        "interpolate(source(frames), fps=60).set_output()",
    )
    command = ["vspipe", "-c", "y4m", "-s", str(first), "smooth.vpy", "out.y4m"]
    subprocess.run(command, check=True, timeout=120)
    made = planes_of("out.y4m")
    assert len(made) == len(expected) - first and all(
        map(same, made, expected[first:], strict=True)
    )


@needs("mpv")
@pytest.mark.parametrize("container", [".mkv", ".mp4"])
def test_mpv_gets_the_commands_frames_to_the_end(film, here, container):
    """Its clip has no length or rate, and Matroska's times are rounded to milliseconds."""
    path, _, expected = film
    if container == ".mp4":
        path = slowmo.interpolate(
            path, "film.mp4", factor=1, lossless=True, duplicates="keep"
        ).output
    script("interpolate(video_in, fps=60).set_output()")
    command = ["mpv", "--no-config", path, "--vf=vapoursynth=smooth.vpy", "--msg-level=all=warn"]
    result = subprocess.run(
        [*command, "--o=out.nut", "--ovc=rawvideo"], check=True, timeout=120, capture_output=True
    )
    assert b"vapoursynth" not in result.stdout + result.stderr
    made = planes_of("out.nut")
    assert len(made) == len(expected) and all(map(same, made, expected, strict=True))


@needs("mpv")
def test_mpv_seeks_both_ways(film, here):
    script("interpolate(video_in, 4).set_output()")
    options = ["--vf=vapoursynth=smooth.vpy", "--pause", "--keep-open", "--hr-seek=yes"]
    with Mpv.started(film[0], *options) as mpv:
        mpv.wait_for("playback-restart")
        for number in (80, 6, 60):
            mpv.command("seek", float(number / RATE), "absolute")
            mpv.wait_for("playback-restart")
            seen = []
            for _ in range(3):
                mpv.command("screenshot-to-file", "shot.png", "video")
                picture = clips.read_video("shot.png")[0]
                seen.append((mpv.command("get_property", "time-pos"), clips.position(picture)))
                mpv.step()
            times, positions = np.transpose(seen)
            assert np.diff(times) == pytest.approx(float(1 / RATE / 4), abs=1e-4)
            assert times[0] * RATE == pytest.approx(number, abs=0.3)
            assert positions == pytest.approx(times * float(RATE), abs=0.13)

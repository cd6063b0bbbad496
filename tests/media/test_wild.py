"""Files as phones, cameras, browsers and editors write them come out playing as they went in."""

import json
from itertools import pairwise

import clips
import pytest

from slowmo.media.inputs import open_clip

# The shown width and height, the seconds of picture, and the kinds of thing that can't be carried.
FILES = {
    "anamorphic-sar2.mp4": (1280, 360, 5, []),
    "ass-subtitles.mkv": (1080, 720, 1, []),
    "chapters.mp4": (1080, 720, 1, ["location"]),
    "chrome-recorder.webm": (640, 480, 7.61, []),
    "hdr10-av1.mp4": (720, 1280, 4.24, []),
    "hevc-hls-offset.ts": (1280, 720, 4, []),
    "iphone14-dolbyvision-rot.mov": (
        1280,
        720,
        0.13,
        ["Dolby", "amve", *["data"] * 3, "camera make"],
    ),
    "multi-track.mp4": (480, 270, 13.01, ["video"]),
    "odd-size-161x121.webm": (161, 121, 1, []),
    "phone-hlg10.mp4": (1920, 1080, 0.3, ["location"]),
    "prores-anamorphic.mov": (192, 144, 0.83, []),
    "rotate-and-mirror.mp4": (1080, 720, 1, ["location"]),
    "samsung-slowmo.mp4": (320, 240, 2.1, ["capture frame rate"]),
    "screen-vfr.mp4": (3026, 1386, 8.73, []),
    "sony-interlaced.mts": (1920, 1080, 0.52, ["subtitle"]),
    "uneven-delays.gif": (200, 150, 0.82, ["comment"]),
}


@pytest.mark.parametrize("name", FILES)
def test_the_frames_follow_on_and_last_as_long_as_the_file(reference_data, name):
    with open_clip(reference_data / "wild" / name) as clip:
        spans = [(frame.time, frame.end) for frame in clip]
    assert all(end == start for (_, end), (start, _) in pairwise(spans))
    assert (spans[0][0], spans[-1][1]) == pytest.approx((0, FILES[name][2]), abs=0.01)


def first_frame(path):
    with clips.opened(path) as container:
        stream = max(container.streams.video, key=lambda stream: stream.codec_context.width)
        aspect = float(stream.sample_aspect_ratio or 1)
        return next(container.decode(stream)), aspect, len(container.streams.audio)


@pytest.mark.parametrize("name", FILES)
def test_the_opening_looks_the_same_slowed_down(cli, reference_data, name):
    width, height, _, lost = FILES[name]
    source = reference_data / "wild" / name
    options = ["--end", 0.1, "--slow", 2, "--quality", "fast", "--cuts", "off", "--json"]
    report = json.loads(cli("interpolate", source, "-o", "out.mp4", *options).stdout)
    for word, loss in zip(lost, report["not_carried"], strict=True):
        assert word in loss
    (true, _, tracks), (made, aspect, made_tracks) = first_frame(source), first_frame("out.mp4")
    assert (made.width * aspect, made.height) == pytest.approx((width, height))
    assert (made.rotation, made_tracks) == (true.rotation, tracks)
    if not true.format.is_rgb:
        assert made.format.components[0].bits == true.format.components[0].bits
        assert (made.colorspace, made.color_trc) == (true.colorspace, true.color_trc)
    assert clips.error(*(frame.to_ndarray(format="rgb24") for frame in (made, true))) < 4

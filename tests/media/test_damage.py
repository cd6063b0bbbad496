"""Damage in the middle of a file is refused, and what only looks like it is not."""

import json
from pathlib import Path

import clips
import numpy as np
import pytest
from clips import write_video

PAN = clips.pan(range(40))
KINDS = {
    "in.gif": {"codec": "gif", "pixel_format": "rgb8"},
    "in.apng": {"codec": "apng", "pixel_format": "rgb24"},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "1"}},
    "in.ts": {"options": {"g": "1", "crf": "30"}},
    "in.m2ts": {"codec": "mpeg2video"},
    "in.webm": {"codec": "libvpx", "options": {"g": "1"}},
    "live.webm": {"codec": "libvpx", "options": {"g": "1"}, "muxer_options": {"live": "1"}},
    "in.mkv": {"codec": "ffv1"},
}


def frames_made(cli, name, *options):
    options = ["-o", "out.y4m", "--factor", 1, "--json", *options]
    return json.loads(cli("interpolate", name, *options).stdout)["frames"]


@pytest.mark.parametrize("name", KINDS)
def test_a_healthy_file_is_accepted(cli, name):
    assert frames_made(cli, write_video(name, PAN, **KINDS[name])) == 40


@pytest.mark.parametrize("harm", ["zeros", "noise", "removed"])
@pytest.mark.parametrize("name", KINDS)
def test_damage_in_the_middle_needs_salvage(cli, name, harm):
    path = write_video(name, PAN, **KINDS[name])
    data = path.read_bytes()
    packet = 192 if name.endswith("m2ts") else 188
    at, length = (len(data) // part // packet * packet for part in (2, 10))
    filling = {"zeros": bytes(length), "noise": np.random.default_rng(0).bytes(length)}
    path.write_bytes(data[:at] + filling.get(harm, b"") + data[at + length :])
    assert "--salvage" in cli("interpolate", name, "-o", "out.y4m", status=1).stderr
    assert not Path("out.y4m").exists()
    assert 1 <= frames_made(cli, name, "--salvage") <= 41


def test_one_wrong_byte_fails_matroskas_checksum(cli):
    path = write_video("in.mkv", PAN, codec="ffv1")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert "damaged" in cli("interpolate", path, status=1).stderr


def test_joined_transport_streams_are_accepted(cli):
    parts = [write_video(f"{n}.ts", PAN[:n]).read_bytes() for n in (7, 12)]
    Path("in.ts").write_bytes(b"".join(parts))
    assert frames_made(cli, "in.ts") == 19


@pytest.mark.parametrize("name", ["in.gif", "mjpeg.avi", "in.webm", "in.mkv"])
@pytest.mark.parametrize("extra", [bytes(500), b"Made with a free trial."])
def test_bytes_after_the_end_are_ignored(cli, name, extra):
    path = write_video(name, PAN[:5], **KINDS[name])
    path.write_bytes(path.read_bytes() + extra)
    assert frames_made(cli, name) == 5

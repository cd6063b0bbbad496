"""Naming an encoder, and being told when it or a player can't do the job."""

import json
from fractions import Fraction

import av
import av.logging
import pytest
from clips import error, pan, read_video, write_video

from slowmo.frame import PixelFormat
from slowmo.media.clip import StreamInfo
from slowmo.media.write import availability, codecs
from slowmo.media.write.encoding import Request, available_codecs, choose_encoding, playback_warning


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        *((typed, "h264") for typed in ("H264", "h.264", "x264", "AVC", "libx264")),
        *((typed, "hevc") for typed in ("H.265", "x265", "HEVC")),
        ("libvpx-vp9", "vp9"),
        ("ProRes", "prores"),
    ],
)
def test_codecs_go_by_their_usual_names(cli, typed, name):
    write_video("in.mp4", pan([0]))
    result = cli("interpolate", "in.mp4", "-o", "out.mkv", "--codec", typed, "--json")
    assert json.loads(result.stdout)["codec"] == name


def test_the_software_encoders_open_silently(capfd):
    found = available_codecs()
    assert list(found) == list(codecs.CODECS)
    assert {reason for name, reason in found.items() if "nvenc" not in name} == {None}
    assert capfd.readouterr() == ("", "")


def test_an_encoder_that_the_package_lacks_is_explained(cli, monkeypatch):
    write_video("in.mp4", pan([0]))
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"hevc_nvenc"})
    said = cli("interpolate", "in.mp4", "--codec", "H265-NVENC", status=1).stderr
    assert "hevc_nvenc is not in the PyAV package" in said
    assert available_codecs()["hevc_nvenc"] in " ".join(said.split())


@pytest.mark.parametrize(
    ("logged", "blamed"),
    [
        ("Driver does not support the required nvenc API version.", "newer NVIDIA driver"),
        ("Cannot load libcuda.so.1", "no driver was found"),
        ("No capable devices found", "GPU that can encode"),
    ],
)
def test_an_old_driver_is_told_from_a_missing_gpu(monkeypatch, logged, blamed):
    def refuse(name):
        av.logging.log(av.logging.ERROR, name, logged)
        raise av.FFmpegError(38, "Function not implemented")

    monkeypatch.setattr(av, "codecs_available", av.codecs_available | {"h264_nvenc"})
    monkeypatch.setattr(availability, "_open", refuse)
    for _ in range(2):  # FFmpeg's log drops a message that repeats.
        assert blamed in availability.why_unavailable("h264_nvenc")


def test_crf_zero_is_the_best_quality_and_not_the_encoders_default(cli):
    assert codecs.options("h264_nvenc", StreamInfo(256, 256, PixelFormat()), 0, False)["cq"] == "1"
    write_video("in.mp4", pan([0, 2], size=(160, 192)))
    for crf in (0, 10):
        cli("interpolate", "in.mp4", "-o", f"{crf}.mp4", "--codec", "av1", "--crf", crf)
    errors = [error(read_video(f"{crf}.mp4")[::2], read_video("in.mp4")) for crf in (0, 10)]
    assert errors[0] < errors[1]


@pytest.mark.parametrize(
    ("codec", "size", "rate", "advice"),
    [
        ("h264", (1920, 1080), 120, None),
        ("h264", (1920, 1080), 240, "--slow or --fps for at most 120 fps"),
        ("h264", (3840, 2160), 30, None),
        ("h264", (3840, 2160), 60, "--slow"),
        ("h264", (7680, 4320), 1, "--codec hevc"),
        ("hevc", (1920, 1080), 240, None),
    ],
)
def test_h264_beyond_the_level_that_players_decode_is_named(codec, size, rate, advice):
    encoding = choose_encoding(Request(".mp4", codec), StreamInfo(*size, PixelFormat()), None)
    warning = playback_warning(encoding, Fraction(rate))
    assert warning is None if advice is None else advice in warning

"""Interlaced and telecined video, found by its pictures as well as its flag."""

import io
import re
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from clips import decode, error, pan, write_video
from PIL import Image, ImageDraw

from slowmo.errors import UsageError
from slowmo.media.inputs import open_clip

NTSC, FILM = Fraction(30000, 1001), Fraction(24000, 1001)


def film(count, seed=0, step=3):
    return [picture[..., 1] for picture in pan(range(0, count * step, step), seed)]


def woven(top, bottom):
    return np.where(np.arange(len(top))[:, None] % 2, bottom, top)


def interlaced(pictures, top_first=True):
    pairs = zip(pictures[::2], pictures[1::2], strict=True)
    return [woven(*pair[:: 1 if top_first else -1]) for pair in pairs]


def telecined(pictures, top_first=True):
    fields = [picture for n, picture in enumerate(pictures) for _ in range(2 + n % 2)]
    return interlaced(fields[: len(fields) // 2 * 2], top_first)


def y4m(pictures, flag="p", name="in.y4m", rate="30000:1001"):
    height, width = pictures[0].shape
    chroma = bytes([128]) * (width * height // 2)
    header = f"YUV4MPEG2 W{width} H{height} F{rate} I{flag} A1:1 C420mpeg2\n".encode()
    Path(name).write_bytes(header + b"".join(b"FRAME\n" + p.tobytes() + chroma for p in pictures))
    return name


def h264(pictures, name="in.mp4", rate=NTSC):
    frames = decode(y4m(pictures))
    for frame in frames:
        frame.pict_type = 0
    return write_video(name, frames, rate, options={"crf": "18", "g": "6"})


def lumas(clip):
    return [frame.planes[0] for frame in clip]


def numbers(made, pictures):
    return [int(np.argmin([error(each, picture) for picture in pictures])) for each in made]


@pytest.mark.parametrize("store", [y4m, h264])
@pytest.mark.parametrize("top_first", [True, False])
def test_combed_video_without_a_flag_gives_each_field_in_order(here, store, top_first):
    pictures = film(20, step=2)
    with open_clip(store(interlaced(pictures, top_first))) as clip:
        assert clip.rate == 2 * NTSC and "--fields progressive" in clip.notes[0]
        assert numbers(lumas(clip), pictures) == list(range(20))


def test_the_pictures_overrule_a_wrong_field_order(here):
    pictures = film(20, step=2)
    with open_clip(y4m(interlaced(pictures), "b")) as clip:
        assert numbers(lumas(clip), pictures) == list(range(20))


@pytest.mark.parametrize(("make", "rate"), [(interlaced, 2 * NTSC), (telecined, FILM)])
def test_a_pipe_is_told_by_its_pictures_and_loses_no_frame(here, monkeypatch, make, rate):
    pictures = film(24)
    content = Path(y4m(make(pictures))).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    with open_clip("-") as clip:
        assert clip.rate == rate
        assert numbers(lumas(clip), pictures) == list(range(24))


def test_progressive_pictures_flagged_as_interlaced_stay_whole(here):
    pictures = film(8)
    with open_clip(y4m(pictures, "t")) as clip:
        assert clip.rate == NTSC and "flagged" in clip.notes[0]
        assert np.array_equal(lumas(clip), pictures)
    with open_clip(y4m(pictures[:1] * 8, "t")) as clip:  # Nothing moves, so the flag decides.
        assert clip.rate == 2 * NTSC


def page():
    image = Image.new("L", (96, 200), 235)
    for row in range(0, 200, 14):
        ImageDraw.Draw(image).text((2, row), f"Line {row} of the text", 16)
        ImageDraw.Draw(image).line((0, row, 96, row), 16)
    return np.array(image)


def grain(n):
    return (film(1)[0] + np.random.default_rng(n).normal(0, 12, (64, 96))).clip(0, 255)


@pytest.mark.parametrize(
    "picture",
    [
        *(lambda n, speed=speed: page()[speed * n :][:64] for speed in (1, 2, 3, 4, 6, 8)),
        lambda n: np.roll(page()[:64], 2 * n, 1),
        lambda n: page().repeat(2, 0)[2 * n :][:64],
        lambda n: woven(film(n + 1)[-1], film(n + 1)[-1] // 2),
        lambda n: np.roll(woven(np.full((64, 96), 40), 200), n, 0),
        grain,
    ],
)
def test_text_thin_lines_and_grain_are_not_combing(here, picture):
    with open_clip(y4m([picture(n).astype("uint8") for n in range(16)])) as clip:
        assert (clip.rate, clip.notes) == (NTSC, [])


@pytest.mark.parametrize("top_first", [True, False])
@pytest.mark.parametrize("phase", range(5))
def test_telecine_gives_back_the_film_from_any_phase(here, phase, top_first):
    pictures = film(24)
    with open_clip(y4m(telecined(pictures, top_first)[phase:], "t")) as clip:
        frames = list(clip)
        assert clip.rate == FILM and frames[-1].end == clip.duration
    assert [frame.time for frame in frames] == [n / FILM for n in range(len(frames))]
    made = lumas(frames)
    first = numbers(made, pictures)[0]
    assert first <= phase and np.array_equal(made[1:], pictures[first + 1 :])
    assert error(made[0], pictures[first]) < 1.5  # It may have only one field left.


@pytest.mark.parametrize("end", range(15, 20))
@pytest.mark.parametrize("start", range(5))
def test_motion_stays_even_on_both_sides_of_an_edit_in_telecine(here, end, start):
    pictures = film(16) + film(16, seed=1)
    edited = telecined(pictures[:16])[:end] + telecined(pictures[16:])[start:]
    with open_clip(y4m(edited)) as clip:
        made = lumas(clip)
    found = numbers(made, pictures)
    assert max(error(each, pictures[n]) for each, n in zip(made, found, strict=True)) < 1.5
    for shot in ([n for n in found if n < 16][:-1], [n for n in found if n >= 16]):
        assert set(np.diff(shot)) == {1}


def test_animation_on_twos_keeps_its_timing_through_telecine(here):
    for offset in (0, 1):
        pictures = [picture for picture in film(13) for _ in range(2)][offset:][:24]
        with open_clip(y4m(telecined(pictures))) as clip:
            assert np.array_equal(lumas(clip), pictures)


@pytest.mark.parametrize("make", [interlaced, telecined])
def test_a_seek_gives_the_frames_of_an_unbroken_run(here, make):
    with open_clip(h264(make(film(24))[2:] + make(film(16, seed=1))[1:])) as clip:
        whole = list(clip)
        assert clip.rate != NTSC
        for number in range(0, len(whole), 3):
            rest = list(clip.frames(whole[number].time))
            assert [frame.time for frame in rest] == [frame.time for frame in whole[number:]]
            assert np.array_equal(lumas(rest), lumas(whole[number:]))
            assert clip.rewind(whole[number].time, 6) <= whole[number].time - 6 / clip.rate


def soft_telecine(pictures, name):
    """MPEG-2 whose every second picture asks for its first field again."""
    options = {"flags": "+ildct", "bf": "0", "qmax": "2"}
    write_video("in.m2v", pictures, NTSC, codec="mpeg2video", options=options, muxer="mpeg2video")
    data = bytearray(Path("in.m2v").read_bytes())
    for n, extension in enumerate(re.finditer(rb"\0\0\x01\xb5[\x80-\x8f]", bytes(data))):
        flags = extension.start() + 7
        data[flags] = data[flags] & 0x7D | 0x80 * (n % 4 < 2) | 0x02 * (n % 2)
        data[flags + 1] |= 0x80
    Path("in.m2v").write_bytes(data)
    if name != "in.m2v":
        with av.open("in.m2v") as source, av.open(name, "w") as output:
            stream, time = output.add_stream_from_template(source.streams[0]), 0
            for n, packet in enumerate(each for each in source.demux() if each.size):
                packet.stream, packet.time_base = stream, 1 / (2 * NTSC)
                packet.pts, packet.dts, packet.duration = time, time, 2 + n % 2
                time += packet.duration
                output.mux(packet)
    return name


@pytest.mark.parametrize("name", ["in.m2v", "in.mkv", "in.ts", "in.vob"])
def test_soft_telecine_gets_even_times(here, name):
    with open_clip(soft_telecine(pan(range(0, 48, 3)), name)) as clip:
        assert (clip.rate, clip.variable_rate, clip.duration) == (FILM, False, 16 / FILM)
        assert [frame.time for frame in clip] == [n / FILM for n in range(16)]


@pytest.mark.parametrize(
    ("fields", "rate"), [("progressive", NTSC), ("interlaced", 2 * NTSC), ("telecine", FILM)]
)
def test_the_option_overrules_flag_and_pictures(here, fields, rate):
    with open_clip(y4m(interlaced(film(20)), "t"), fields=fields) as clip:
        assert clip.rate == rate and len(list(clip)) == 10 * rate / NTSC


def test_an_unknown_kind_of_fields_is_refused(here):
    with pytest.raises(UsageError, match="--fields must be"), open_clip(y4m(film(2)), fields="x"):
        pytest.fail("It opened.")


def test_a_telecined_pan_comes_out_as_the_film_does(cli):
    pictures = film(12)
    cli("interpolate", y4m(telecined(pictures)), "-o", "video.y4m", "--factor", 2)
    cli("interpolate", y4m(pictures, rate="24000:1001"), "-o", "film.y4m", "--factor", 2)
    assert Path("video.y4m").read_bytes() == Path("film.y4m").read_bytes()


def test_telecine_in_segments_equals_one_run(cli):
    source = h264(telecined(film(24))[2:])
    for name, segment in (("whole.apng", 1000), ("parts.apng", 9)):
        cli("interpolate", source, "-o", name, "--factor", 2, "--segment", segment)
    assert Path("parts.apng").read_bytes() == Path("whole.apng").read_bytes()

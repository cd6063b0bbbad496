"""Pixels keep their format: colour, depth, alpha and shape."""

import json
import struct
from fractions import Fraction
from pathlib import Path

import av
import clips
import numpy as np
import pytest
import tifffile
from clips import decode, error, pan, planes, read_images, read_video, scenery, write_video

BARS = np.array(
    [[191, 191, 191], [191, 191, 0], [0, 191, 191], [0, 191, 0], [191, 0, 0], [0, 0, 191]]
)
HDR10 = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
INNER = np.s_[4:-4, 12:-12]


def tags(frame):
    return (frame.color_range == 2, frame.colorspace, frame.color_primaries, frame.color_trc)


def bars():
    return BARS.astype("uint8").repeat(16, 0)[None].repeat(64, 0)


@pytest.mark.parametrize(
    "tagged",
    [
        {"colorspace": 1, "color_primaries": 1, "color_trc": 1, "color_range": 1},
        {"colorspace": 6, "color_primaries": 6, "color_trc": 6, "color_range": 1},
        {"colorspace": 1, "color_range": 2},
        {},
    ],
)
def test_still_bars_do_not_flicker_and_keep_their_tags(cli, tagged):
    pictures = [bars() for _ in range(4)]
    for number, picture in enumerate(pictures):
        picture[:2, :2] += 2 * number  # A trace of noise, as compression leaves.
    write_video("in.mp4", pictures, options={"qp": "0"}, **tagged)
    cli("interpolate", "in.mp4", "-o", "out.mp4", "--factor", 4, "--lossless")
    cli("interpolate", "in.mp4", "--factor", 4)
    source = decode("in.mp4")[0]
    for frame in decode("out.mp4"):
        for made, true in zip(planes(frame), planes(source), strict=True):
            assert np.abs(made.astype(int) - true)[8:].max() <= 1
    assert tags(decode("out.mp4")[1]) == tags(decode("in_4x.mp4")[1]) == tags(source)


def test_flat_colours_beside_motion_keep_their_exact_values(cli):
    pictures = [np.vstack([strip, bars()]) for strip in pan([0, 3, 6], size=(32, 96))]
    write_video("in.mp4", pictures, options={"qp": "0"})
    cli("interpolate", "in.mp4", "-o", "out.mp4", "--factor", 4, "--lossless")
    middles = read_video("out.mp4")[:, 48:, 8::16]
    assert (middles == read_video("in.mp4")[0, 48:, 8::16]).all()


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.webm", "out.gif", "out/"])
def test_rgb_keeps_its_colours_in_every_format(cli, name):
    clips.write_images("in", [bars()] * 2)
    cli("interpolate", "in", "-o", name)
    result = read_images(name) if name == "out/" else read_video(name)
    assert np.abs(result[1, 32, 8::16].astype(int) - BARS).max() <= 3


@pytest.mark.parametrize(("matrix", "colour_range"), [("ITU709", "MPEG"), ("ITU601", "JPEG")])
def test_images_from_video_use_its_matrix_and_range(cli, matrix, colour_range):
    frame = av.VideoFrame.from_ndarray(bars()).reformat(
        format="yuv420p", dst_colorspace=matrix, dst_color_range=colour_range
    )
    write_video("in.mp4", [frame], colorspace=frame.colorspace, color_range=frame.color_range)
    cli("interpolate", "in.mp4", "-o", "out/")
    assert np.abs(read_images("out")[1, 32, 8::16].astype(int) - BARS).max() <= 3


def hdr_clip(transfer):
    options = {"x265-params": f"log-level=none:lossless=1:{HDR10}:max-cll=900,200"}
    pictures = [(scenery(x) * 0.6 * 65535).astype("uint16") for x in range(0, 16, 4)]
    colour = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer, "color_range": 1}
    write_video(
        "in.mp4", pictures, codec="libx265", pixel_format="yuv420p10le", options=options, **colour
    )


def hdr_data(frame):
    numbers = struct.unpack_from("20i", bytes(frame.side_data["MASTERING_DISPLAY_METADATA"]))
    light = struct.unpack_from("2I", bytes(frame.side_data["CONTENT_LIGHT_LEVEL"]))
    return [*(np.array(numbers[::2]) / numbers[1::2]), *light]


@pytest.mark.parametrize(("transfer", "name"), [(16, "out.mp4"), (18, "out.mkv"), (16, "out.webm")])
def test_hdr_keeps_its_depth_tags_and_mastering_data(cli, transfer, name):
    hdr_clip(transfer)
    cli("interpolate", "in.mp4", "-o", name)
    source, result = decode("in.mp4")[0], decode(name)[0]
    assert (result.format.name, tags(result)) == ("yuv420p10le", tags(source))
    assert hdr_data(result) == pytest.approx(hdr_data(source), abs=1e-4)
    assert error(planes(result)[0], planes(source)[0]) < 12


@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_motion_is_found(cli, transfer):
    hdr_clip(transfer)
    cli("interpolate", "in.mp4", "-o", "out.mkv", "--lossless")
    lumas = [planes(frame)[0] for frame in decode("out.mkv")]
    assert len(np.unique(lumas[1] % 4)) == 4
    assert clips.positions(lumas) == pytest.approx(np.arange(8) * 2, abs=0.35)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("uint8", 255, 0),
        ("uint16", 65535, 0),
        ("uint16", 4095, 0),
        ("uint16", 600, 30_000),
        ("int16", 3000, -1000),
        ("float32", 1, 0),
        ("float32", 40, 0),
        ("float64", 0.001, 0),
    ],
)
@pytest.mark.parametrize("grey", [True, False])
def test_a_stack_keeps_its_type_and_range_and_its_motion_is_found(cli, dtype, scale, offset, grey):
    truth = np.stack([scenery(x) for x in range(0, 18, 3)])
    truth = (truth[..., 1] if grey else truth) * scale + offset
    source = (truth if "float" in dtype else truth.round()).astype(dtype)[::2]
    tifffile.imwrite("in.tif", source, photometric="minisblack" if grey else "rgb")
    cli("interpolate", "in.tif", "-o", "out.tif")
    result = tifffile.imread("out.tif")
    assert (result.dtype, result.shape) == (dtype, truth.shape)
    assert np.array_equal(result[::2], source)
    assert error(result[1][INNER], truth[1][INNER]) < 0.008 * scale


@pytest.mark.parametrize("layout", ["rgb48le", "gray16le"])
@pytest.mark.parametrize("name", ["out/", "out.mkv"])
def test_sixteen_bit_png_stays_sixteen_bit(cli, layout, name):
    pictures = [(scenery(x) * 65535).astype("uint16") for x in (0, 4)]
    pictures = [picture[..., 0] for picture in pictures] if "gray" in layout else pictures
    clips.write_images("in", pictures)
    cli("interpolate", "in", "-o", name)
    result = read_images(name, layout) if name == "out/" else read_video(name, layout)
    assert np.array_equal(result[::2], pictures)
    assert len(np.unique(result[1] % 256)) > 200


def test_depth_that_the_output_cannot_hold_is_named(cli):
    tifffile.imwrite("in.tif", np.stack([scenery(0) * 40] * 2), photometric="rgb")
    assert "stretched to fit" in cli("interpolate", "in.tif", "-o", "out.mp4").stderr
    assert 30 < read_video("out.mp4").std() < 70


def sprite(x):
    """An orange disc with a soft edge, on transparent black."""
    rows, columns = np.mgrid[:64, :96]
    alpha = (15 - np.hypot(columns - x, rows - 32)).clip(0, 1)
    colour = (0.75 + 0.25 * scenery(-x)) * [1, 0.7, 0.3] * (alpha > 0)[..., None]
    return clips.to_bytes(np.dstack([colour, alpha]))


def write_sprites(name):
    pictures = [sprite(x) for x in (30, 36, 42)]
    if name == "in":
        clips.write_images(name, pictures)
    elif name == "in.webm":
        write_video(
            name, pictures, codec="libvpx-vp9", pixel_format="yuva420p", options={"lossless": "1"}
        )
    else:
        first, *rest = map(clips.Image.fromarray, pictures)
        first.save(
            name,
            save_all=True,
            append_images=rest,
            duration=100,
            disposal=2 if "gif" in name else 0,
            lossless=True,
        )


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("in", "out/"),
        ("in", "out.mov"),
        ("in", "out.mkv"),
        ("in", "out.gif"),
        ("in.webm", "out.webm"),
        ("in.gif", "out/"),
        ("in.png", "out/"),
        ("in.webp", "out/"),
    ],
)
def test_alpha_moves_with_the_picture_and_leaves_no_dark_fringe(cli, source, name):
    write_sprites(source)
    cli("interpolate", source, "-o", name)
    decoder = "libvpx-vp9" if name == "out.webm" else None
    result = read_images(name, "rgba") if name == "out/" else read_video(name, "rgba", decoder)
    alpha = result[1, ..., 3].astype(float)
    assert len(result) == 6
    assert (alpha.sum(0) @ np.arange(96)) / alpha.sum() == pytest.approx(33, abs=0.5)
    assert ((alpha > 64) & (alpha < 192)).sum() < 130
    assert result[1, ..., 0][alpha > 100].min() > (140 if decoder else 170)


def test_dropping_alpha_is_named_and_does_not_reveal_hidden_colours(cli):
    picture = sprite(30)
    picture[picture[..., 3] == 0] = (0, 255, 0, 0)
    clips.write_images("in", [picture])
    assert "transparency" in cli("interpolate", "in", "-o", "out.mp4").stderr
    assert read_video("out.mp4")[0, :, 60:].max() < 4


def test_an_opaque_gif_has_no_alpha_to_lose(cli):
    first, *rest = map(clips.Image.fromarray, pan([0, 2]))
    first.save("in.gif", save_all=True, append_images=rest, duration=100)
    assert (
        json.loads(cli("interpolate", "in.gif", "-o", "out.mp4", "--json").stdout)["not_carried"]
        == []
    )


@pytest.mark.parametrize(
    "display", [(90, False), (180, False), (270, False), (0, True), (90, True)]
)
def test_rotation_and_mirroring_are_kept_or_applied(cli, display):
    write_video("in.mp4", pan([0]), display=display)
    source = decode("in.mp4")[0]
    for name in ("out.mp4", "out.mov", "out.mkv"):
        cli("interpolate", "in.mp4", "-o", name)
        matrices = [bytes(frame.side_data["DISPLAYMATRIX"]) for frame in (source, decode(name)[0])]
        assert matrices[0][:20] == matrices[1][:20]
    shown = np.rot90(read_video("in.mp4")[0], display[0] // 90)[:, :: -1 if display[1] else 1]
    for name in ("out.webm", "out.y4m", "out.gif"):
        cli("interpolate", "in.mp4", "-o", name)
        assert error(read_video(name)[0], shown) < 5


@pytest.mark.parametrize(
    "output",
    [
        *([name] for name in ("o.mp4", "o.mkv", "o.webm", "o.gif", "o.y4m")),
        ["o.mkv", "--lossless"],
        ["o.mov", "--codec", "prores"],
        ["o.mp4", "--codec", "av1"],
        ["o.mkv", "--codec", "ffv1"],
    ],
)
def test_anamorphic_video_keeps_its_shown_shape(cli, output):
    write_video("in.mp4", pan([0]), sample_aspect_ratio=Fraction(2))
    cli("interpolate", "in.mp4", "-o", *output)
    with clips.opened(output[0]) as result:
        stream = result.streams.video[0]
        aspect = float(stream.sample_aspect_ratio or 1)
        assert (stream.codec_context.width * aspect, stream.codec_context.height) == (192, 64)


@pytest.mark.parametrize("size", [(121, 161), (16, 16), (1, 1), (5, 200)])
@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_any_size_comes_out_at_its_size(cli, size, name):
    write_video("in.mkv", pan([0, 1, 2], size=size), codec="ffv1")
    cli("interpolate", "in.mkv", "-o", name)
    result = read_video(name)
    assert result.shape == (6, *size, 3)
    assert error(result[::2], read_video("in.mkv")) < 5


def test_half_precision_is_right_at_the_far_end_of_a_wide_frame(cli):
    size = (200, 4096)
    clips.write_images("in", pan([0, 6], size=size))
    cli("interpolate", "in", "-o", "out/", "--precision", "half", "--end", "3/48")
    made, true = read_images("out")[1], pan([3], size=size)[0]
    near, far = (error(made[:, x : x + 512], true[:, x : x + 512]) for x in (512, 3072))
    assert far < min(1.5 * near + 0.2, 2.5)


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_each_field_is_a_moment_with_no_combing(cli, order):
    fields = pan(range(0, 48, 4))
    woven = [picture.copy() for picture in fields[::2]]
    later = np.s_[order == "tff" :: 2]
    for picture, second in zip(woven, fields[1::2], strict=True):
        picture[later] = second[later]
    name = "in.y4m"
    data = write_video(name, woven, codec="rawvideo", pixel_format="yuv444p").read_bytes()
    Path(name).write_bytes(data.replace(b" Ip ", f" I{order[0]} ".encode(), 1))
    cli("interpolate", name, "-o", "out.mkv", "--lossless")
    result = read_video("out.mkv").astype(float)
    assert clips.frame_times("out.mkv") == pytest.approx(np.arange(24) / 100)
    assert clips.positions(result) == pytest.approx(np.arange(24) * 2, abs=0.5)

    def combing(pictures):
        return np.abs(np.diff(np.asarray(pictures, float), 2, axis=1)).mean()

    assert combing(result) < 1.3 * combing(fields) < combing(woven) / 2

"""Images are read as a viewer shows them, in order, and what they lose is named."""

import json
from pathlib import Path

import av
import clips
import numpy as np
import pytest
import tifffile
from clips import error, pan, read_images
from PIL import Image, ImageCms, ImageOps
from PIL.ExifTags import Base

SOURCE = pan([0, 2, 4])


def exif(**tags):
    found = Image.Exif()
    found.update({Base[name]: value for name, value in tags.items()})
    return found


def stored(picture, orientation):
    """What a camera stores for a picture that is shown upright."""
    image = Image.fromarray(picture)
    image.getexif()[Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    return Image.fromarray(np.array(ImageOps.exif_transpose(image)))


def read(cli, source):
    cli("interpolate", source, "-o", "out/", "--factor", 1, "--duplicates", "keep")
    return read_images("out")


def not_carried(cli, source):
    report = cli("interpolate", source, "-o", "out.mp4", "--factor", 1, "--json").stdout
    return "; ".join(json.loads(report)["not_carried"])


@pytest.mark.parametrize("source", ["in", "in/0.jpg"])
def test_a_jpeg_with_a_preview_after_it(cli, source):
    Path("in").mkdir()
    image = Image.fromarray(SOURCE[0])
    image.save("in/0.jpg", "MPO", save_all=True, append_images=[image.reduce(4)], quality=98)
    (result,) = read(cli, source)
    assert error(result, SOURCE[0]) < 4


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif", "avif"])
def test_each_image_is_turned_by_its_own_tag(cli, ending):
    Path("in").mkdir()
    pictures = pan(range(8), size=(65, 97))
    for number, picture in enumerate(pictures, 1):
        quality = {} if ending == "tif" else {"quality": 98}
        stored(picture, number).save(
            f"in/{number}.{ending}", exif=exif(Orientation=number), **quality
        )
    assert max(map(error, read(cli, "in"), pictures, strict=True)) < 4


def test_an_avif_keeps_its_alpha(cli):
    Path("in").mkdir()
    picture = np.dstack([SOURCE[0], SOURCE[1][..., 0]])
    Image.fromarray(picture).save("in/0.avif", quality=98)
    read(cli, "in")
    assert error(read_images("out", "rgba")[0], picture) < 4


@pytest.mark.parametrize(
    ("mode", "compression"), [("RGB", None), ("YCbCr", None), ("YCbCr", "jpeg")]
)
def test_each_page_of_a_stack_is_turned_and_converted(cli, mode, compression):
    pictures = pan(range(8))
    with tifffile.TiffWriter("in.tif") as file:
        for number, picture in enumerate(pictures, 1):
            file.write(
                np.array(stored(picture, number).convert(mode)),
                photometric=mode,
                compression=compression,
                subsampling=(1, 1),
                extratags=[(Base.Orientation, "H", 1, number, True)],
                metadata=None,
            )
    assert max(map(error, read(cli, "in.tif"), pictures, strict=True)) < 3


def test_a_tiff_with_subsampled_chroma_as_ffmpeg_writes_it(cli):
    encoder = av.CodecContext.create("tiff", "w")
    encoder.width, encoder.height, encoder.pix_fmt = clips.WIDTH, clips.HEIGHT, "yuv420p"
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(SOURCE[0]))
    Path("in.tif").write_bytes(bytes(packet))
    assert error(read(cli, "in.tif")[0], SOURCE[0]) < 4


def test_a_lab_tiff(cli):
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    transform = ImageCms.buildTransform(*profiles, "RGB", "LAB")
    transform.apply(Image.fromarray(SOURCE[0])).save("in.tif")
    assert error(read(cli, "in.tif")[0], SOURCE[0]) < 1.5


@pytest.mark.parametrize(
    "stems",
    [
        "t_0.0 t_0.25 t_0.5 t_0.75 t_1.0",
        "t_1 t_1.25 t_1.5 t_1.75 t_2",
        "t_3.05s t_3.1s t_3.125s t_10s",
        "t_-10 t_-2 t_-0.5 t_0 t_3",
        "t-2 t-1 t0 t+1",
        "t_5e-05 t_0.0001 t_0.002",
        "frame-1 frame-2 frame-10",
        "a.1.8 a.1.9 a.1.10 a.1.11 a.2.1",
        "a.1.7 a.1.9 a.1.11",
        "v1.2.9 v1.2.10 v1.10.1",
        "cam1.0001 cam1.9999 cam1.10000",
        "2024-01-09_23.59.59 2024-01-10_00.00.00 2024-02-01_00.00.00",
        "a a1 a2 a10 b1",
        "1_loss_1.9 2_loss_1.12 10_loss_1.25",
    ],
)
def test_names_are_ordered_by_their_numbers(cli, stems):
    names = [f"{stem}.png" for stem in stems.split()]
    pictures = pan(range(len(names)))
    clips.write_images("in", pictures, names)
    assert np.array_equal(read(cli, "in"), pictures)


@pytest.mark.parametrize("stems", ["a.1.9 a.1.12 a.1.25", "t_-1 t_-2 t_-3"])
def test_an_ambiguous_order_is_refused(cli, stems):
    clips.write_images("in", SOURCE, [f"{stem}.png" for stem in stems.split()])
    assert "ambiguous" in cli("interpolate", "in", "-o", "out/", status=1).stderr


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif"])
def test_exif_in_any_image_is_named(cli, ending):
    clips.write_images("in", SOURCE[:1], [f"0.{ending}"])
    tags = exif(Make="Acme", Model="One", GPSInfo={1: "N"})
    Image.fromarray(SOURCE[1]).save(f"in/1.{ending}", exif=tags.tobytes())
    assert not_carried(cli, "in") == "the location; the camera's make; the camera's model"


@pytest.mark.parametrize(
    ("saved", "names"),
    [
        ({}, []),
        ({"resolution": (72, 72)}, []),
        ({"iccprofile": b"profile"}, ["ICC profile"]),
        ({"resolution": (5000, 5000), "resolutionunit": "centimeter"}, ["scale"]),
        ({"imagej": True, "metadata": {"unit": "um", "finterval": 2}}, ["scale", "frame interval"]),
        ({"ome": True, "metadata": {"axes": "TYXS", "TimeIncrement": 2}}, ["frame interval"]),
    ],
)
def test_a_stacks_profile_scale_and_interval_are_named(cli, saved, names):
    tifffile.imwrite("in.tif", np.array(SOURCE), photometric="rgb", **saved)
    said = not_carried(cli, "in.tif")
    assert [name for name in ("ICC profile", "scale", "frame interval") if name in said] == names


@pytest.mark.parametrize(("plays", "repeats"), [(0, 0), (1, None), (3, 2)])
@pytest.mark.parametrize("options", [(), ("--factor", 4, "--segment", 8)])
def test_an_animation_plays_as_often_as_its_source(cli, plays, repeats, options):
    first, *rest = map(Image.fromarray, SOURCE)
    first.save("in.webp", save_all=True, append_images=rest, duration=100, loop=plays)
    cli("interpolate", "in.webp", "-o", "out.gif", *options)
    cli("interpolate", "out.gif", "-o", "again.gif", "--factor", 1)
    for name in ("out.gif", "again.gif"):
        with Image.open(name) as result:
            assert result.info.get("loop") == repeats

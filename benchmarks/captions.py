"""PSNR in and around overlays drawn on real clips, with and without their own layer.

    python benchmarks/captions.py CLIP...

Each clip gets an outlined subtitle that changes halfway, a translucent logo and a scoreboard. It
goes through H.264 at CRF 23 with three frames in four hidden, and those are scored in luma.
"""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import slowmo

FACTOR = 4
LINES = "Is that the last train tonight?", "No, there's another at a quarter past one."


def overlays(size, line):
    """RGBA layers, by name."""
    (width, height), unit = size, min(size) / 36
    layers = {name: Image.new("RGBA", size) for name in ("subtitle", "logo", "scoreboard")}
    subtitle, logo, board = map(ImageDraw.Draw, layers.values())

    def write(pen, place, text, scale, **style):
        pen.text(place, text, font=ImageFont.load_default(scale * unit), anchor="mm", **style)

    outline = {"stroke_width": max(1, round(unit / 8)), "stroke_fill": "black"}
    write(subtitle, (width / 2, 0.86 * height), line, 1.7, fill="white", **outline)
    write(logo, (width - 6 * unit, 4 * unit), "News 7", 2.6, fill=(255, 255, 255, 150))
    board.rectangle((2 * unit, 2 * unit, 15 * unit, 4.6 * unit), (20, 30, 110))
    write(board, (8.5 * unit, 3.3 * unit), "HOME 2 - 1 AWAY", 1.3, fill="yellow")
    return layers


def captioned(clip, count, step=1):
    """YUV frames, and each overlay's place with a margin."""
    with av.open(str(clip)) as video:
        pictures = [f.to_image() for f in islice(video.decode(video=0), 0, count * step, step)]
    size = tuple(side // 2 * 2 for side in pictures[0].size)
    drawn, frames = [overlays(size, line) for line in LINES], []
    for number, picture in enumerate(pictures):
        picture = picture.crop((0, 0, *size))
        for layer in drawn[number // FACTOR >= count // FACTOR / 2].values():
            picture.paste(layer, mask=layer)
        frames.append(av.VideoFrame.from_image(picture).reformat(format="yuv420p"))
    near = ImageFilter.MaxFilter(9)
    places = {
        name: np.any([np.asarray(each[name].getchannel("A").filter(near)) for each in drawn], 0)
        for name in drawn[0]
    }
    return frames, places


def compress(frames, path):
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", 24, {"crf": "23", "preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = frames[0].width, frames[0].height
        for frame in [*frames, None]:
            output.mux(stream.encode(frame))


def luma(frame):
    return frame.to_ndarray()[: frame.height].astype("float32")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--frames", type=int, default=33)
    parser.add_argument("--keep", type=Path, help="a folder for the results, to look at")
    options = parser.parse_args()
    print("| clip | subtitle, off / auto | logo | scoreboard |")
    table = []
    for clip in options.clips:
        truth, places = captioned(clip, options.frames)
        scores = []
        with tempfile.TemporaryDirectory() as folder:
            compress(truth[::FACTOR], source := Path(folder, "in.mp4"))
            for setting in ("off", "auto"):
                result = Path(options.keep or folder, f"{clip.stem}-{setting}.y4m")
                slowmo.interpolate(source, result, factor=FACTOR, overlays=setting, overwrite=True)
                with av.open(str(result)) as video:
                    pairs = enumerate(zip(video.decode(video=0), truth, strict=False))
                    error = np.mean(
                        [(luma(a) - luma(b)) ** 2 for n, (a, b) in pairs if n % FACTOR], 0
                    )
                scores.append([10 * np.log10(255**2 / error[at].mean()) for at in places.values()])
        table.append(np.transpose(scores))
        show(clip.stem, table[-1])
    show("mean", np.mean(table, 0))


def show(name, scores):
    print(f"| {name} |", *(f"{off:.1f} / {auto:.1f} |" for off, auto in scores), flush=True)


if __name__ == "__main__":
    main()

"""Precision and recall of cut and repeat detection, on clips made from a folder of single shots.

    python benchmarks/cuts_and_repeats.py FOLDER

Cuts: pieces of 5 to 12 frames from different shots, at 1, 2 or 3 times their speed, joined end to
end. A third of the pieces hold a flash or a fade to black and back, which are not cuts.
Repeats: each shot with frames dropped, doubled, on twos, on twos and threes, and left alone.
Distractions: each shot, never repeated, with a blinking lamp, a counter or a cursor drawn on it.
Everything is scaled to 640x360, goes through H.264 at each CRF, and is read back as a file.
"""

import argparse
import random
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from slowmo.frame import Frame, PixelFormat
from slowmo.media.clip import StreamInfo
from slowmo.media.inputs import open_clip
from slowmo.media.pixels import Converter, to_av
from slowmo.media.write.encoding import Request, choose_encoding
from slowmo.media.writers import open_writer
from slowmo.model.engine import Engine
from slowmo.render import repeats
from slowmo.render.shots import Analysis, analyse

INFO = StreamInfo(640, 360, PixelFormat("yuv", subsampling=(2, 2), full_range=False, matrix=1))
RATE = Fraction(30)
SHOT_FRAMES = 70
CRFS = (23, 35)

Made = tuple[list[Frame], set[int]]
"""A clip, and the numbers of the frames that should be found in it."""


def load_shot(path: Path) -> list[Frame]:
    converter = Converter(INFO.form, INFO.width, INFO.height)
    with open_clip(path) as clip:
        return [Frame(converter.planes(to_av(f)), INFO.form) for f in islice(clip, SHOT_FRAMES)]


def towards(frame: Frame, luma: int, fraction: float) -> Frame:
    """The frame mixed with black or white."""
    pairs = zip(frame.planes, (luma, 128, 128), strict=True)
    return frame.with_planes(
        np.rint(plane * (1 - fraction) + level * fraction).astype("uint8") for plane, level in pairs
    )


def spliced(shots: Sequence[list[Frame]], cuts: int, chance: random.Random) -> Made:
    frames: list[Frame] = []
    starts, shot = set(), None
    for _ in range(cuts + 1):
        shot = chance.choice([other for other in shots if other is not shot])
        piece = shot[chance.randrange(len(shot) // 2) :: chance.randint(1, 3)]
        piece = piece[: chance.randint(5, 12)]
        middle, trap = len(piece) // 2, chance.choice(["flash", "fade", *[None] * 4])
        if trap == "flash":
            piece[middle] = towards(piece[middle], 235, chance.uniform(0.5, 1))
        elif trap == "fade":
            piece = [
                towards(frame, 16, max(0, 1 - abs(n - middle) / middle))
                for n, frame in enumerate(piece)
            ]
        starts.add(len(frames))
        frames += piece
    return frames, starts - {0}


def stuttered(shot: list[Frame], chance: random.Random) -> Iterator[Made]:
    shown = list(range(len(shot)))
    dropped = shown.copy()
    for number in chance.sample(shown[3:-3:3], len(shot) // 10):
        dropped[number] = number - 1
    held = [
        [n for n, times in zip(shown[::step], cycle(holds)) for _ in range(times)]
        for step, holds in ((1, [1, 1, 1, 2]), (2, [2]), (2, [2, 3]))
    ]
    for order in (shown, dropped, *held):
        yield (
            [shot[n] for n in order],
            {n for n in range(1, len(order)) if order[n] == order[n - 1]},
        )


def distracted(shot: list[Frame], chance: random.Random) -> Iterator[Made]:
    """Small things that change every few frames, beside which real motion must not look small."""

    def lamp(pen: ImageDraw.ImageDraw, x: int, y: int, count: int) -> None:
        pen.ellipse((x, y, x + 20, y + 20), 235 if count % 2 else 30)

    def counter(pen: ImageDraw.ImageDraw, x: int, y: int, count: int) -> None:
        pen.text((x, y), f"{count * 37:04d}", 235, font_size=28, stroke_width=2, stroke_fill=16)

    def cursor(pen: ImageDraw.ImageDraw, x: int, y: int, count: int) -> None:
        x += count * 23 % 90
        pen.polygon([(x, y), (x, y + 22), (x + 15, y + 16)], 235, 16)

    for draw in (lamp, counter, cursor):
        x, y, period = chance.randrange(500), chance.randrange(300), chance.randint(2, 4)
        frames = []
        for number, frame in enumerate(shot):
            luma = Image.fromarray(frame.planes[0].copy())
            draw(ImageDraw.Draw(luma), x, y, number // period)
            frames.append(frame.with_planes([np.asarray(luma), *frame.planes[1:]]))
        yield frames, set()


def compressed(frames: list[Frame], crf: int, folder: str) -> Path:
    path = Path(folder, "clip.mp4")
    encoding = choose_encoding(Request(".mp4", crf=crf), INFO, None)
    with open_writer(path, INFO, encoding, RATE) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def tally(times: Sequence[Fraction], truth: set[int]) -> Counter[str]:
    found = {round(time * RATE) for time in times}
    return Counter(right=len(found & truth), false=len(found - truth), missed=len(truth - found))


def show(kind: str, crf: int, frames: int, counts: Counter[str]) -> None:
    right, false, missed = counts["right"], counts["false"], counts["missed"]
    print(
        f"| {kind} | {crf} | {frames} | {right} | {false} | {missed} "
        f"| {right / max(1, right + false):.3f} | {right / max(1, right + missed):.3f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="at least two clips, each of a single shot")
    parser.add_argument("--only", choices=["cuts", "repeats"])
    parser.add_argument("--cuts", type=int, default=100, help="how many to splice")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    shots = [load_shot(path) for path in sorted(arguments.folder.iterdir())]

    print("| what | CRF | frames | right | false | missed | precision | recall |")
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for crf in CRFS if arguments.only != "repeats" else ():
            frames, truth = spliced(shots, arguments.cuts, random.Random(arguments.seed + crf))
            with open_clip(compressed(frames, crf, folder)) as clip:
                found = analyse(Engine(), clip, Analysis(RATE))
            show("cuts", crf, len(frames), tally(found.cuts, truth))
        kinds = {"repeats": stuttered, "distractions": distracted}
        for kind, crf in product(kinds, CRFS) if arguments.only != "cuts" else ():
            chance, counts, total = random.Random(arguments.seed + crf), Counter[str](), 0
            for frames, truth in (made for shot in shots for made in kinds[kind](shot, chance)):
                with open_clip(compressed(frames, crf, folder)) as clip:
                    distinct = repeats.distinct_frames(clip, RATE, drop_repeats=True)
                    counts += tally([time for step in distinct for time in step.repeats], truth)
                total += len(frames)
            show(kind, crf, total, counts)


if __name__ == "__main__":
    main()

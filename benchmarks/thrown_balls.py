"""How much of a ball that moves 150 pixels a frame is drawn halfway, over stills at 1080p.

1 is the whole ball in its place, and 0 is none of it.
"""

import argparse
from pathlib import Path

import footage
import numpy as np

import slowmo
from slowmo.training.data.sources import as_bytes

WIDTH, HEIGHT, TRAVEL = 1920, 1080, 150
DIAMETERS = (12, 20, 40)
CELL = 360
"""Each ball has a square of this side to itself."""


def shares(model, scene, diameter, random):
    y, x = np.mgrid[:CELL, :CELL]
    frames = np.stack([scene] * 3)
    squares = [
        np.s_[top : top + CELL, left : left + CELL]
        for top in range(0, HEIGHT, CELL)
        for left in range(0, WIDTH - CELL, CELL)
    ]
    for square in squares:
        colour, heading = random.uniform(0, 255, 3), random.uniform(0, 2 * np.pi)
        middle = CELL / 2 + random.uniform(-20, 20, 2)
        for frame, time in zip(frames, (-0.5, 0, 0.5), strict=True):
            centre = middle + time * TRAVEL * np.array([np.cos(heading), np.sin(heading)])
            cover = (diameter / 2 + 0.5 - np.hypot(x - centre[0], y - centre[1])).clip(0, 1)
            frame[square] = (frame[square] + cover[..., None] * (colour - frame[square])).round()
    (made,) = model.between(frames[0], frames[2])
    drawn, true = (picture.astype(float) - scene for picture in (made, frames[1]))
    return [(drawn[each] * true[each]).sum() / (true[each] ** 2).sum() for each in squares]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    model, random = slowmo.Interpolator(model=options.model), np.random.default_rng(0)
    stills = (next(footage.frames(clip, (WIDTH, HEIGHT), 1)) for clip in options.clips)
    scenes = [as_bytes(still, (HEIGHT, WIDTH)).numpy() for still in stills]
    print("| diameter | mean share drawn | balls at least half drawn |")
    for diameter in DIAMETERS:
        found = np.concatenate([shares(model, scene, diameter, random) for scene in scenes])
        print(f"| {diameter} | {found.mean():.2f} | {np.mean(found > 0.5):.0%} |")


if __name__ == "__main__":
    main()

"""DF-Net's comparison of joint and separate training, on rendered scenes, with three seeds.

    python benchmarks/depth_and_flow.py [--steps 300] [--scenes corridor crossing]

Separate training is the same run without the cross-task loss.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import rendered
import torch

from slowmo.media.inputs import open_clip
from slowmo.metrics import depth_errors
from slowmo.model import checkpoint
from slowmo.model.ops.warp import resize
from slowmo.training.data.crops import as_pictures
from slowmo.training.depth.joint import PAPER
from slowmo.training.depth.learn import depth_schedule, learn_depth, load_intrinsics, small_picture
from slowmo.training.depth.parallax import pair_flow

SEEDS = (0, 1, 2)
RECIPES = {"separate": replace(PAPER, cross_task=0), "joint": PAPER}


@torch.no_grad()
def flow_errors(network, scene: rendered.Rendered) -> list[float]:
    """The end-point error on all pixels, and on those of anything that moves on its own."""
    pictures = as_pictures(torch.from_numpy(scene.frames))
    flows = torch.stack([pair_flow(network, pair)[0] for pair in pictures.split(2)])
    errors = np.linalg.norm(flows.permute(0, 2, 3, 1).numpy() - scene.flow[::2], axis=3)
    moving = errors[scene.alone[::2]]
    return [errors.mean(), moving.mean()] if moving.size else [errors.mean()]


def run(folder: Path, scene: rendered.Rendered, recipe: str, steps: int, seed: int) -> list[float]:
    network = checkpoint.load()
    with open_clip(folder / "frames") as clip:
        intrinsics = load_intrinsics(folder / "intrinsics.txt", clip.info)
        schedule = depth_schedule(None, steps, seed)
        geometry, _ = learn_depth(clip, network, schedule, intrinsics, RECIPES[recipe])
        with torch.no_grad():
            disparity = geometry.depth(torch.cat([small_picture(geometry, f) for f in clip]))
    depths = 1 / resize(disparity, scene.depth.shape[1:])[:, 0].numpy()
    abs_rel = np.mean(
        [errors["abs_rel"] for errors in map(depth_errors, depths, scene.depth, strict=True)]
    )
    return [abs_rel, *flow_errors(network, scene)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scenes", nargs="+", choices=rendered.SCENES, default=rendered.SCENES)
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    print("| scene | training | Abs Rel | end-point error | on the moving ball |")
    for name in options.scenes:
        scene = rendered.render(name)
        constant = np.mean([depth_errors(1 + 0 * each, each)["abs_rel"] for each in scene.depth])
        before = (f"{value:.3f}" for value in (constant, *flow_errors(checkpoint.load(), scene)))
        print(f"| {name} | none | {' | '.join(before)} |", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            place = rendered.save(scene, Path(folder))
            for recipe in RECIPES:
                runs = [run(place, scene, recipe, options.steps, seed) for seed in SEEDS]
                cells = (f"{np.mean(v):.3f} ± {np.std(v):.3f}" for v in zip(*runs, strict=True))
                print(f"| {name} | {recipe} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

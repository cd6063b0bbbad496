"""The ways of fine-tuning that `adapt` tries. No single one suits all footage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import nn

from slowmo.errors import UsageError
from slowmo.model.network import Network
from slowmo.model.slowmonet.net import SlowmoNet
from slowmo.training.data.crops import CropSampler, Shot, fitting_crop
from slowmo.training.tasks.adapting import Adapting, Chains
from slowmo.training.tasks.cycle import Terms

LOSSES = ("cc+ps+long-step", "cc+ps", "cc", "ps", "long-step", "cc+long-step")
DEFAULT_LOSS = LOSSES[0]
SCALES = (1.0, 0.7, 0.5)
"""Shrunk copies bring the long step's doubled motion back to its real size."""
CPU_CROP, CUDA_CROP, CUDA_CHAINS = 96, 192, 8
"""Crops are in pixels of the view. CUDA takes that many times the chains."""


@dataclass(frozen=True)
class Recipe:
    name: str
    terms: Terms
    learning_rate: float
    cycle_chains: Chains
    long_chains: Chains
    frozen: tuple[str, ...] = ()
    """Stages of our own network. Others are trained whole."""


RECIPES = (
    Recipe(
        "matching",
        Terms(teacher=0.3, long_step=1, detail=0.01, warp=0, smoothness=0),
        5e-4,
        Chains(1, 3),
        Chains(2, 5),
        # The long step's curves are not those of the real one.
        frozen=("curvature",),
    ),
    Recipe(
        "blending",
        Terms(cycle=0.05, teacher=0.03, long_step=1, detail=0.01, warp=0, smoothness=0),
        2e-3,
        Chains(1, 3),
        Chains(3, 7),
        frozen=("encoder", "estimator"),
    ),
)
PAPER_RECIPE = Recipe(
    "cycle",
    Terms(teacher=0.3, smoothness=0.005),
    3e-4,
    Chains(2, 3),
    Chains(1, 3),
    frozen=("curvature",),
)
"""For a loss without the long step. Beside the others it never won a trial."""


def recipes_for(loss: str) -> list[Recipe]:
    """With only the terms that `loss` names."""
    if loss not in LOSSES:
        raise UsageError(f"There is no --loss '{loss}': choose {', '.join(LOSSES)}.")
    fields = {"cc": "cycle", "ps": "teacher", "long-step": "long_step"}
    unused = {field: 0 for name, field in fields.items() if name not in loss.split("+")}
    recipes = [PAPER_RECIPE] if "long_step" in unused else RECIPES
    return [replace(each, terms=replace(each.terms, **unused)) for each in recipes]


def sampler_for(shots: Sequence[Shot], zoom: float, device: torch.device) -> CropSampler:
    # CropSampler would enlarge smaller frames to fit the crop, and their motion with them.
    side = int(zoom * min(min(shot.frames.shape[1:3]) for shot in shots))
    view = fitting_crop(CUDA_CROP if device.type == "cuda" else CPU_CROP, side)
    return CropSampler(shots, round(view / zoom), device, SCALES)


def task_for(
    network: Network,
    sampler: CropSampler,
    recipe: Recipe,
    teacher: Network,
    zoom: float = 1,
    perceptual: nn.Module | None = None,
) -> Adapting:
    network.requires_grad_(True)
    if isinstance(network, SlowmoNet):
        for stage in ("polisher", *recipe.frozen):
            network.get_submodule(stage).requires_grad_(False)
    times = CUDA_CHAINS if sampler.device.type == "cuda" else 1
    cycle, long = (Chains(times * n, k) for n, k in (recipe.cycle_chains, recipe.long_chains))
    return Adapting(network, sampler, recipe.terms, (cycle, long), zoom, teacher, perceptual)

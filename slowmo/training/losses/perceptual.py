"""The perceptual loss (eq. 11 of Reda et al.): distance between VGG-16 features."""

from http.client import HTTPException
from pathlib import Path

import safetensors
import torch
from torch import Tensor, nn

from slowmo.errors import SlowmoError

ADDRESS = "https://huggingface.co/timm/vgg16.tv_in1k/resolve/main/model.safetensors"
SHA256 = "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"
STAGES = ((64, 2), (128, 2), (256, 3), (512, 3))
"""The width and depth of each stage, as far as conv4_3."""
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Perceptual(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = 3
        for width, depth in STAGES:
            for _ in range(depth):
                layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()]
                inputs = width
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers[:-2]).requires_grad_(False)
        for name, values in (("mean", MEAN), ("deviation", DEVIATION)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, frame: Tensor, truth: Tensor) -> Tensor:
        """The mean squared difference at conv4_3, before its ReLU: one value per sample."""
        made, real = (self.features((each - self.mean) / self.deviation) for each in (frame, truth))
        return (made.float() - real.float()).square().mean((1, 2, 3))


def weights_file() -> Path:
    return Path(torch.hub.get_dir(), "checkpoints", "vgg16.tv_in1k.safetensors")


def load_perceptual() -> Perceptual:
    """With ImageNet weights, which are downloaded into torch's cache on first use."""
    path, loss = weights_file(), Perceptual()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(ADDRESS, str(path), SHA256, progress=False)
        except (OSError, RuntimeError, HTTPException) as error:
            raise SlowmoError(
                f"Can't download VGG-16 for --perceptual ({error}): save {ADDRESS} as {path}."
            ) from None
    try:
        with safetensors.safe_open(path, "pt") as stored:
            loss.load_state_dict({name: stored.get_tensor(name) for name in loss.state_dict()})
    except safetensors.SafetensorError, RuntimeError:
        raise SlowmoError(f"{path} is damaged: delete it to download it again.") from None
    return loss

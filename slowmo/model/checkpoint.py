"""Model files: safetensors, with the format version and the architecture's settings inside."""

import hashlib
import json
from importlib import import_module
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from slowmo.errors import SlowmoError
from slowmo.model.network import Network
from slowmo.paths import user_path

FORMAT_VERSION = 2
MOST_ZEROS = 0.1
ARCHITECTURES = {
    "slowmo": ("slowmonet.net", "SlowmoNet"),
    "superslomo": ("third_party.superslomo", "SuperSloMo"),
    "rife": ("third_party.rife", "Rife"),
}


def built_in_model() -> Path:
    """The shipped weights: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "weights" if (package / "weights").is_dir() else package.parent / "weights"
    return folder / "slowmo.safetensors"


def build(architecture: str, **settings: object) -> Network:
    """A network with random weights."""
    module, name = ARCHITECTURES[architecture]
    network: Network = getattr(import_module(f"slowmo.model.{module}"), name)(**settings)
    return network


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _intact(tensors: dict[str, Tensor], metadata: dict[str, str]) -> bool:
    if "sha256" in metadata and metadata["format_version"] != "1":
        return metadata["sha256"] == _checksum(tensors)
    # Older files have no checksum. An interrupted copy leaves zeros, which training never does.
    zeros = sum(np.count_nonzero(tensor.float().numpy() == 0) for tensor in tensors.values())
    return bool(zeros <= MOST_ZEROS * sum(tensor.numel() for tensor in tensors.values()))


def to_bytes(network: Network, notes: dict[str, str] | None = None) -> bytes:
    """A model file's content. Half precision halves its size and changes no score."""
    tensors = {
        name: tensor.detach().to("cpu", torch.float16).contiguous()
        for name, tensor in network.state_dict().items()
    }
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "architecture": network.architecture,
        "settings": json.dumps(network.settings),
        "sha256": _checksum(tensors),
    }
    return safetensors.torch.save(tensors, (notes or {}) | metadata)


def _with_fading(tensors: dict[str, Tensor], network: Network) -> dict[str, Tensor]:
    """Version 1 lacks the last outputs of two stages. At zero, they fade nothing."""
    grown = {name: torch.zeros_like(tensor) for name, tensor in network.state_dict().items()}
    for name, tensor in tensors.items():
        grown[name][tuple(map(slice, tensor.shape))] = tensor
    return {name: grown[name] for name in tensors}


def load(path: Path | str | None = None) -> Network:
    """The network in a model file, or the built-in one. Never runs code from the file."""
    path = built_in_model() if path is None else user_path(path)
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
    except OSError as error:
        raise SlowmoError(f"Can't read the model '{path}': {error.strerror}.") from error
    if not is_safetensors:
        from slowmo.model.third_party.load import load_third_party

        return load_third_party(path).eval()
    try:
        with safetensors.safe_open(path, "pt") as stored:
            metadata = stored.metadata() or {}
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise SlowmoError(f"The model '{path}' is from a newer slowmo: upgrade to use it.")
        network = build(metadata["architecture"], **json.loads(metadata["settings"]))
        intact = _intact(tensors, metadata)
        if int(metadata["format_version"]) == 1 and network.architecture == "slowmo":
            tensors = _with_fading(tensors, network)
        network.load_state_dict(tensors)
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise SlowmoError(
            f"'{path}' is damaged or is not a slowmo model: use a file from adapt or train."
        ) from error
    if not all(tensor.isfinite().all() for tensor in network.parameters()):
        raise SlowmoError(f"The model '{path}' has weights that are not numbers: train it again.")
    if not intact:
        raise SlowmoError(f"The model '{path}' is damaged: copy or download it again.")
    return network.eval()

"""Make video smoother or slower by synthesising the frames in between."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slowmo.errors import SlowmoError, UsageError

if TYPE_CHECKING:
    from slowmo.api import interpolate
    from slowmo.evaluation.bench import bench
    from slowmo.export.motion import motion
    from slowmo.job.playback.play import play
    from slowmo.render.interpolator import Interpolator
    from slowmo.training.adapt import adapt
    from slowmo.training.train import train

__version__ = "0.2.0"
__all__ = [
    "Interpolator",
    "SlowmoError",
    "UsageError",
    "adapt",
    "bench",
    "interpolate",
    "motion",
    "play",
    "train",
]

# Imported on first use, because torch alone takes over a second to load.
_HOMES = {
    "Interpolator": "slowmo.render.interpolator",
    "adapt": "slowmo.training.adapt",
    "bench": "slowmo.evaluation.bench",
    "interpolate": "slowmo.api",
    "motion": "slowmo.export.motion",
    "play": "slowmo.job.playback.play",
    "train": "slowmo.training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'slowmo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

"""slowmo as a VapourSynth filter: `from slowmo.vapoursynth import interpolate`."""

import os

# Before torch loads. Its threads would spin while they wait, and starve the player or encoder.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

from slowmo.vapoursynth.filter import interpolate

__all__ = ["interpolate"]

"""Turning clips into shots for `train`."""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.media.clip import Clip
from slowmo.render.parallel import in_parallel
from slowmo.training.data.crops import Shot
from slowmo.training.data.sources import ArrayClip, Size, allot, as_bytes, excerpts, length_of

SHORT_SIDE = 540
EXCERPT_FRAMES = 150


def steady_runs(frames: Tensor) -> Iterator[Tensor]:
    """The stretches of at least three frames in which change keeps an even pace.

    A cut, a repeat or a dropped frame breaks that pace. This needs no trained model, and it
    errs towards breaking, which only costs a few samples.
    """
    if len(frames) < 3:
        return iter(())
    step = max(1, min(frames.shape[1:3]) // 128)
    greens = frames[:, ::step, ::step, 1].split(64)
    small = torch.cat([F.avg_pool2d(green.float(), 4, ceil_mode=True) for green in greens])
    change = small.diff(dim=0).abs().mean((1, 2))
    around = F.pad(change[None], (1, 1), mode="replicate")[0].unfold(0, 3, 1)
    repeat = (change < 0.3 * around[:, ::2].amax(1)) & (change < 0.5 * around[:, ::2].amin(1))
    repeat |= change < 0.1 * around[:, ::2].amax(1)
    jump = change > 2.2 * around[:, ::2].amin(1) + 1
    breaks = (repeat | jump | (change < 0.01)).nonzero()[:, 0] + 1
    return (run for run in frames.tensor_split(breaks) if len(run) >= 3)


def _capped(clip: Clip) -> Size:
    height, width = clip.info.height, clip.info.width
    scale = min(1, SHORT_SIDE / min(height, width))
    return round(height * scale), round(width * scale)


def _decoded(clip: Clip, count: int) -> Iterator[Tensor]:
    size = _capped(clip)
    for excerpt in excerpts(clip, count, EXCERPT_FRAMES):
        frames, filled = torch.empty(count, *size, 3, dtype=torch.uint8), 0
        for filled, frame in enumerate(excerpt, 1):
            frames[filled - 1] = as_bytes(frame, size)
        count -= filled
        yield frames[:filled]


def _shots(clip: Clip, count: int) -> list[Shot]:
    whole = [torch.from_numpy(clip.array)] if isinstance(clip, ArrayClip) else None
    runs = [run for frames in whole or _decoded(clip, count) for run in steady_runs(frames)]
    # A long clip is drawn more often than a short one, but not in proportion.
    total = sum(len(run) for run in runs)
    return [Shot(run, len(run) / total**0.6) for run in runs]


def read_steady_shots(clips: Sequence[Clip], budget_bytes: float) -> list[Shot]:
    """Arrays are used whole and as they are; the other clips share the budget."""
    lengths = [0 if isinstance(clip, ArrayClip) else length_of(clip) for clip in clips]
    counts = allot(lengths, [3 * h * w for h, w in map(_capped, clips)], budget_bytes)
    jobs = zip(clips, counts, strict=True)
    read = in_parallel(lambda job: _shots(*job), jobs, torch.get_num_threads())
    return [shot for shots in read for shot in shots]

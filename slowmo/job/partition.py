"""Splitting a job into segments (ranges of frame numbers), and assigning them to workers."""

import math
from collections.abc import Sequence
from itertools import pairwise

from slowmo.job.plan import Plan

_CPU_WORK, _GPU_WORK = 320e6, 3200e6
"""In a segment, as pixels synthesised: some seconds' worth."""
_MATCH_COST = 6
"""Matching a pair takes about as long as synthesising this many frames."""
_FEWEST_PIXELS = 500_000
"""A smaller frame is not quicker in proportion: its motion is found at nearly its own size."""
_FEWEST_FRAMES, _MOST_FRAMES = 48, 1000
"""Each segment opens with a keyframe, so very short ones would swell the file."""
_MOST_SEGMENTS_IN_SHORT_JOB = 2
_RUN_SEGMENTS, _MOST_RUNS = 8, 4


def _even_parts(total: int, count: int) -> list[range]:
    return [range(a, b) for a, b in pairwise(total * n // count for n in range(count + 1))]


def _usual_length(plan: Plan, total: int, device_type: str) -> int:
    schedule, info = plan.schedule, plan.clip.info
    time_map = schedule.time_map
    pairs = float((time_map.source_time(total / schedule.rate) - time_map.start) * plan.clip.rate)
    pixels = max(info.width * info.height, _FEWEST_PIXELS)
    frame_work = pixels * (schedule.samples + _MATCH_COST * pairs / total)
    length = round((_CPU_WORK if device_type == "cpu" else _GPU_WORK) / frame_work)
    return min(max(length, _FEWEST_FRAMES), _MOST_FRAMES)


def split_job(plan: Plan, device_type: str) -> list[range]:
    """The same whatever the number of workers. Empty for a job too short to gain from them."""
    total, asked = plan.frame_count, plan.options.segment
    if total is None:
        return []
    count = math.ceil(total / (asked or _usual_length(plan, total, device_type)))
    if not asked:
        count += count % 2  # With an odd number, one of two workers would end the job alone.
    return (
        _even_parts(total, count) if count > (1 if asked else _MOST_SEGMENTS_IN_SHORT_JOB) else []
    )


def assign(segments: Sequence[range], workers: int) -> list[list[range]]:
    """Each worker's segments, as a few long runs from all over the film.

    Every run pays again for matching the frames before it; one run each would leave whoever got
    the busiest scenes working alone at the end.
    """
    runs = min(max(len(segments) // (workers * _RUN_SEGMENTS), 1), _MOST_RUNS)
    parts = _even_parts(len(segments), workers * runs)
    assigned = [[segments[n] for part in parts[w::workers] for n in part] for w in range(workers)]
    return sorted(assigned, key=len, reverse=True)


def runs_in(segments: Sequence[range]) -> list[list[range]]:
    """Split where one segment doesn't lead straight into the next."""
    runs: list[list[range]] = []
    for segment in segments:
        if runs and runs[-1][-1].stop == segment.start:
            runs[-1].append(segment)
        else:
            runs.append([segment])
    return runs

"""The `bench` job: from paths to scores, and the files that hold them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count, islice
from json import dumps
from os import PathLike
from typing import Any

import numpy as np

import slowmo
from slowmo.errors import SlowmoError, UsageError
from slowmo.evaluation.datasets import DataSet, data_sets, sample_set
from slowmo.evaluation.methods import BASELINES, Method, engines, stream
from slowmo.evaluation.report import render_report
from slowmo.evaluation.scores import ClipResult, DataSetResult, MethodScores, swing
from slowmo.evaluation.trial import hidden_frames, kept_frames
from slowmo.evaluation.truth import score_depth, score_flow
from slowmo.evaluation.worst import MOST_WORST_CASES, WorstFrames
from slowmo.media.minterpolate import SMALLEST_SIDE
from slowmo.media.write.destination import Destination
from slowmo.metrics import SSIM_WINDOW
from slowmo.paths import Location, user_path
from slowmo.render.options import MAX_FACTOR, Number, parse_rate
from slowmo.training.depth.learn import depth_schedule

DEFAULT_BASELINES = ("copy", "blend")
NO_BASELINE = "none"


def bench(
    paths: Location | Iterable[Location] = (),
    *more_paths: Location,
    factor: int = 2,
    model: Location | Iterable[Location] | None = None,
    built_in: bool = True,
    quality: str | Iterable[str] = "balanced",
    baseline: str | Iterable[str] = DEFAULT_BASELINES,
    frames: int | None = None,
    minutes: float | None = None,
    json: Location | None = None,
    report: Location | None = None,
    device: str = "auto",
    precision: str = "auto",
    input_fps: Number | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[DataSetResult]:
    """Hide frames, predict them and score them. The options are the command's, as keywords.

    `progress` hears how many hidden frames are done, and about how many there are in all.
    """
    sources = [user_path(path) for path in (*_several(paths), *more_paths)]
    model_files = [user_path(file) for file in _several(model or ())]
    baselines = {name: _baseline(name) for name in _several(baseline) if name != NO_BASELINE}
    _check_numbers(factor, frames)
    schedule = depth_schedule(minutes, None)
    rate = None if input_fps is None else parse_rate(input_fps, "--input-fps")
    if not (built_in or model_files or baselines):
        raise UsageError("There is nothing to score: give a --model or a --baseline.")
    if json and report and user_path(json).resolve() == user_path(report).resolve():
        raise UsageError("--json and --report name the same file: give each its own.")

    with ExitStack() as cleanup:
        sets = [found for path in sources for found in data_sets(path, factor, rate, cleanup)]
        sets = sets or [sample_set(factor)]
        for data_set in sets:
            _check_clips(data_set, "minterpolate" in baselines)
        inputs = [*model_files, *(file for data_set in sets for file in data_set.files)]
        json_file, report_file = (
            cleanup.enter_context(Destination.at(path, kind).staged(overwrite, inputs))
            if path
            else None
            for path, kind in ((json, ".json"), (report, ".html"))
        )
        models = engines([None] * built_in + model_files, _several(quality), device, precision)
        networks: dict[str, Method] = {name: partial(stream, each) for name, each in models.items()}
        _warm_up(networks.values(), sets[0])
        illustrated = list(networks or baselines) if report else []
        numbers, total = count(1), sum(_expected_frames(s, frames) for s in sets)

        def advance() -> None:
            if progress is not None:
                progress(done := next(numbers), max(done, total))

        results = [_score(s, frames, networks | baselines, illustrated, advance) for s in sets]
        for data_set, result in zip(sets, results, strict=True):
            for clip in result.clips:
                if truth := data_set.truths.get(clip.name):
                    source = data_set.clips[clip.name]
                    clip.flow = score_flow(source, truth, models, frames)
                    clip.depth = score_depth(
                        source, truth, models, frames, schedule, clip.notes, device
                    )
        if json_file:
            content = {"slowmo": slowmo.__version__, "data": [r.to_dict() for r in results]}
            json_file.write_text(dumps(content, indent=1) + "\n")
        if report_file:
            report_file.write_text(render_report(results), "utf-8", errors="replace")
    return results


def _several(value: Any) -> list[Any]:
    """One value or many, as a list without repeats."""
    return [value] if isinstance(value, str | PathLike) else list(dict.fromkeys(value))


def _baseline(name: str) -> Method:
    if name not in BASELINES:
        raise UsageError(
            f"There is no baseline '{name}': choose {', '.join(BASELINES)} or {NO_BASELINE}."
        )
    return BASELINES[name]


def _check_numbers(factor: int, frames: int | None) -> None:
    if not isinstance(factor, int) or not 2 <= factor <= MAX_FACTOR:
        raise UsageError(f"--factor must be a whole number from 2 to {MAX_FACTOR}, not {factor}.")
    if frames is not None and frames <= factor:
        raise UsageError(f"--frames must be at least {factor + 1} at this factor, not {frames}.")


def _check_clips(data_set: DataSet, for_minterpolate: bool) -> None:
    """Find an unfit clip now, and not after the others have taken an hour."""
    factor, smallest_side = data_set.factor, SMALLEST_SIDE if for_minterpolate else SSIM_WINDOW
    for clip in data_set.clips.values():
        if for_minterpolate and clip.info.form.peak is None:
            raise SlowmoError(f"minterpolate can't take the floats in {clip.name}: leave it out.")
        width, height = clip.info.width, clip.info.height
        if min(width, height) < smallest_side:
            raise SlowmoError(
                f"{clip.name} is {width}x{height}: give at least {smallest_side} pixels a side."
            )
        if sum(1 for _ in islice(clip, factor + 1)) <= factor:
            raise SlowmoError(
                f"{clip.name} is too short to hide frames at {factor}x: "
                f"give at least {factor + 1} frames."
            )


def _warm_up(networks: Iterable[Method], data_set: DataSet) -> None:
    """Keep loading and compiling out of the speed of whichever model goes first."""
    clip, factor = next(iter(data_set.clips.values())), data_set.factor
    for method in networks:
        list(islice(method(kept_frames(clip, factor, factor + 1), clip.rate / factor, factor), 2))


def _expected_frames(data_set: DataSet, limit: int | None) -> int:
    lengths = (round((clip.duration or 0) * clip.rate) for clip in data_set.clips.values())
    pairs = sum((int(min(n, limit or math.inf)) - 1) // data_set.factor for n in lengths)
    return pairs * (data_set.factor - 1)


def _score(
    data_set: DataSet,
    limit: int | None,
    methods: Mapping[str, Method],
    illustrated: Sequence[str],
    advance: Callable[[], None],
) -> DataSetResult:
    factor, clips = data_set.factor, []
    worst = {method: WorstFrames(method) for method in illustrated}
    one_per_clip = len(data_set.clips) >= MOST_WORST_CASES
    for name, clip in data_set.clips.items():
        tracks = {method: MethodScores() for method in methods}
        true_sharpness = []
        for hidden in hidden_frames(clip, factor, limit, methods):
            for method, prediction in hidden.predictions.items():
                tracks[method].add(prediction.score, prediction.seconds)
            for keeper in worst.values():
                keeper.consider(name, 0 if one_per_clip else hidden.frame_number // factor, hidden)
            true_sharpness.append(hidden.true_sharpness)
            advance()
        true = np.array(true_sharpness)
        clips.append(ClipResult(name, factor, tracks, float(true.mean()), swing(true, factor)))
    cases = {method: keeper.cases for method, keeper in worst.items()}
    return DataSetResult(data_set.name, clips, cases)

"""The tables of results as text, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import NamedTuple

from slowmo.evaluation.scores import DataSetResult, Errors

COLUMNS = {
    "psnr": ("PSNR dB", ".2f"),
    "luma_psnr": ("luma dB", ".2f"),
    "action_psnr": ("action dB", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "mean_absolute_error": ("mean abs. error", ".2f"),
    "rms_error": ("RMS error", ".2f"),
    "mean_colour_distance": ("colour dist.", ".2f"),
    "sharpness": ("sharpness", ".2f"),
    "sharpness_swing": ("swing", ".2f"),
    "ms_per_frame": ("ms per frame", ".1f"),
}
TRUTH_COLUMNS = {
    "end_point_error": "end-point error, px",
    "outliers": "outliers, %",
    "abs_rel": "Abs Rel",
    "sq_rel": "Sq Rel",
    "rmse": "RMSE",
    "rmse_log": "RMSE log",
    "delta_1": "< 1.25",
    "delta_2": "< 1.25^2",
    "delta_3": "< 1.25^3",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(result: DataSetResult) -> list[Table]:
    return [*_frame_tables(result), *_truth_tables(result, "flow"), *_truth_tables(result, "depth")]


def _truth_tables(result: DataSetResult, kind: str) -> Iterator[Table]:
    """Every measure by method; then the first measure by clip, if there are several."""
    errors: Errors = getattr(result, kind)
    if not errors:
        return
    scored = {clip.name: found for clip in result.clips if (found := getattr(clip, kind))}
    keys = list(next(iter(errors.values())))
    rows = [[method, *(f"{row[key]:.3f}" for key in keys)] for method, row in errors.items()]
    title = f"{result.name}: {kind}, on {len(scored)} of {len(result.clips)}"
    yield Table(title, ["method", *(TRUTH_COLUMNS[key] for key in keys)], rows)
    if len(scored) > 1:
        rows = [[name, *(f"{row[m][keys[0]]:.3f}" for m in errors)] for name, row in scored.items()]
        yield Table(f"{TRUTH_COLUMNS[keys[0]]}, by clip", ["clip", *errors], rows)


def _frame_tables(result: DataSetResult) -> list[Table]:
    """Every measure by method; then PSNR by clip, if there are several videos."""
    rows = []
    for method in result.methods:
        summary = result.summary(method)
        rows.append([method, *(format(summary[key], spec) for key, (_, spec) in COLUMNS.items())])
    truth = {"sharpness": result.true_sharpness, "sharpness_swing": result.true_sharpness_swing}
    rows.append(["(truth)", *(f"{truth[key]:.2f}" if key in truth else "" for key in COLUMNS)])
    frames = f"{result.frames} hidden frame{'s' * (result.frames != 1)}"
    title = f"{result.name}: {frames} at {result.factor}x"
    overall = Table(title, ["method", *(heading for heading, _ in COLUMNS.values())], rows)
    if len(result.clips) in (1, result.frames):
        return [overall]
    rows = [
        [clip.name, *(f"{clip.score(method).psnr:.2f}" for method in result.methods)]
        for clip in result.by_clip()
    ]
    return [overall, Table("PSNR by clip, dB", ["clip", *result.methods], rows)]

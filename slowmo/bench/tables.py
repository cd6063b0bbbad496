"""The tables of results as text, for the terminal and the report alike."""

from typing import NamedTuple

from slowmo.bench.scores import DataSetResult

COLUMNS = {
    "psnr": ("PSNR dB", ".2f"),
    "luma_psnr": ("luma dB", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "mean_absolute_error": ("mean abs. error", ".2f"),
    "rms_error": ("RMS error", ".2f"),
    "mean_colour_distance": ("colour dist.", ".2f"),
    "sharpness": ("sharpness", ".2f"),
    "ms_per_frame": ("ms per frame", ".1f"),
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(result: DataSetResult) -> list[Table]:
    """Every measure by method; then PSNR by clip, if there are several videos."""
    rows = []
    for method in result.methods:
        summary = result.summary(method)
        rows.append([method, *(format(summary[key], form) for key, (_, form) in COLUMNS.items())])
    truth = (f"{result.true_sharpness:.2f}" if key == "sharpness" else "" for key in COLUMNS)
    rows.append(["(truth)", *truth])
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

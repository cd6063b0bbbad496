"""`slowmo interpolate`."""

import json
from typing import Annotated, Any

import typer

from slowmo.cli import common
from slowmo.cli.help import grouped
from slowmo.cli.progress import ProgressPrinter
from slowmo.cli.watchdog import watchdog
from slowmo.errors import SlowmoError, UsageError
from slowmo.render.memory import keep_large_blocks_apart
from slowmo.render.options import Options
from slowmo.runtime.launcher import launcher_rank


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


@watchdog()
@grouped(factor="Timing", cuts="Picture", input_fps="Input", codec="Encoding", model="Model")
def interpolate(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="IN...",
            help="Videos, animations or TIFF stacks; images, which make one clip; a folder of "
            "videos or of images; or - for a pipe.",
        ),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="Its ending picks the format: .mp4 .mov .mkv .webm .gif .webp .apng .y4m .tif, "
            "/ for images, or - for y4m. For a batch, a folder.  [default: as IN_2x.mp4]",
        ),
    ] = None,
    format: Annotated[str | None, _text("ENDING", "The format of a batch's outputs.")] = None,
    dry_run: Annotated[
        bool, _flag("--dry-run", "Write nothing; tell the cuts, doubts, time and size.")
    ] = False,
    frame_list: Annotated[str | None, _text("FILE.csv", "List which frames are new.")] = None,
    skip_existing: Annotated[bool, _flag("--skip-existing", "Pass over finished outputs.")] = False,
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
    as_json: Annotated[bool, _flag("--json", "Print a line of JSON for each input.")] = False,
    factor: Annotated[str | None, _text("N", "N times the frames.  [default: 2]")] = None,
    fps: Annotated[str | None, _text("R", "The exact output rate: 60, 59.94, 60000/1001.")] = None,
    slow: Annotated[
        str | None, _text("S", "S times the duration. Any two of these fix the third.")
    ] = None,
    ramp: Annotated[
        str | None, _text("T=S,...", "Slowness at source times: 0=1,1.5=8,2=1.")
    ] = None,
    start: Annotated[
        str | None, _text("T", "Start here: 2.5, 1:30 or the timecode 01:00:02:12.")
    ] = None,
    end: common.End = None,
    loop: Annotated[bool, _flag("--loop", "Lead the end into the start.")] = False,
    ends: Annotated[
        str, _text("auto|hold|trim", "After a shot's last frame; trim ends the output on one.")
    ] = "auto",
    cuts: Annotated[
        str, _text("auto|off|FILE", "Find cuts, morph across them, or read their times.")
    ] = "auto",
    duplicates: Annotated[
        str, _text("auto|keep|replace", "Whether motion replaces repeated frames.")
    ] = "auto",
    overlays: Annotated[str, _text("auto|off", "Keep captions and logos whole.")] = "auto",
    mask: Annotated[str | None, _text("IMAGE", "Keep its white areas still.")] = None,
    shutter: Annotated[str | None, _text("DEGREES", "Add motion blur; 180 is filmic.")] = None,
    input_fps: common.InputFps = None,
    times: Annotated[str | None, _text("numbers|exif|FILE", "When each image was taken.")] = None,
    fields: Annotated[str, _text("KIND", "auto, progressive, interlaced or telecine.")] = "auto",
    repair: Annotated[str | None, _text("4,10-12", "Rebuild these frames, counted from 0.")] = None,
    salvage: Annotated[bool, _flag("--salvage", "Accept a damaged input.")] = False,
    codec: Annotated[
        str | None,
        _text("NAME", "h264, hevc, av1, vp9, prores, dnxhr or ffv1; add _nvenc for a GPU's."),
    ] = None,
    profile: Annotated[
        str | None,
        _text("NAME", "ProRes: proxy lt standard hq 4444 4444xq. DNxHR: lb sq hq hqx 444."),
    ] = None,
    crf: Annotated[float | None, _text("N", "Encoder quality, 0 to 51; lower is better.")] = None,
    lossless: Annotated[bool, _flag("--lossless", "Keep every value.")] = False,
    no_audio: Annotated[bool, _flag("--no-audio", "Drop the sound.")] = False,
    keep_metadata: Annotated[
        bool, _flag("--keep-metadata", "Carry every tag, the location included.")
    ] = False,
    model: common.Model = None,
    quality: common.Quality = "balanced",
    device: Annotated[str, _text("NAME", "auto, cpu, cuda, or several: cuda:0,cuda:1.")] = "auto",
    precision: common.Precision = "auto",
    segment: Annotated[int | None, _text("FRAMES", "Keep a long job in parts this long.")] = None,
) -> None:
    """Make a video smoother or slower."""
    keywords = {k: v for k, v in locals().items() if k not in ("inputs", "output", "as_json")}
    # These load av, which --help does without.
    from slowmo.job.batch import jobs_for
    from slowmo.job.interpolate import Session

    if as_json and output == "-":
        raise UsageError("--json and -o - both need standard output: give only one.")
    if launcher_rank():
        quiet, as_json = True, False
    if quality != "best":  # It has too many large blocks to get each anew.
        keep_large_blocks_apart()
    options = Options.parse(**keywords)
    jobs = jobs_for(inputs, output, options)
    session = Session(options, jobs)
    failed = False
    for job in jobs:
        try:
            with ProgressPrinter(quiet) as printer:
                report = session.run(job, printer)
        except SlowmoError as error:
            if as_json:
                typer.echo(json.dumps({"input": job.name, "error": str(error)}))
            if not job.in_batch:
                raise
            named = job.name in str(error)
            common.complain(error if named else SlowmoError(f"{job.name}: {error}"))
            failed = True
            continue
        printer.finished(report)
        if as_json:
            typer.echo(json.dumps(report.as_json()))
        elif dry_run and report.cuts:
            typer.echo("\n".join(map(str, report.cuts)))
    if failed:
        raise typer.Exit(common.FAILED)

"""`slowmo interpolate`."""

import json
import os
import sys
from functools import partial
from typing import Annotated

import typer

from slowmo.cli import common, options
from slowmo.cli.adapt import adapt_with_progress
from slowmo.cli.help import grouped
from slowmo.cli.options import flag, text
from slowmo.cli.progress import ProgressPrinter
from slowmo.cli.watchdog import watchdog
from slowmo.errors import SlowmoError, UsageError
from slowmo.render.memory import keep_large_blocks_apart
from slowmo.render.options import Options
from slowmo.runtime.launcher import launcher_rank

_NOT_OPTIONS = ("inputs", "output", "as_json", "adapt", "adapt_minutes")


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
            "/ for images, or - for a pipe. For a batch, a folder.  [default: as IN_2x.mp4]",
        ),
    ] = None,
    format: Annotated[
        str | None,
        text("ENDING", "The format of a batch's outputs, or of a pipe: y4m, or mkv with sound."),
    ] = None,
    dry_run: Annotated[
        bool, flag("--dry-run", "Write nothing; tell the cuts, doubts, time and size.")
    ] = False,
    frame_list: Annotated[str | None, text("FILE.csv", "List which frames are new.")] = None,
    skip_existing: Annotated[bool, flag("--skip-existing", "Pass over finished outputs.")] = False,
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
    as_json: Annotated[bool, flag("--json", "Print a line of JSON for each input.")] = False,
    factor: options.Factor = None,
    fps: options.Fps = None,
    slow: options.Slow = None,
    ramp: options.Ramp = None,
    start: options.Start = None,
    end: common.End = None,
    loop: Annotated[bool, flag("--loop", "Lead the end into the start.")] = False,
    ends: options.Ends = "auto",
    cuts: options.Cuts = "auto",
    duplicates: options.Duplicates = "auto",
    overlays: options.Overlays = "auto",
    mask: options.Mask = None,
    shutter: options.Shutter = None,
    input_fps: common.InputFps = None,
    times: options.Times = None,
    fields: options.Fields = "auto",
    repair: Annotated[str | None, text("4,10-12", "Rebuild these frames, counted from 0.")] = None,
    salvage: Annotated[bool, flag("--salvage", "Accept a damaged input.")] = False,
    codec: Annotated[
        str | None,
        text("NAME", "h264, hevc, av1, vp9, prores, dnxhr or ffv1; add _nvenc for a GPU's."),
    ] = None,
    profile: Annotated[
        str | None,
        text("NAME", "ProRes: proxy lt standard hq 4444 4444xq. DNxHR: lb sq hq hqx 444."),
    ] = None,
    crf: Annotated[float | None, text("N", "Encoder quality, 0 to 51; lower is better.")] = None,
    lossless: Annotated[bool, flag("--lossless", "Keep every value.")] = False,
    no_audio: options.NoAudio = False,
    keep_metadata: Annotated[
        bool, flag("--keep-metadata", "Carry every tag, the location included.")
    ] = False,
    model: common.Model = None,
    adapt: Annotated[bool, flag("--adapt", "First fine-tune the model on each input.")] = False,
    adapt_minutes: Annotated[float | None, text("M", "How long --adapt trains.")] = None,
    quality: common.Quality = "balanced",
    device: Annotated[str, text("NAME", "auto, cpu, cuda, or several: cuda:0,cuda:1.")] = "auto",
    precision: common.Precision = "auto",
    segment: Annotated[int | None, text("FRAMES", "Keep a long job in parts this long.")] = None,
) -> None:
    """Make a video smoother or slower."""
    keywords = {k: v for k, v in locals().items() if k not in _NOT_OPTIONS}
    # These load av, which --help does without.
    from slowmo.job.adapted import Adapter
    from slowmo.job.batch import jobs_for
    from slowmo.job.failures import PipeClosedError
    from slowmo.job.interpolate import Session

    if as_json and output == "-":
        raise UsageError("--json and -o - both need standard output: give only one.")
    if launcher_rank():
        quiet, as_json = True, False
    if quality != "best":  # It has too many large blocks to get each anew.
        keep_large_blocks_apart()
    parsed = Options.parse(**keywords)
    jobs = jobs_for(inputs, output, parsed)
    adapter = Adapter.parse(partial(adapt_with_progress, quiet=quiet), adapt, adapt_minutes)
    session = Session(parsed, jobs, adapter)
    failed = False
    for job in jobs:
        try:
            with ProgressPrinter(quiet) as printer:
                report = session.run(job, printer)
        except PipeClosedError:
            # Or Python would complain of what it can't flush on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(common.PIPE_CLOSED) from None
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

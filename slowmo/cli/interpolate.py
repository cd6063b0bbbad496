"""`slowmo interpolate`."""

import json
from typing import Annotated, Any, Literal

import typer

from slowmo.cli import common
from slowmo.cli.progress import ProgressPrinter
from slowmo.cli.watchdog import watchdog
from slowmo.errors import SlowmoError, UsageError
from slowmo.media.write.destination import FOLDER, Destination
from slowmo.render.memory import keep_large_blocks_apart
from slowmo.render.options import Options
from slowmo.runtime.launcher import launcher_rank


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@watchdog()
def interpolate(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="IN...",
            help="A video, an animated image, a folder of images, a TIFF stack, or - for a pipe.",
        ),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="Its ending picks the format: .mp4 .mov .mkv .webm .gif .y4m .tif, / for a folder "
            "of images, or - for y4m on standard output. With several inputs, a folder for the "
            "results.  [default: beside the input, in its format, as IN_2x.mp4]",
        ),
    ] = None,
    factor: Annotated[str | None, _text("N", "N times the frames.  [default: 2]")] = None,
    fps: Annotated[str | None, _text("R", "The exact output rate: 60, 59.94, 60000/1001.")] = None,
    slow: Annotated[
        str | None, _text("S", "S times the duration. Any two of these three fix the third.")
    ] = None,
    ramp: Annotated[
        str | None, _text("T=S,...", "Slowness at source times, such as 0=1,1=1,1.5=8,2=1.")
    ] = None,
    start: common.Start = None,
    end: common.End = None,
    model: common.Model = None,
    quality: common.Quality = "balanced",
    device: Annotated[
        str, _text("NAME", "auto, cpu, cuda or cuda:N; cuda:0,cuda:1 shares the work among them.")
    ] = "auto",
    precision: common.Precision = "auto",
    codec: Annotated[
        str | None,
        _text("NAME", "h264, hevc, av1, vp9, prores, ffv1, h264_nvenc, hevc_nvenc or av1_nvenc."),
    ] = None,
    crf: Annotated[float | None, _text("N", "Encoder quality, 0 to 51; lower is better.")] = None,
    lossless: Annotated[bool, typer.Option("--lossless", help="Keep every value.")] = False,
    cuts: Annotated[
        Literal["auto", "off"], typer.Option(help="Find cuts, or morph across them.")
    ] = "auto",
    duplicates: Annotated[
        Literal["auto", "keep", "replace"],
        typer.Option(help="Replace repeated frames by motion; auto does, except in measured data."),
    ] = "auto",
    shutter: Annotated[str | None, _text("DEGREES", "Add motion blur; 180 is filmic.")] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Lead the end into the start.")] = False,
    no_audio: Annotated[bool, typer.Option("--no-audio", help="Drop the sound.")] = False,
    input_fps: common.InputFps = None,
    salvage: Annotated[bool, typer.Option("--salvage", help="Accept a damaged input.")] = False,
    segment: Annotated[
        int | None,
        _text("FRAMES", "Keep a long job's work in parts this long.  [default: by frame size]"),
    ] = None,
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON for each input on standard output.")
    ] = False,
) -> None:
    """Make a video smoother or slower."""
    keywords = {k: v for k, v in locals().items() if k not in ("inputs", "output", "as_json")}
    from slowmo.job.interpolate import Session  # It loads av, which --help does without.

    several = len(inputs) > 1
    if as_json and output == "-":
        raise UsageError("--json and -o - both need standard output: give only one.")
    if several and output is not None and Destination.parse(output).kind != FOLDER:
        raise UsageError(f"Several inputs can't all go to {output}: give -o a folder, or omit it.")
    if several and launcher_rank() is not None:
        raise UsageError("torchrun's workers share one input: run it once for each.")
    if launcher_rank():
        quiet, as_json = True, False
    if quality != "best":  # It has too many large blocks to get each anew.
        keep_large_blocks_apart()
    session = Session(Options.parse(**keywords), protected=inputs)
    failed = False
    for source in inputs:
        try:
            with ProgressPrinter(quiet) as printer:
                target, folder = (None, output) if several else (output, None)
                report = session.run(source, target, printer, folder)
        except SlowmoError as error:
            if as_json:
                typer.echo(json.dumps({"input": source, "error": str(error)}))
            if not several:
                raise
            common.complain(error if source in str(error) else SlowmoError(f"{source}: {error}"))
            failed = True
            continue
        printer.finished(report)
        if as_json:
            typer.echo(json.dumps(report.as_json()))
    if failed:
        raise typer.Exit(common.FAILED)

"""`slowmo motion`."""

from pathlib import Path
from typing import Annotated

import typer

from slowmo.cli import common
from slowmo.cli.training import Intrinsics, Seed, Steps, TrainingPrinter
from slowmo.cli.watchdog import watchdog


@watchdog()
def motion(
    clip: Annotated[
        str, typer.Argument(metavar="CLIP", help="A video, a folder of images, or - for a pipe.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FOLDER", help="Where to write.  [default: CLIP_motion]"
        ),
    ] = None,
    format: Annotated[
        str, typer.Option(metavar="flo|exr", help="exr writes flow and depth for compositors.")
    ] = "flo",
    depth: Annotated[
        bool, typer.Option("--depth", help="Also learn depth and the camera's path from the clip.")
    ] = False,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="Learn depth for this long.  [default: 2]")
    ] = None,
    steps: Steps = None,
    intrinsics: Intrinsics = None,
    start: common.Start = None,
    end: common.End = None,
    model: common.Model = None,
    quality: common.Quality = "balanced",
    seed: Seed = 0,
    device: common.Device = "auto",
    input_fps: common.InputFps = None,
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
) -> None:
    """Export flow, occlusion masks and a preview; and with --depth, depth and the camera's path."""
    keywords = {name: value for name, value in locals().items() if name != "quiet"}
    from slowmo.export.motion import motion

    printer = TrainingPrinter(quiet, "rigid flow rebuilds frames to")
    with printer.progress() as report, common.counting("frame", quiet) as progress:
        result = motion(**keywords, report=report, progress=progress)
    printer.say(f"Wrote the motion of {result.frames} frames to {result.output}.", "green")
    if result.cuts:
        printer.say(f"No flow crosses a cut: after frame {', '.join(map(str, result.cuts))}.")

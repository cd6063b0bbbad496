"""`slowmo train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from slowmo.cli import common
from slowmo.cli.training import Seed, Steps, TrainingPrinter


def train(
    data: Annotated[
        list[Path], typer.Argument(help="Videos, folders of images, or folders of either.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")
    ] = Path("model.safetensors"),
    arch: Annotated[
        Literal["slowmo", "superslomo"] | None,
        typer.Option(help="The network.  [default: slowmo, or that of --model]"),
    ] = None,
    loss: Annotated[
        Literal["supervised", "cc"],
        typer.Option(help="Hide frames and predict them, or use cycle consistency alone."),
    ] = "supervised",
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="Train for this long.  [default: 60]")
    ] = None,
    steps: Steps = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from this model's weights.")
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(metavar="N", help="Frame pairs per step.  [default: 48 on CUDA, else 8]"),
    ] = None,
    crop: Annotated[
        int | None,
        typer.Option(metavar="N", help="Their side in pixels.  [default: 256 on CUDA, else 128]"),
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(
            metavar="R", help="The peak learning rate.  [default: 0.002; 0.0002 for other networks]"
        ),
    ] = None,
    memory: Annotated[
        float, typer.Option(metavar="GB", help="Room for decoded frames; more is sampled.")
    ] = 4.0,
    seed: Seed = 0,
    device: common.Device = "auto",
    input_fps: common.InputFps = None,
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
) -> None:
    """Train a model. The same command continues an interrupted run."""
    keywords = {name: value for name, value in locals().items() if name != "quiet"}
    from slowmo.training.train import train

    printer = TrainingPrinter(quiet)
    with printer.progress() as report:
        status = train(**keywords, report=report, warn=printer.warn)
    if status.interrupted:
        printer.warn(f"Interrupted after {status.steps} steps. Run the same command to continue.")
        raise typer.Exit(common.INTERRUPTED)
    printer.say(f"Wrote {output} after {status.steps} steps.", "green")

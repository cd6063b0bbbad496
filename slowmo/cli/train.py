"""`slowmo train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from slowmo.cli import common
from slowmo.cli.training import Seed, Steps, TrainingPrinter


def train(
    data: Annotated[
        list[Path],
        typer.Argument(help="Videos, folders of images, folders of either, or packed footage."),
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
    pause_after: Annotated[
        float | None,
        typer.Option(metavar="M", help="Save and stop after this many minutes, reading included."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from this model's weights.")
    ] = None,
    quality: Annotated[
        Literal["balanced", "best"],
        typer.Option(help="Train the stages that this quality uses."),
    ] = "best",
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
            metavar="R",
            help="The peak learning rate.  [default: 0.002; 0.0002 with --model or superslomo]",
        ),
    ] = None,
    memory: Annotated[
        float, typer.Option(metavar="GB", help="Room for decoded frames; more is sampled.")
    ] = 4.0,
    pack: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Don't train: pack the footage for another machine."),
    ] = None,
    part_size: Annotated[
        float, typer.Option(metavar="MB", help="The largest file that --pack writes.")
    ] = 50.0,
    seed: Seed = 0,
    device: common.Device = "auto",
    input_fps: common.InputFps = None,
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
) -> None:
    """Train a model. The same command continues an interrupted run."""
    given = dict(locals())
    own = "pack", "part_size", "quiet"
    keywords = {name: value for name, value in given.items() if name not in own}
    from slowmo.training.data import packs
    from slowmo.training.train import train

    printer = TrainingPrinter(quiet)
    if pack is not None:
        parts = packs.pack(
            data, pack, part_size=part_size, memory=memory, input_fps=input_fps, warn=printer.warn
        )
        for part in parts:
            printer.say(f"Wrote {part} ({part.stat().st_size / 1e6:.1f} MB).", "green")
        return
    with printer.progress() as report:
        status = train(**keywords, report=report, warn=printer.warn)
    if status.interrupted:
        printer.warn(f"Interrupted after {status.steps} steps. Run the same command to continue.")
        raise typer.Exit(common.INTERRUPTED)
    for blend in sorted(status.blends):
        printer.say(
            f"{blend.share:4.0%} of the change: held-out frames {blend.psnr:.2f} dB, "
            f"action {blend.action_psnr:.2f} dB{', kept' * (blend is status.blends[0])}"
        )
    if status.blends and not status.blends[0].share:
        printer.warn("Training didn't help on the held-out frames, so the weights are unchanged.")
    printer.say(f"Wrote {output} after {status.steps} steps.", "green")

"""`slowmo train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from slowmo.cli.common import INTERRUPTED, Device, Quiet, say
from slowmo.cli.learning import Seed, Steps, showing_progress


def train(
    data: Annotated[list[Path], typer.Argument(help="Clips, or folders of clips.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")
    ] = Path("model.safetensors"),
    arch: Annotated[Literal["slowmo", "superslomo"], typer.Option(help="The network.")] = "slowmo",
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="Train for this long.  [default: 60]")
    ] = None,
    steps: Steps = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from this model's weights.")
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, help="Samples per step.  [default: 48 on CUDA, else 8]"),
    ] = None,
    crop: Annotated[
        int | None,
        typer.Option(metavar="N", help="Their side in pixels.  [default: 256 on CUDA, else 128]"),
    ] = None,
    rate: Annotated[float, typer.Option(metavar="R", help="The peak learning rate.")] = 2e-3,
    compile: Annotated[
        bool, typer.Option("--compile", help="Spend minutes compiling, for faster steps.")
    ] = False,
    seed: Seed = 0,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Train a model. The same command continues an interrupted run."""
    from slowmo.training.train import train

    with showing_progress(quiet) as report:
        status = train(
            data,
            output,
            arch=arch,
            minutes=minutes,
            steps=steps,
            model=model,
            batch=batch,
            crop=crop,
            rate=rate,
            compile=compile,
            seed=seed,
            device=device,
            report=report,
        )
    if status.interrupted:
        say(f"Interrupted after {status.steps} steps. Run the same command to continue.")
        raise typer.Exit(INTERRUPTED)
    if not quiet:
        say(f"Wrote {output} after {status.steps} steps.")

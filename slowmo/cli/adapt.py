"""`slowmo adapt`."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from slowmo.cli import common
from slowmo.cli.training import Intrinsics, Seed, Steps, TrainingPrinter

if TYPE_CHECKING:
    from slowmo.paths import Location
    from slowmo.training.adapt import Adaptation

CLEAR_GAIN = 0.5
"""In dB."""


def adapt(
    clips: Annotated[
        list[Path],
        typer.Argument(metavar="CLIP...", help="Videos, folders of images, or folders of either."),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The model file to write.  [default: CLIP_adapted.safetensors]",
        ),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="Take at most about this long.  [default: 3]")
    ] = None,
    steps: Steps = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Start from this model, not the built-in one."),
    ] = None,
    teacher: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model to stay near.  [default: the starting one]"),
    ] = None,
    loss: Annotated[
        Literal["cc+ps+long-step", "cc+ps", "cc", "ps", "long-step", "cc+long-step"],
        typer.Option(
            help="cc is cycle consistency, ps follows the teacher, "
            "and long-step predicts each frame from those on either side."
        ),
    ] = "cc+ps+long-step",
    perceptual: Annotated[
        bool,
        typer.Option(
            "--perceptual", help="Also compare VGG-16 features. Downloads 553 MB on first use."
        ),
    ] = False,
    geometry: Annotated[
        bool,
        typer.Option("--geometry", help="Also learn depth, and hold the scenery's flow to it."),
    ] = False,
    intrinsics: Intrinsics = None,
    seed: Seed = 0,
    device: common.Device = "auto",
    input_fps: common.InputFps = None,
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
) -> None:
    """Fine-tune the model on a clip's own frames, for `interpolate --model`."""
    keywords = {name: value for name, value in locals().items() if name != "quiet"}
    result = adapt_with_progress(quiet=quiet, **keywords)
    printer = TrainingPrinter(quiet)
    if result.helped:
        option = f"--model {shlex.quote(str(result.output))}"
        printer.say(f"Wrote {result.output}. Use it with: slowmo interpolate {option}", "green")
    else:
        printer.say(f"{result.output} holds the starting weights, unchanged.")
    if result.interrupted:
        raise typer.Exit(common.INTERRUPTED)


def adapt_with_progress(
    clips: Location | Iterable[Location],
    output: Location | None = None,
    *,
    quiet: bool = False,
    **options: Any,
) -> Adaptation:
    """`slowmo.adapt`, showing its progress and its verdict. It says nothing of the file."""
    printer = TrainingPrinter(quiet)
    with common.counting("%", printer.quiet) as advance:
        advance(0, 100)
        from slowmo.training.adapt import adapt

        result = adapt(
            clips,
            output,
            **options,
            report=lambda status: advance(int(100 * status.progress), 100),
            warn=printer.warn,
            tell=printer.say,
        )
    if result.interrupted:
        printer.warn(f"Interrupted after {result.steps} steps; keeping the best weights so far.")
    elif result.stopped_early:
        printer.say("Stopped early, since more training gained nothing.")
    if not result.helped:
        printer.warn("Nothing helped by a margin that can be trusted: keep the starting model.")
        return result
    gain = result.after - result.before
    printer.say(
        f"Estimate from {result.frames} held-out frames: {gain:+.2f} dB, "
        f"with {result.sharpness:.0%} of the sharpness."
    )
    size = "a clear gain" if gain >= CLEAR_GAIN else "a small gain, which may be hard to see"
    printer.say(f"Use the adapted model: that is {size}.", "green")
    if result.view_scale > 1:
        printer.say(
            f"It finds motion at {result.view_scale:g}x the scale, "
            f"so interpolating takes up to {result.view_scale**2:g} times as long."
        )
    return result

"""`slowmo play`."""

import time
from typing import Annotated

import typer

from slowmo.cli import common, options
from slowmo.cli.help import grouped
from slowmo.cli.watchdog import watchdog


@watchdog()
@grouped(factor="Timing", cuts="Picture", input_fps="Input", model="Model")
def play(
    source: Annotated[
        list[str],
        typer.Argument(metavar="IN...", help="A video, images, a folder of them, or - for a pipe."),
    ],
    player: Annotated[
        str | None,
        options.text("COMMAND", "A player and its options: 'mpv --fs'.  [default: mpv or ffplay]"),
    ] = None,
    no_audio: options.NoAudio = False,
    quiet: common.Quiet = False,
    factor: options.Factor = None,
    fps: options.Fps = None,
    slow: options.Slow = None,
    ramp: options.Ramp = None,
    start: options.Start = None,
    end: common.End = None,
    ends: options.Ends = "auto",
    cuts: options.Cuts = "auto",
    duplicates: options.Duplicates = "auto",
    overlays: options.Overlays = "auto",
    mask: options.Mask = None,
    shutter: options.Shutter = None,
    input_fps: common.InputFps = None,
    times: options.Times = None,
    fields: options.Fields = "auto",
    model: common.Model = None,
    quality: common.Quality = "balanced",
    device: common.Device = "auto",
    precision: common.Precision = "auto",
) -> None:
    """Show the result at once, at the best quality that keeps up."""
    keywords = {k: v for k, v in locals().items() if k not in ("source", "player")}
    began = time.monotonic()
    from slowmo.job.playback.play import play_since

    def on_level(seconds: float, level: str) -> None:
        if not quiet:
            common.say(f"From {seconds // 60:.0f}:{seconds % 60:04.1f}: {level}")

    frames = play_since(began, source, player, on_level, keywords).frames
    if frames and not quiet:
        shares = (f"{count / frames.total():.0%} {level}" for level, count in frames.most_common())
        common.say(f"Played {', '.join(shares)}.", "green")

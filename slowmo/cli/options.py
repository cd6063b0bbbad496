"""The options that `interpolate` and `play` share."""

from typing import Annotated, Any

import typer


def text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Factor = Annotated[str | None, text("N", "N times the frames.  [default: 2]")]
Fps = Annotated[str | None, text("R", "The exact output rate: 60, 59.94, 60000/1001.")]
Slow = Annotated[str | None, text("S", "S times the duration. Any two of these fix the third.")]
Ramp = Annotated[str | None, text("T=S,...", "Slowness at source times: 0=1,1.5=8,2=1.")]
Start = Annotated[str | None, text("T", "Start here: 2.5, 1:30 or the timecode 01:00:02:12.")]
Ends = Annotated[
    str, text("auto|hold|trim", "After a shot's last frame; trim ends the output on one.")
]
Cuts = Annotated[str, text("auto|off|FILE", "Find cuts, morph across them, or read their times.")]
Duplicates = Annotated[str, text("auto|keep|replace", "Whether motion replaces repeated frames.")]
Overlays = Annotated[str, text("auto|off", "Keep captions and logos whole.")]
Mask = Annotated[str | None, text("IMAGE", "Keep its white areas still.")]
Shutter = Annotated[str | None, text("DEGREES", "Add motion blur; 180 is filmic.")]
Times = Annotated[str | None, text("numbers|exif|FILE", "When each image was taken.")]
Fields = Annotated[str, text("KIND", "auto, progressive, interlaced or telecine.")]
NoAudio = Annotated[bool, flag("--no-audio", "Drop the sound.")]

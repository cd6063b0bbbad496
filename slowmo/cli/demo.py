"""`slowmo demo`."""

from typing import Annotated

import typer

from slowmo.cli import common
from slowmo.cli.watchdog import watchdog


@watchdog()
def demo(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="The video to write.")
    ] = "slowmo_demo.mp4",
    device: common.Device = "auto",
    overwrite: common.Overwrite = False,
) -> None:
    """Slow down a built-in sample, and write a before-and-after video."""
    from slowmo.job import demo as job

    common.say(f"Slowing the built-in sample {job.SLOWNESS} times.")
    job.demo(output, device, overwrite)
    common.say(f"Wrote {output}: repeated frames on the left, new ones on the right.", "green")

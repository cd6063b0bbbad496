"""`slowmo bench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slowmo.cli import common
from slowmo.cli.watchdog import watchdog

if TYPE_CHECKING:
    from slowmo.evaluation.tables import Table


@watchdog()
def bench(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Videos, or folders of videos, images or triplets.  [default: a built-in sample]",
        ),
    ] = None,
    factor: Annotated[
        int, typer.Option(metavar="N", help="Keep one frame in N. Triplets are always at 2.")
    ] = 2,
    frames: Annotated[
        int | None, typer.Option(metavar="N", help="Use only the first N frames of each clip.")
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Another model to compare; may be repeated."),
    ] = None,
    no_built_in: Annotated[
        bool, typer.Option("--no-built-in", help="Leave the built-in model out.")
    ] = False,
    quality: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="fast, balanced or best; may be repeated.  [default: balanced]"
        ),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="copy, blend, minterpolate or none; may be repeated.  [default: copy and blend]",
        ),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="Time to learn each clip with true depth.  [default: 2]"),
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the scores as JSON.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write charts and the worst frames."),
    ] = None,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
    input_fps: common.InputFps = None,
    overwrite: common.Overwrite = False,
    quiet: common.Quiet = False,
) -> None:
    """Hide frames, predict and score them; and score flow and depth where the truth is given."""
    from slowmo.evaluation import bench
    from slowmo.evaluation.tables import tables

    with common.counting("frame", quiet) as progress:
        results = bench.bench(
            paths or (),
            factor=factor,
            frames=frames,
            model=model,
            built_in=not no_built_in,
            quality=quality or "balanced",
            baseline=baseline or bench.DEFAULT_BASELINES,
            minutes=minutes,
            json=json,
            report=report,
            device=device,
            precision=precision,
            input_fps=input_fps,
            overwrite=overwrite,
            progress=progress,
        )
    if quiet:
        return
    for result in results:
        for table in tables(result):
            _show(table)
        for note in (note for clip in result.clips for note in clip.notes):
            common.say(note, "yellow")
    for written in filter(None, (json, report)):
        common.say(f"Wrote {written}.", "green")


def _show(table: Table) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def text(cell: str) -> Text:
        """Not markup, and printable even if a file's name is not valid Unicode."""
        return Text("".join(letter if letter.isprintable() else "?" for letter in cell))

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(table.header):
        grid.add_column(text(heading), justify="right" if index else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(text, row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # A file or a pipe gets each row on one line.
    console.print(text(table.title), style="bold", soft_wrap=True)
    console.print(grid)
    console.print()

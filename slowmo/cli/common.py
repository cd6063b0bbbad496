"""What the commands share: option types, messages, progress bars and exit statuses."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from tqdm import tqdm

FAILED, WRONG_USAGE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

Model = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Other weights, such as `adapt` writes.")
]
Quality = Annotated[
    Literal["fast", "balanced", "best"], typer.Option(help="Trade speed for accuracy.")
]
Device = Annotated[
    str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N; auto takes the fastest.")
]
Precision = Annotated[
    Literal["auto", "fp32", "half"], typer.Option(help="The network's arithmetic.")
]
InputFps = Annotated[
    str | None, typer.Option(metavar="R", help="The rate of input images.  [default: 24]")
]
Start = Annotated[
    str | None, typer.Option(metavar="T", help="Start at this source time: 2.5 or 1:30.")
]
End = Annotated[str | None, typer.Option(metavar="T", help="Stop at this source time.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing but errors.")]


def say(message: str, style: str | None = None) -> None:
    """Print one line to standard error, exactly as given."""
    from rich.console import Console

    Console(stderr=True, soft_wrap=True).out(message, style=style, highlight=False)


def complain(error: Exception) -> None:
    say(f"Error: {error}", "red")


def progress_bar(total: int | None, unit: str, quiet: bool = False) -> tqdm[Any]:
    """A bar with rate and time left, shown only on a terminal."""
    from tqdm import tqdm

    return tqdm(total=total, unit=unit, disable=quiet or None, leave=False, dynamic_ncols=True)


@contextmanager
def counting(unit: str, quiet: bool) -> Iterator[Callable[[int, int], None]]:
    """A bar that appears when it first hears how many are done, and of how many."""
    with ExitStack() as cleanup:
        shown = functools.cache(lambda: cleanup.enter_context(progress_bar(None, unit, quiet)))

        def progress(done: int, total: int) -> None:
            shown().total = total
            shown().update(done - shown().n)

        yield progress

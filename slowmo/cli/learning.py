"""What `train` and `adapt` share: their options, and showing a run's progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from slowmo.cli.common import progress_bar, say

if TYPE_CHECKING:
    from slowmo.training.loop import Status

Steps = Annotated[int | None, typer.Option(metavar="N", help="Train for this many steps instead.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seeds every random choice.")]


class Teller:
    """Prints for a run. Under torchrun only the first worker does."""

    def __init__(self, quiet: bool) -> None:
        from slowmo.training.workers import rank

        self.quiet = quiet or rank() > 0

    def say(self, message: str, style: str | None = None) -> None:
        if not self.quiet:
            say(message, style)

    def warn(self, message: str) -> None:
        self.say(message, "yellow")

    @contextmanager
    def progress(self) -> Iterator[Callable[["Status"], None]]:
        """A progress bar, and a line for each validation."""
        shown = 1
        with progress_bar(100, "%", self.quiet) as bar:

            def report(status: "Status") -> None:
                nonlocal shown
                bar.update(int(100 * status.progress) - bar.n)
                if len(status.scores) > shown:
                    shown = len(status.scores)
                    with bar.external_write_mode():
                        self.say(
                            f"{status.progress:4.0%}  step {status.steps}  {status.seconds:.0f} s  "
                            f"loss {status.loss:.4f}  held-out frames {status.scores[-1]:.2f} dB"
                        )

            yield report

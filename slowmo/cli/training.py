"""What the commands that learn share: their options, and showing a run's progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slowmo.cli.common import counting, say
from slowmo.runtime.launcher import launcher_rank

if TYPE_CHECKING:
    from slowmo.training.trainer import Status

Steps = Annotated[int | None, typer.Option(metavar="N", help="Train for this many steps instead.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seeds every random choice.")]
Intrinsics = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The 3 x 3 camera matrix, as text.  [default: estimated]"),
]


class TrainingPrinter:
    """Prints for a run. Under torchrun only the first worker does."""

    def __init__(self, quiet: bool, score: str = "held-out frames") -> None:
        self.quiet, self.score = quiet or bool(launcher_rank()), score

    def say(self, message: str, style: str | None = None) -> None:
        from tqdm import tqdm

        if not self.quiet:
            with tqdm.external_write_mode():
                say(message, style)

    def warn(self, message: str) -> None:
        self.say(message, "yellow")

    @contextmanager
    def progress(self) -> Iterator[Callable[[Status], None]]:
        """A progress bar, and a line for each validation."""
        shown = 1
        with counting("%", self.quiet) as advance:

            def report(status: Status) -> None:
                nonlocal shown
                advance(int(100 * status.progress), 100)
                if len(status.scores) > shown:
                    shown = len(status.scores)
                    self.say(
                        f"{status.progress:4.0%}  step {status.steps}  {status.seconds:.0f} s  "
                        f"loss {status.loss:.4f}  {self.score} {status.scores[-1]:.2f} dB"
                    )

            yield report

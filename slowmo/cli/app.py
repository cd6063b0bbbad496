"""The `slowmo` program."""

import atexit
import functools
import gc
import logging
import os
import signal
from collections.abc import Callable
from typing import Annotated, Any

import typer

import slowmo
from slowmo.cli.adapt import adapt
from slowmo.cli.bench import bench
from slowmo.cli.common import FAILED, INTERRUPTED, WRONG_USAGE, complain, say
from slowmo.cli.demo import demo
from slowmo.cli.doctor import doctor
from slowmo.cli.help import GroupedHelp
from slowmo.cli.interpolate import interpolate
from slowmo.cli.motion import motion
from slowmo.cli.play import play
from slowmo.cli.train import train
from slowmo.errors import SlowmoError, UsageError
from slowmo.render.memory import share_one_heap

COMMANDS: list[Callable[..., None]] = [interpolate, play, adapt, bench, train, motion, demo, doctor]


class _Notices(logging.Handler):
    """Shows each of the library's warnings once, as a plain line."""

    def __init__(self, quiet: bool) -> None:
        super().__init__(logging.ERROR if quiet else logging.WARNING)
        self._say = functools.cache(say)

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage(), "yellow")


def _reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Show the library's warnings, and turn expected failures into a sentence and a status."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        logger, handler = logging.getLogger("slowmo"), _Notices(options.get("quiet", False))
        logger.addHandler(handler)
        try:
            command(**options)
        except (SlowmoError, OSError) as error:
            complain(error)
            raise typer.Exit(WRONG_USAGE if isinstance(error, UsageError) else FAILED) from None
        except KeyboardInterrupt:
            say("Interrupted.")
            raise typer.Exit(INTERRUPTED) from None
        finally:
            logger.removeHandler(handler)

    return run


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command(cls=GroupedHelp)(_reporting(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"slowmo {slowmo.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Make video smoother or slower by synthesising the frames in between."""


def main() -> None:
    # By default torch's threads spin while they wait, and so starve the encoder and each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    share_one_heap()
    gc.set_threshold(50_000)  # Or a fifth of loading torch goes on looking for garbage.
    # A polite kill then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    atexit.register(gc.freeze)  # Collecting all of torch on the way out takes a third of a second.
    app(prog_name="slowmo")

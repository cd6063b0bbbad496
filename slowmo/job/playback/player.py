"""The program that shows the stream."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from slowmo.errors import SlowmoError, UsageError

_PIPE_BYTES = 1 << 20
_OPTIONS = {
    # With its cache, mpv would hold many more raw frames. A pipe has no position to resume at.
    "mpv": (
        *("--cache=no", "--quiet", "--no-resume-playback"),
        *("--force-window=immediate", "--force-media-title={title}"),
    ),
    "ffplay": ("-autoexit", "-loglevel", "error", "-window_title", "{title}"),
}


def player_command(player: str | Sequence[str] | None, title: str) -> list[str]:
    """`player` is a program with any options of its own, which come last and so win."""
    if player is None:
        player = next(filter(shutil.which, _OPTIONS), None)
    if player is None:
        raise SlowmoError("There is no player: install mpv or ffplay, or name one with --player.")
    try:
        program, *own = (
            shlex.split(player, posix=os.name != "nt") if isinstance(player, str) else player
        )
    except ValueError:
        raise UsageError(f"--player takes a command such as 'mpv --fs', not '{player}'.") from None
    path = shutil.which(os.path.expanduser(program.strip('"')))
    if path is None:
        raise SlowmoError(f"There is no program '{program}': install it, or give --player a path.")
    ours = (option.format(title=title) for option in _OPTIONS.get(Path(path).stem.lower(), ()))
    return [path, *ours, *own, "-"]


class Player(NamedTuple):
    pipe: BinaryIO
    stop: Callable[[], None]


@contextmanager
def open_player(command: Sequence[str]) -> Iterator[Player]:
    """Leaving the block waits until the player has shown all that it was given."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, pipesize=_PIPE_BYTES)
    player = Player(cast(BinaryIO, process.stdin), process.terminate)
    try:
        yield player
        with suppress(OSError):  # It was closed before the end.
            player.pipe.close()
        status = process.wait()
    except BaseException:
        process.terminate()
        with suppress(OSError):
            player.pipe.close()
        process.wait()
        raise
    if status:
        raise SlowmoError(
            f"{Path(command[0]).name} failed with status {status}: see its messages, "
            "or give another --player."
        )

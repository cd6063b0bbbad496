"""Putting a job's failures into one sentence."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from slowmo.errors import SlowmoError
from slowmo.media.write.destination import Destination
from slowmo.media.writers import EncodingError


class PipeClosedError(SlowmoError):
    """The reader of the output wants no more, as when a player is closed."""


def check_readable(path: Path) -> None:
    try:
        path.stat()
    except FileNotFoundError:
        raise SlowmoError(f"{path} does not exist: check the path.") from None
    except OSError as error:
        raise SlowmoError(f"{path} can't be read ({error.strerror}): check the path.") from None


@contextmanager
def _blaming_lost(inputs: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except (OSError, SlowmoError) as error:
        for path in inputs:
            if not os.path.exists(path):
                raise SlowmoError(
                    f"{path} was moved or deleted during the job: put it back and run this again."
                ) from error
        raise


@contextmanager
def explained(destination: Destination, inputs: Sequence[Path] = ()) -> Iterator[None]:
    try:
        with _blaming_lost(inputs):
            yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "memory" not in str(error):
            raise
        raise SlowmoError(
            f"Memory ran out while making {destination}: try --quality fast or another --device."
        ) from error
    except BrokenPipeError:
        raise PipeClosedError("The reader of the output stopped early.") from None
    except (OSError, EncodingError) as error:
        advice = "check its folder and the free space"
        if not isinstance(error, OSError):
            advice = "try another format, such as .mkv"
        cause = error.strerror or error
        raise SlowmoError(f"Could not write {destination} ({cause}): {advice}.") from error

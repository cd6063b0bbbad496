"""Putting a job's failures into one sentence."""

from collections.abc import Iterator
from contextlib import contextmanager

from slowmo.errors import SlowmoError
from slowmo.media.destination import Destination
from slowmo.media.writers import EncodingError


@contextmanager
def explained(destination: Destination) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "memory" not in str(error):
            raise
        raise SlowmoError(
            f"Memory ran out while making {destination}: try --quality fast or another --device."
        ) from error
    except BrokenPipeError:
        raise SlowmoError("The reader of the output stopped early: check its messages.") from None
    except (OSError, EncodingError) as error:
        advice = "check its folder and the free space"
        if not isinstance(error, OSError):
            advice = "try another format, such as .mkv"
        cause = error.strerror or error
        raise SlowmoError(f"Could not write {destination} ({cause}): {advice}.") from error

"""The CSV file that says where each output frame came from."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from slowmo.errors import SlowmoError, UsageError
from slowmo.media.write.destination import Destination
from slowmo.render.options import Options

if TYPE_CHECKING:
    from slowmo.render.shots import FrameOrigin

Row = Sequence[str]
_HEADER = ("time", "source_time", "kind", "confidence")


def rows_of(origins: Iterable[FrameOrigin], rate: Fraction) -> Iterator[Row]:
    for origin in origins:
        times = (f"{float(time):.6f}" for time in (origin.index / rate, origin.source_time))
        yield *times, origin.kind, f"{origin.confidence:.3f}"


def check_frame_list(options: Options, output: Destination, protected: Sequence[Path]) -> None:
    """Refuse now what would otherwise fail when the work is done."""
    if options.frame_list is None:
        return
    target = Destination.at(options.frame_list, ".csv")
    assert target.path is not None
    if output.path in (target.path, *target.path.parents):
        raise UsageError(f"--frame-list can't go into the output {output}: put it beside it.")
    target.check(options.overwrite, protected)
    folder = next(filter(os.path.exists, target.path.parents))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise SlowmoError(f"{target} can't be written in {folder}: choose another folder.")


@contextmanager
def frame_list(
    options: Options, protected: Sequence[Path]
) -> Iterator[Callable[[Iterable[Row]], object]]:
    """A function that writes the list, if one is wanted. It appears when the block succeeds."""
    if options.frame_list is None:
        yield lambda rows: None
        return
    with Destination.at(options.frame_list, ".csv").staged(options.overwrite, protected) as path:

        def write(rows: Iterable[Row]) -> None:
            assert path is not None
            with path.open("w", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(chain([_HEADER], rows))

        yield write

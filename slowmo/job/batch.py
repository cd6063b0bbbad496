"""Telling from the inputs whether they are one clip or a batch, and where the results go."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slowmo.errors import SlowmoError, UsageError
from slowmo.job.default_output import format_ending, source_stem
from slowmo.job.plan import Source
from slowmo.media.inputs import open_clip
from slowmo.media.read.folders import walk
from slowmo.media.read.images import IMAGE_SUFFIXES
from slowmo.media.read.order import in_natural_order
from slowmo.media.write.destination import ENDINGS, FOLDER, PIPED_KINDS, Destination
from slowmo.paths import Location
from slowmo.render.options import Options
from slowmo.runtime.launcher import launcher_rank

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".y4m", ".gif", ".apng", ".mxf"),
    *(".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".flv", ".wmv", ".ogv", ".3gp", ".dv", ".nut"),
}
_log = logging.getLogger(__name__)


class Job(NamedTuple):
    source: Source
    output: Location | None = None
    folder: Location | None = None
    """Without `output`, the result gets its default name, in this folder or beside the input."""
    in_batch: bool = False
    piped_kind: str = ".y4m"
    """The format, if `output` is standard output."""

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else self.source[0]


def _is_image(name: Location) -> bool:
    return Path(name).suffix.lower() in IMAGE_SUFFIXES and not os.path.isdir(name)


def _has_several_frames(name: str) -> bool:
    with suppress(SlowmoError), open_clip(name) as clip:
        return (clip.duration or 0) * clip.rate > 1
    return False


def _are_stills(names: Sequence[str]) -> bool:
    """TIFF stacks and animations have the same endings as stills, so the outer two are opened."""
    if len(names) < 2 or not all(map(_is_image, names)):
        return False
    return not any(map(_has_several_frames, (names[0], names[-1])))


def _in_order(names: list[str]) -> tuple[str, ...]:
    """As given, unless that is the order of a shell's wildcard, which puts 10 before 2."""
    by_locale = sorted(names, key=lambda name: re.sub(r"[\W_]", "", name).casefold())
    paths = list(map(Path, names))
    one_folder = len({path.parent for path in paths}) == 1
    if len(names) > 2 and one_folder and names in (sorted(names), by_locale):
        natural = in_natural_order(paths)
        if natural != paths:
            _log.warning("The images are taken in the order of their numbers, with 2 before 10.")
            return tuple(map(str, natural))
    return tuple(names)


def _without_outputs(names: Sequence[str]) -> list[str]:
    """Leave out what an earlier run wrote beside its input."""
    stems = {(path.parent, path.stem) for path in map(Path, names)}
    inputs = []
    for name, path in zip(names, map(Path, names), strict=True):
        if (path.parent, source_stem(path)) in stems:
            _log.warning("%s is named as an earlier output, so it is not taken as an input.", name)
        else:
            inputs.append(name)
    return inputs


def _videos_in(name: str) -> list[str]:
    """Empty unless this is a folder of videos. One that is mostly images is a clip."""
    files: list[Path] = []
    with suppress(OSError):  # It is reported when the input is opened.
        _, _, files = next(walk(Path(name)))
    videos = [str(path) for path in files if path.suffix.lower() in VIDEO_SUFFIXES]
    stems = {Path(video).stem for video in videos}
    # A video's poster or earlier output is no sign of a clip.
    images = [p for p in files if _is_image(p) and stems.isdisjoint((p.stem, source_stem(p)))]
    if videos and len(images) >= len(videos):
        _log.warning("%s is taken as a clip of images: name its videos to convert those.", name)
        return []
    return _without_outputs(videos)


def _check_batch(output: Location | None, options: Options, count: int) -> None:
    if output is not None and Destination.parse(output).kind != FOLDER:
        raise UsageError(f"A batch can't all go to {output}: give -o a folder, or omit it.")
    for_one_clip = {
        "--frame-list": options.frame_list,
        "--repair": options.repair,
        "A list of --cuts": isinstance(options.cuts, tuple),
        "A list of --times": isinstance(options.times, tuple),
    }
    if count == 1:
        return
    if launcher_rank() is not None:
        raise UsageError("torchrun's workers share one input: run it once for each.")
    for option, given in for_one_clip.items():
        if given:
            raise UsageError(f"{option} is for one clip, and there are {count}: run each alone.")


def _single(source: Source, output: Location | None, ending: str | None) -> Job:
    if output is None or ending is None:
        return Job(source, output)
    destination = Destination.parse(output)
    if destination.kind == ENDINGS.get(ending, FOLDER):
        return Job(source, output)
    if destination.kind == FOLDER:
        return Job(source, folder=output)
    if destination.path is None and ending in PIPED_KINDS:
        return Job(source, output, piped_kind=ending)
    if destination.path is None:
        raise UsageError("Standard output carries only y4m and mkv: give one of those, or a file.")
    raise UsageError(f"--format contradicts the ending of {output}: give only one of them.")


def jobs_for(
    given: Location | Sequence[Location], output: Location | None, options: Options
) -> list[Job]:
    inputs = [given] if isinstance(given, str | os.PathLike) else given
    names = [os.path.expanduser(name) for name in inputs]
    ending = None if options.format is None else format_ending(options.format)
    if not names:
        raise UsageError("There is no input: give a video, images or a folder.")
    if options.dry_run and launcher_rank() is not None:
        raise UsageError("--dry-run needs only one worker: run it without torchrun.")
    if _are_stills(names):
        return [_single(_in_order(names), output, ending)]
    sources = [source for name in names for source in _videos_in(name) or [name]]
    if len(names) == 1 and sources == names:
        return [_single(names[0], output, ending)]
    if options.skip_existing:  # The same wildcard now matches the first run's outputs too.
        sources = _without_outputs(sources)
    _check_batch(output, options, len(sources))
    return [Job(source, folder=output, in_batch=True) for source in sources]

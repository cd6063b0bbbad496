"""The files that a run is given, and those that it writes."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile

from slowmo.errors import UsageError
from slowmo.media.write.destination import Destination
from slowmo.paths import Location, user_path


def as_paths(given: Location | Iterable[Location]) -> list[Path]:
    paths = list(map(user_path, [given] if isinstance(given, str | PathLike) else given))
    if not paths:
        raise UsageError("There is nothing to learn from: give at least one clip.")
    return paths


def beside(clip: Path, ending: str, what: str) -> Path:
    """The usual place for `what` is made from a clip."""
    if str(clip) == "-":
        raise UsageError(f"A pipe has no name to give the {what}: name one with -o.")
    clip = clip.resolve() if clip.name in ("", "..") else clip
    return clip.with_name(clip.stem + ending)


def check_output(path: Path, overwrite: bool, inputs: Iterable[Location | None]) -> Path:
    """Refuse now what would otherwise fail after all the work. Returns the resolved path."""
    if path.suffix != ".safetensors":
        raise UsageError(f"The output is a model file: end it with .safetensors, unlike '{path}'.")
    destination = Destination.at(path, path.suffix)
    destination.check(overwrite, [user_path(each) for each in inputs if each])
    assert destination.path is not None
    destination.path.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=destination.path.parent).close()
    return destination.path


def write_whole(path: Path, content: bytes, overwrite: bool) -> None:
    with Destination.at(path, path.suffix).staged(overwrite) as staged:
        assert staged is not None
        staged.write_bytes(content)

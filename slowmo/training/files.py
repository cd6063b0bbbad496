"""The files that a run is given, and those that it writes."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile

from slowmo.errors import UsageError
from slowmo.media.destination import Destination

Location = str | PathLike[str]


def as_paths(given: Location | Iterable[Location]) -> list[Path]:
    paths = [Path(given)] if isinstance(given, str | PathLike) else list(map(Path, given))
    if not paths:
        raise UsageError("There is nothing to learn from: give at least one clip.")
    return paths


def beside(clip: Path, ending: str, what: str) -> Path:
    """The usual place for `what` is made from a clip."""
    if str(clip) == "-":
        raise UsageError(f"A pipe has no name to give the {what}: name one with -o.")
    clip = clip.resolve() if clip.name in ("", "..") else clip
    return clip.with_name(clip.stem + ending)


def check_output(path: Path, overwrite: bool, inputs: Iterable[Location | None]) -> None:
    """Refuse now what would otherwise fail after all the work."""
    if path.suffix != ".safetensors":
        raise UsageError(f"The output is a model file: end it with .safetensors, unlike '{path}'.")
    Destination(path, path.suffix).check(overwrite, [Path(each) for each in inputs if each])
    path.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=path.parent).close()


def write_whole(path: Path, content: bytes, overwrite: bool) -> None:
    with Destination(path, path.suffix).staged(overwrite) as staged:
        assert staged is not None
        staged.write_bytes(content)

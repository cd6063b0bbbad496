"""Where a result goes, and getting it there whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from slowmo.errors import SlowmoError, UsageError
from slowmo.paths import Location, user_path

FOLDER = "folder"
STANDARD_OUTPUT = "-"
STAGE_PREFIX, STAGE_SUFFIX = ".slowmo-", ".part"
ENDINGS = {ending: ending for ending in (".mp4", ".mov", ".mkv", ".webm", ".gif", ".y4m", ".tif")}
ENDINGS |= {".tiff": ".tif", ".m4v": ".mp4", ".webp": ".webp", ".apng": ".apng", ".png": ".apng"}
PIPED_KINDS = (".y4m", ".mkv")
_OUR_IMAGE = re.compile(r"\d{6,}\.(png|tif)")
_stages: set[Path] = set()


def flush_to_disk(path: Path) -> None:
    """Before a rename, so that a power cut can't leave the name on an empty file."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def stage_name() -> str:
    return f"{STAGE_PREFIX}{secrets.token_hex(4)}{STAGE_SUFFIX}"


def discard_stages() -> None:
    """For a process that has to end without unwinding."""
    for stage in list(_stages):
        shutil.rmtree(stage, ignore_errors=True)


@dataclass(frozen=True)
class Destination:
    name: str
    """As the user gave it."""
    path: Path | None
    """Resolved once, so that what is checked is what is written. None is standard output."""
    kind: str
    """A file ending, or `FOLDER`."""
    ours: re.Pattern[str] = _OUR_IMAGE
    """The paths within a folder that `overwrite` may replace."""

    @classmethod
    def at(cls, target: Location, kind: str, ours: re.Pattern[str] = _OUR_IMAGE) -> Destination:
        path = user_path(target)
        return cls(str(path), Path(os.path.realpath(path)), kind, ours)

    @classmethod
    def parse(cls, target: Location, piped_kind: str = ".y4m") -> Destination:
        """Of the kind that the name's ending picks, if it has a name."""
        text, path = os.fspath(target), user_path(target)
        if text == STANDARD_OUTPUT:
            return cls("standard output", None, piped_kind)
        if not text:
            raise UsageError("The output's name is empty: give -o a name, or leave it out.")
        if text.endswith(("/", os.sep)) or not path.suffix:
            return cls.at(path, FOLDER)
        if path.suffix.lower() in ENDINGS:
            return cls.at(path, ENDINGS[path.suffix.lower()])
        if os.path.isdir(path):
            return cls.at(path, FOLDER)
        raise UsageError(
            f"Can't tell a format from '{text}': end it with {', '.join(ENDINGS)}, "
            "or with / for a folder of images."
        )

    def __str__(self) -> str:
        return self.name

    def check(self, overwrite: bool, protected: Sequence[Path] = ()) -> None:
        """Refuse to replace an input or anything else in `protected`, or anything unasked."""
        path = self.path
        if path is None or not os.path.lexists(path):
            return
        for other in filter(os.path.exists, protected):
            if path.exists() and any(map(path.samefile, (other, *other.resolve().parents))):
                raise SlowmoError(f"Writing {self} would replace {other}: choose another output.")
        if path.is_dir() != (self.kind == FOLDER) or not (path.is_dir() or path.is_file()):
            raise SlowmoError(f"{self} exists and is another kind of thing: choose another output.")
        contents = (entry.relative_to(path).as_posix() for entry in path.rglob("*"))
        if not all(map(self.ours.fullmatch, contents)):
            raise SlowmoError(f"{self} holds other files: give a new or empty folder.")
        if (path.is_file() or any(path.iterdir())) and not overwrite:
            raise SlowmoError(f"{self} exists: give --overwrite to replace it, or another name.")

    @contextmanager
    def staged(
        self, overwrite: bool, protected: Sequence[Path] = (), within: Path | None = None
    ) -> Iterator[Path | None]:
        """A hidden path to write to, which takes the real name only if the block succeeds.

        It lies beside the output, or `within` a folder on the same disk.
        """
        self.check(overwrite, protected)
        if (final := self.path) is None:
            yield None
            return
        # Not mkdtemp: on Windows, what is made in its folder stays private after the move.
        stage = (within or final.parent) / stage_name()
        final.parent.mkdir(parents=True, exist_ok=True)
        stage.mkdir()
        _stages.add(stage)
        try:
            yield stage / "new"
            self.check(overwrite, protected)  # Hours may have passed.
            for path in filter(Path.is_file, stage.rglob("*")):
                flush_to_disk(path)
            _stages.remove(stage)
            if final.is_dir():
                final.rename(stage / "old")
            (stage / "new").replace(final)
        finally:
            _stages.discard(stage)
            shutil.rmtree(stage, ignore_errors=True)

"""Where a result goes, and getting it there whole or not at all."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from slowmo.errors import SlowmoError, UsageError

FOLDER = "folder"
STANDARD_OUTPUT = "-"
STAGE_PREFIX, STAGE_SUFFIX = ".slowmo-", ".part"
_ENDINGS = {ending: ending for ending in (".mp4", ".mov", ".mkv", ".webm", ".gif", ".y4m", ".tif")}
_ENDINGS |= {".tiff": ".tif", ".m4v": ".mp4"}
_OUR_IMAGE = re.compile(r"\d{6,}\.(png|tif)")


def flush_to_disk(path: Path) -> None:
    """Before a rename, so that a power cut can't leave the name on an empty file."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@dataclass(frozen=True)
class Destination:
    path: Path | None
    """None is standard output."""
    kind: str
    """A file ending, or `FOLDER`."""
    ours: re.Pattern[str] = _OUR_IMAGE
    """The paths within a folder that `overwrite` may replace."""

    @classmethod
    def parse(cls, target: str | os.PathLike[str]) -> "Destination":
        text, path = os.fspath(target), Path(target)
        if text == STANDARD_OUTPUT:
            return cls(None, ".y4m")
        if text.endswith(("/", os.sep)) or not path.suffix:
            return cls(path, FOLDER)
        if path.suffix.lower() in _ENDINGS:
            return cls(path, _ENDINGS[path.suffix.lower()])
        if path.is_dir():
            return cls(path, FOLDER)
        raise UsageError(
            f"Can't tell a format from '{text}': end it with {', '.join(_ENDINGS)}, "
            "or with / for a folder of images."
        )

    def __str__(self) -> str:
        return "standard output" if self.path is None else str(self.path)

    def check(self, overwrite: bool, protected: Sequence[Path] = ()) -> None:
        """Refuse to replace an input or anything else in `protected`, or anything unasked."""
        path = self.path
        if path is None or not os.path.lexists(path):
            return
        for other in protected:
            places = (other, *other.resolve().parents)
            if path.exists() and other.exists() and any(map(path.samefile, places)):
                raise SlowmoError(f"Writing {path} would replace {other}: choose another output.")
        if path.is_dir() != (self.kind == FOLDER) or not (path.is_dir() or path.is_file()):
            raise SlowmoError(f"{path} exists and is another kind of thing: choose another output.")
        contents = (entry.relative_to(path).as_posix() for entry in path.rglob("*"))
        if not all(map(self.ours.fullmatch, contents)):
            raise SlowmoError(f"{path} holds other files: give a new or empty folder.")
        if (path.is_file() or any(path.iterdir())) and not overwrite:
            raise SlowmoError(f"{path} exists: give --overwrite to replace it, or another name.")

    @contextmanager
    def staged(
        self, overwrite: bool, protected: Sequence[Path] = (), within: Path | None = None
    ) -> Iterator[Path | None]:
        """A hidden path to write to, which takes the real name only if the block succeeds.

        It lies beside the output, or `within` a folder on the same disk.
        """
        self.check(overwrite, protected)
        if self.path is None:
            yield None
            return
        final = self.path.resolve()
        final.parent.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(STAGE_SUFFIX, STAGE_PREFIX, within or final.parent))
        try:
            yield stage / "new"
            self.check(overwrite, protected)  # Hours may have passed.
            for path in filter(Path.is_file, stage.rglob("*")):
                flush_to_disk(path)
            if final.is_dir():
                final.rename(stage / "old")
            (stage / "new").replace(final)
        finally:
            shutil.rmtree(stage, ignore_errors=True)

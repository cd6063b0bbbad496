"""The hidden folder beside an output, which holds its work until the output is whole."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from slowmo.errors import SlowmoError
from slowmo.media.write.destination import STAGE_PREFIX, STAGE_SUFFIX, flush_to_disk, stage_name

_LONGEST_NAME_BYTES = 200
_FINISHED = re.compile(r"[0-9a-f]{32}(-\d{9,}\.(segment|json)|\.safetensors)")
_UNFINISHED = re.compile(rf"{re.escape(STAGE_PREFIX)}\w{{8}}{re.escape(STAGE_SUFFIX)}")


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_for(output: Path) -> Path:
    final = output.resolve()
    name = os.fsencode(final.name)
    label = final.name if len(name) <= _LONGEST_NAME_BYTES else hashlib.sha256(name).hexdigest()
    return final.with_name(f"{STAGE_PREFIX}{label}.work")


def draft_in(folder: Path) -> Path:
    """A name of its own, so that not even a worker that outlived its run can clash."""
    return folder / stage_name()


def publish(draft: Path, path: Path) -> None:
    flush_to_disk(draft)
    draft.replace(path)


def _remove(folder: Path, ours: re.Pattern[str]) -> None:
    for path in list(folder.iterdir()):
        if not ours.fullmatch(path.name):
            continue
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


@contextmanager
def claimed(output: Path, finishes: bool = True) -> Iterator[Path]:
    """The folder, for this run alone. Finished work stays until a block `finishes` the job."""
    folder = folder_for(output)
    # The system drops this lock with the process, so a crash never leaves it held.
    lock = FileLock(folder / "lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        _remove(folder, _UNFINISHED)
        yield folder
        if finishes:
            _remove(folder, _FINISHED)
    except Timeout:
        raise SlowmoError(
            f"Another slowmo is making {output}: wait for it, or choose another output."
        ) from None
    finally:
        if lock.is_locked:
            with suppress(OSError):
                _remove(folder, _UNFINISHED)
                (folder / "lock").unlink()
            lock.release()
            with suppress(OSError):
                folder.rmdir()


@dataclass(frozen=True)
class SegmentStore:
    """One job's segments in a work folder, each known by its frames' numbers.

    A segment counts once its record is there, which is written last and holds its checksum.
    """

    folder: Path
    key: str
    """Stands for all that decides the frames, so no other job's segments are ever seen."""

    def path(self, segment: range) -> Path:
        return self.folder / f"{self.key}-{segment.start:09d}.segment"

    def _record_path(self, segment: range) -> Path:
        return self.path(segment).with_suffix(".json")

    def draft(self) -> Path:
        return draft_in(self.folder)

    def keep(self, segment: range, draft: Path, found: dict[str, Any]) -> None:
        record = self.draft()
        record.write_text(json.dumps({**found, "sha256": digest_of(draft)}))
        publish(draft, self.path(segment))
        publish(record, self._record_path(segment))

    def record(self, segment: range) -> dict[str, Any]:
        return dict(json.loads(self._record_path(segment).read_bytes()))

    def has(self, segment: range) -> bool:
        return self._record_path(segment).exists()

    def verify(self, segment: range) -> bool:
        """Whether it is there and whole. If it is not whole, it is forgotten."""
        with suppress(FileNotFoundError, KeyError, TypeError, ValueError):
            if self.record(segment)["sha256"] == digest_of(self.path(segment)):
                return True
        self._record_path(segment).unlink(missing_ok=True)
        return False

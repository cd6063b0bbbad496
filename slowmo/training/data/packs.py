"""Footage packed for another machine: small files that load in seconds, and without av.

A part is a zip file with an AVIF sequence for each shot. An entry's comment holds its weight.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageSequence
from torch import Tensor

from slowmo.errors import SlowmoError, UsageError
from slowmo.paths import Location, user_path
from slowmo.render.options import Number
from slowmo.training.data.crops import Shot
from slowmo.training.data.footage import Footage, read_footage
from slowmo.training.files import as_paths, write_whole

PART = re.compile(r"(\d+)-of-(\d+)\.pack")
QUALITY = 90
LONGEST_ENTRY = 60
"""In frames. Longer shots are cut up, so that parts can be small."""
ZIP_OVERHEAD = 200
"""More bytes than zip adds for an entry, or for a file."""


class Entry(NamedTuple):
    name: str
    weight: float
    content: bytes


def pack(
    data: Location | Iterable[Location],
    folder: Location,
    *,
    part_size: float = 50.0,
    memory: float = 4.0,
    input_fps: Number | None = None,
    warn: Callable[[str], None] = warnings.warn,
) -> list[Path]:
    """Write what `train` would read of `data` as files of at most `part_size` MB."""
    folder = user_path(folder)
    if not part_size > 0:
        raise UsageError(f"--part-size must be above zero, not {part_size}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SlowmoError(f"{folder} is in use: give --pack a new or empty folder.")
    footage = read_footage(as_paths(data), memory, input_fps, warn)
    pieces = [
        (role, Shot(piece, weight * len(piece) / len(frames)))
        for role, shots in footage._asdict().items()
        for frames, weight in shots
        for piece in frames.tensor_split(-(-len(frames) // LONGEST_ENTRY))
    ]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        encoded = pool.map(_encoded, (shot.frames for _, shot in pieces))
        entries = [
            Entry(f"{role}/{number:06}.avif", shot.weight, content)
            for number, ((role, shot), content) in enumerate(zip(pieces, encoded, strict=True))
        ]
    parts = _shared_out(entries, part_size * 1e6)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}-of-{len(parts)}.pack" for number in range(1, len(parts) + 1)]
    for path, part in zip(paths, parts, strict=True):
        write_whole(path, _zipped(part), overwrite=False)
    return paths


def _encoded(frames: Tensor) -> bytes:
    first, *rest = map(Image.fromarray, frames.numpy())
    file = io.BytesIO()
    first.save(
        file, "AVIF", save_all=True, append_images=rest, quality=QUALITY, speed=8, max_threads=1
    )
    return file.getvalue()


def _shared_out(entries: Sequence[Entry], most_bytes: float) -> list[list[Entry]]:
    needed = max(len(entry.content) for entry in entries) + 2 * ZIP_OVERHEAD
    if needed > most_bytes:
        least = -(-needed // 1000) / 1000
        raise UsageError(f"A shot doesn't fit in a part: give a --part-size of {least} or more.")
    parts: list[list[Entry]] = []
    room = 0.0
    for entry in entries:
        if (size := len(entry.content) + ZIP_OVERHEAD) > room:
            parts.append([])
            room = most_bytes - ZIP_OVERHEAD
        parts[-1].append(entry)
        room -= size
    return parts


def _zipped(entries: Sequence[Entry]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, weight, content in entries:
            info = zipfile.ZipInfo(name)
            info.comment = repr(weight).encode()
            archive.writestr(info, content)
    return file.getvalue()


def _parts(folder: Path) -> list[Path]:
    """In order, or none if this is no folder of packed footage."""
    found = [match for path in folder.glob("*.pack") if (match := PART.fullmatch(path.name))]
    count = max((int(match[2]) for match in found), default=0)
    return [folder / f"{number}-of-{count}.pack" for number in range(1, count + 1)]


def _entries(part: Path) -> list[Entry]:
    try:
        with zipfile.ZipFile(part) as archive:
            return [
                Entry(info.filename, float(info.comment), archive.read(info))
                for info in archive.infolist()
            ]
    except FileNotFoundError, zipfile.BadZipFile, ValueError:
        raise SlowmoError(f"{part} is missing or damaged: copy it again.") from None


def _decoded(entry: Entry) -> Shot:
    with Image.open(io.BytesIO(entry.content)) as sequence:
        frames = np.stack([np.asarray(frame) for frame in ImageSequence.Iterator(sequence)])
    return Shot(torch.from_numpy(frames), entry.weight)


def read_packed(paths: Sequence[Path]) -> Footage | None:
    """The footage in folders that `pack` wrote, or None if `paths` are clips."""
    parts = [_parts(path) for path in paths]
    if not any(parts):
        return None
    if not all(parts):
        raise UsageError("Packed footage can't be mixed with clips: pack those too.")
    entries = [entry for each in parts for part in each for entry in _entries(part)]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        kept, held = (
            list(pool.map(_decoded, [entry for entry in entries if entry.name.startswith(role)]))
            for role in Footage._fields
        )
    return Footage(kept, held)

"""Walking a folder of clips. It needs no decoder."""

from collections.abc import Iterator
from pathlib import Path


def walk(folder: Path) -> Iterator[tuple[Path, list[Path], list[Path]]]:
    """Each folder with its subfolders and its files, sorted and without hidden entries.

    As with `os.walk`, parents come first, and a subfolder taken off the list is not entered.
    """
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    subfolders = [entry for entry in entries if entry.is_dir()]
    yield folder, subfolders, [entry for entry in entries if entry.is_file()]
    for subfolder in subfolders:
        yield from walk(subfolder)

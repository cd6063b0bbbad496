"""Paths as users give them, and where slowmo keeps what it can make again."""

import os
from pathlib import Path

Location = str | os.PathLike[str]


def user_path(location: Location) -> Path:
    """With `~` expanded, which a shell leaves alone in `--output=~/x` and Python always does."""
    return Path(os.path.expanduser(location))


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("slowmo", appauthor=False)

"""Paths as users give them."""

import os
from pathlib import Path

Location = str | os.PathLike[str]


def user_path(location: Location) -> Path:
    """With `~` expanded, which a shell leaves alone in `--output=~/x` and Python always does."""
    return Path(os.path.expanduser(location))

"""The levels of quality that playback moves between, and when it moves."""

import math
from typing import NamedTuple

from slowmo.media.clip import StreamInfo

QUALITIES = ("best", "balanced", "fast")
_DIVISORS = (2, 3, 4, 6, 8)
_FEWEST_PIXELS = 200_000
"""Below about 360p, the source's own frames look better than smooth ones."""
_STEP = 1.4
"""Roughly how much faster each level is than the one above."""
_ROOM_TO_RISE = 1.3
_HORIZON_SECONDS = 2
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 4.0, 120.0


class Level(NamedTuple):
    quality: str | None
    """None shows the source's frames as they are."""
    view: float = 1.0
    """The size at which motion is found, over that quality's usual one."""
    divisor: int = 1
    """Of the picture's sides."""

    def __str__(self) -> str:
        if self.divisor > 1:
            return f"1/{self.divisor} size"
        return "coarse motion" if self.view < 1 else self.quality or "source frames"


SOURCE = Level(None)


def levels_for(quality: str, info: StreamInfo) -> list[Level]:
    """From `quality` down."""
    scalable = info.form.bits <= 16 and info.stack is None
    pixels = info.width * info.height * scalable
    smaller = [Level("fast", 1 / n, n) for n in _DIVISORS if pixels >= _FEWEST_PIXELS * n * n]
    coarse = [Level("fast", 2 / 3), *(smaller or [Level("fast", 1 / 2)])]
    return [*map(Level, QUALITIES[QUALITIES.index(quality) :]), *coarse, SOURCE]


class Governor:
    """Chooses the level. A speed is seconds of output for each second of work."""

    def __init__(self, levels: list[Level]) -> None:
        self._levels = levels
        # From below: frames in reserve hide a failed rise, but at the start there are none.
        self._rank = levels.index(Level("fast"))
        self._waits = [0.0] * len(levels)
        """For each level, how long to stay below it after it has failed."""
        self._since = 0.0

    @property
    def level(self) -> Level:
        return self._levels[self._rank]

    def lower(self, now: float, speed: float | None = None) -> None:
        """A very low speed passes over levels, but never the last one that makes frames."""
        steps = math.ceil(math.log(1 / speed, _STEP)) if speed and speed < 1 else 1
        rank = max(self._rank + 1, min(self._rank + steps, len(self._levels) - 2))
        for failed in range(self._rank, rank):
            wait = self._waits[failed] if now - self._since < _LONGEST_WAIT_SECONDS else 0
            self._waits[failed] = min(max(2 * wait, _FIRST_WAIT_SECONDS), _LONGEST_WAIT_SECONDS)
        self._rank, self._since = rank, now

    def review(self, now: float, speed: float, lead: float, most_lead: float) -> bool:
        """Whether the level changed. `lead` is the seconds until the next frame is due."""
        runs_out = speed < 1 and lead - (1 - speed) * _HORIZON_SECONDS < most_lead / 3
        if runs_out and self._levels[self._rank + 1] != SOURCE:  # That can wait until it does.
            self.lower(now, speed)
            return True
        has_room = speed > _ROOM_TO_RISE and lead > most_lead * 3 / 4
        if self._rank and has_room and now - self._since >= self._waits[self._rank - 1]:
            self._rank, self._since = self._rank - 1, now
            return True
        return False

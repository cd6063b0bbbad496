"""The `play` job: from an input file to a player."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

from slowmo.errors import UsageError
from slowmo.job.batch import jobs_for
from slowmo.job.failures import check_readable
from slowmo.job.plan import Plan, make_plan, parse_only
from slowmo.job.playback.buffer import PlayBuffer
from slowmo.job.playback.levels import QUALITIES
from slowmo.job.playback.player import Player, open_player, player_command
from slowmo.media.clip import check_input_fps
from slowmo.media.inputs import open_clip
from slowmo.media.pixels import Resizer
from slowmo.media.write.destination import Destination
from slowmo.media.writers import open_writer
from slowmo.paths import Location, user_path

_KEYWORDS = (
    *("factor", "fps", "slow", "ramp", "start", "end", "shutter", "ends"),
    *("cuts", "duplicates", "overlays", "mask", "input_fps", "times", "fields", "no_audio"),
    *("model", "quality", "device", "precision", "quiet"),
)
_START_SECONDS = 2.3
"""The longest wait for the model, which leaves time to show a frame within three seconds."""
_SWITCH_SECONDS = 0.0005
_LONGEST_GAP_SECONDS = Fraction(1, 20)


@dataclass
class Playback:
    """What the player was given."""

    fps: Fraction
    frames: Counter[str] = field(default_factory=Counter)
    """How many at each level, such as `fast` or `source frames`."""


@contextmanager
def _quick_thread_switches() -> Iterator[None]:
    """Importing and compiling are plain Python, and would keep the writing thread waiting."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _feed(
    plan: Plan, buffer: PlayBuffer, player: Player, on_level: Callable[[float, str], None]
) -> Playback:
    info, rate = plan.clip.info, plan.schedule.rate
    playback, enlarge = Playback(rate), Resizer(info.form, info.width, info.height)
    total, last_level, last_frame, last_index = plan.frame_count, None, None, 0
    try:
        with (
            suppress(BrokenPipeError),
            open_writer(None, info, plan.encoding, rate, plan.tracks, total, player.pipe) as writer,
        ):
            for index, (frame, level) in enumerate(buffer):
                if level != last_level:
                    on_level(float(index / rate), str(last_level := level))
                if frame is last_frame and (index - last_index) / rate < _LONGEST_GAP_SECONDS:
                    writer.count += 1  # It is on the screen already.
                else:
                    writer.write(enlarge(frame))
                    last_frame, last_index = frame, index
                playback.frames[str(level)] += 1
        with suppress(BrokenPipeError):
            player.pipe.close()
    finally:
        buffer.close()
    return playback


def _show(
    plan: Plan, player: Player, start_by: float, on_level: Callable[[float, str], None]
) -> Playback:
    clip, schedule = plan.clip, plan.schedule
    buffer = PlayBuffer(clip.frames(schedule.time_map.start), schedule, start_by)
    if buffer.ended:
        raise UsageError(f"{clip.name} ends before --start: give an earlier time.")
    with _quick_thread_switches(), ThreadPoolExecutor(1, "slowmo-play") as pool:
        feeding = pool.submit(_feed, plan, buffer, player, on_level)
        try:
            from slowmo.job.playback.producer import Producer  # Playback needn't wait for torch.

            Producer(plan, buffer).run()
            return feeding.result()
        except BaseException:
            buffer.close()
            player.stop()
            raise


def play(
    source: Location | Sequence[Location],
    *,
    player: str | Sequence[str] | None = None,
    on_level: Callable[[float, str], None] = lambda seconds, level: None,
    **options: Any,
) -> Playback:
    """Show `source` smoother or slower, until it ends or the player is closed.

    The options are the command's, as keywords. `on_level` hears of each change of quality, with
    its time in the output, on another thread.
    """
    return play_since(time.monotonic(), source, player, on_level, options)


def play_since(
    began: float,
    source: Location | Sequence[Location],
    player: str | Sequence[str] | None,
    on_level: Callable[[float, str], None],
    options: dict[str, Any],
) -> Playback:
    """`began` is when the user's wait did, on the monotonic clock."""
    parsed = parse_only(_KEYWORDS, options, "play")
    if parsed.quality not in QUALITIES:
        raise UsageError(f"There is no quality '{parsed.quality}': choose {', '.join(QUALITIES)}.")
    job, *others = jobs_for(source, None, parsed)
    if others:
        raise UsageError(f"play shows one clip, and there are {1 + len(others)}: name one.")
    if job.source != "-":
        check_readable(user_path(job.name))
    command = player_command(player, Path(job.name).name)
    with open_clip(
        job.source,
        parsed.input_fps,
        salvage=True,
        fields=parsed.fields,
        times=parsed.times,
        indexed=False,
    ) as clip:
        check_input_fps(clip, parsed.input_fps)
        plan = make_plan(clip, parsed, Destination.parse("-", ".mkv"))
        with open_player(command) as opened:
            return _show(plan, opened, began + _START_SECONDS, on_level)

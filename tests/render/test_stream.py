"""The stream holds a bounded window, and any part of it can be made on its own."""

import threading
import time
import weakref
from fractions import Fraction

import clips
import numpy as np
import pytest

from slowmo.frame import Frame
from slowmo.job.plan import make_plan
from slowmo.job.worker import output_frames
from slowmo.media.inputs import open_clip
from slowmo.media.write.destination import Destination
from slowmo.model.engine import Engine
from slowmo.render.options import Options, Timing
from slowmo.render.shots import Analysis, Findings
from slowmo.render.stream import render
from slowmo.runtime.concurrency import read_ahead, write_behind

RATE = Fraction(25)
SIZE = (32, 48)


def eventful():
    """A hold, two cadences of repeats and a cut, far enough in that a part must seek."""
    held = np.repeat(np.arange(14) * 2, [2, 3] * 3 + [1, 1, 1, 2] * 2)
    return clips.pan([0] * 100 + list(held), 0, SIZE) + clips.pan(range(8), 2, SIZE)


@pytest.mark.parametrize(
    ("name", "uneven", "options"),
    [
        ("in.mp4", False, {"fps": 60}),
        ("in.ts", False, {"ramp": "4=1,5=3", "shutter": 30}),
        ("in.mkv", True, {"loop": True}),
    ],
)
def test_parts_made_apart_equal_the_whole(here, name, uneven, options):
    pictures = eventful()
    steps = np.random.default_rng(0).choice([1, 1, 2], len(pictures)) if uneven else None
    times = None if steps is None else np.cumsum(steps) / 25
    clips.write_video(name, pictures, times=times, options={"g": "12", "qp": "0"})
    engine = Engine()
    with open_clip(name) as clip:
        plan = make_plan(clip, Options.parse(**options), Destination.parse("-"))

        def made(first=0, stop=None):
            with output_frames(plan, engine, Findings(), first, stop) as frames:
                return [b"".join(plane.tobytes() for plane in frame.planes) for frame in frames]

        whole = made()
        assert len(whole) == plan.frame_count
        for first in range(len(whole) - 59, len(whole), 13):
            assert made(first, first + 13) == whole[first : first + 13]


def test_only_a_window_of_source_frames_is_held():
    alive, most = weakref.WeakValueDictionary(), 0

    def source():
        for number, picture in enumerate(clips.pan(range(60), size=SIZE)):
            frame = Frame.from_array(picture, number / RATE, 1 / RATE)
            frame = frame.with_planes(plane.copy() for plane in frame.planes)
            alive[number] = frame.planes[0]
            yield frame

    for _ in render(Engine(), source(), Timing.parse().schedule(RATE), Analysis(RATE)):
        most = max(most, len(alive))
    assert 2 <= most <= 18


def test_errors_on_either_thread_reach_the_caller():
    def broken():
        yield 1
        raise KeyError

    with pytest.raises(KeyError), read_ahead(broken()) as items:
        list(items)
    with pytest.raises(ZeroDivisionError):
        write_behind(lambda item: 1 / item, [1, 0, 2])


def test_nothing_is_written_after_a_failure():
    written, all_queued = [], threading.Event()

    def items():
        yield from (0, 1)
        all_queued.set()
        time.sleep(0.1)

    def write(item):
        all_queued.wait()
        written.append(1 / item)

    with pytest.raises(ZeroDivisionError):
        write_behind(write, items())
    assert written == []

"""What the tests and the benchmark of long jobs share."""

import json
import sys
import time

import clips
import numpy as np

INPUTS = ["in.mp4", "in.mkv", "in.ts", "variable.mkv"]
SIZE = (32, 48)


def write_eventful(name):
    """40 frames with sound, repeats, a cut and frequent keyframes."""
    first_shot = np.repeat(np.arange(20) * 2, [1, 1, 1, 2] * 5)
    pictures = clips.pan(first_shot, 0, SIZE) + clips.pan(range(15), 2, SIZE)
    steps = np.random.default_rng(0).choice([1, 1, 2], len(pictures))
    times = (np.cumsum(steps) - steps[0]) / 25 if name.startswith("variable") else None
    sound = {"eng": clips.beeps(1.6, [0.2, 1.4])}
    return clips.write_video(
        name, pictures, times=times, sound=sound, options={"g": "6", "qp": "0"}
    )


def command(*arguments):
    return [sys.executable, "-m", "slowmo", "interpolate", *map(str, arguments)]


def torchrun(*options, port=0):
    loopback = [
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint=127.0.0.1:{port}",
        "--local-addr=127.0.0.1",
    ]
    return [sys.executable, "-m", "torch.distributed.run", *loopback, *options]


def report_of(printed):
    (line,) = printed.splitlines()
    return json.loads(line)


def content(path):
    """Every frame's time and pixels, and every sound packet's time and bytes."""
    frames = [(frame.time, frame.to_ndarray().tobytes()) for frame in clips.decode(path)]
    with clips.opened(path) as container:
        packets = (packet for packet in container.demux() if packet.stream.type == "audio")
        return frames, [(packet.pts, bytes(packet)) for packet in packets]


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None or condition()
        time.sleep(0.002)

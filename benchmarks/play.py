"""Plays clips through `slowmo play` and mpv, with no screen or sound card, and watches the player.

Prints the time from the command to the first frame, the largest gap between sound and picture,
the time lost to stalls, and the share of the frames at each level.
"""

import argparse
import json
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_WATCHED = ("time-pos", "avsync", "frame-drop-count")


def watch(address: Path, process: subprocess.Popen) -> Iterator[dict[str, float]]:
    """The player's state at each frame, and the monotonic clock then."""
    with socket.socket(socket.AF_UNIX) as connection:
        while connection.connect_ex(str(address)):
            if process.poll() is not None:
                return
            time.sleep(0.01)
        for name in _WATCHED:
            request = json.dumps({"command": ["observe_property", 0, name]})
            connection.sendall(f"{request}\n".encode())
        state = dict.fromkeys(_WATCHED, 0.0)
        for event in map(json.loads, connection.makefile()):
            if event.get("name") in state and event.get("data") is not None:
                state[event["name"]] = event["data"]
                if event["name"] == "time-pos" and event["data"] > 0:
                    yield {**state, "clock": time.monotonic()}


def measure(clip: Path, options: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        address = Path(folder, "mpv")
        player = ["mpv", "--no-config", "--vo=null", "--ao=null", "--really-quiet"]
        player.append(f"--input-ipc-server={address}")
        command = [sys.executable, "-m", "slowmo", "play", str(clip), *options]
        began = time.monotonic()
        with subprocess.Popen(
            [*command, "--player", shlex.join(player)], stderr=subprocess.PIPE, text=True
        ) as process:
            states = list(watch(address, process))
            said = process.communicate()[1]
    if process.returncode:
        raise SystemExit(said)
    first, last = states[0], states[-1]
    stalled = last["clock"] - first["clock"] - (last["time-pos"] - first["time-pos"])
    return (
        f"{clip.name}: first frame {first['clock'] - began:.2f} s, "
        f"sound within {1000 * max(abs(state['avsync']) for state in states):.0f} ms, "
        f"stalls {1000 * max(stalled, 0):.0f} ms in {last['time-pos']:.1f} s, "
        f"{last['frame-drop-count']:.0f} dropped\n{said}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--fps", default="60")
    parser.add_argument("--quality", default="balanced")
    arguments = parser.parse_args()
    options = [f"--fps={arguments.fps}", f"--quality={arguments.quality}"]
    for clip in arguments.clips:
        print(measure(clip, options), flush=True)


if __name__ == "__main__":
    main()

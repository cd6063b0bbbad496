"""Real players with no screen or sound card."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

SILENT_MPV = ["mpv", "--no-config", "--vo=null", "--ao=null", "--really-quiet"]
LISTENING_MPV = [*SILENT_MPV, "--input-ipc-server=mpv.socket"]
RECORDER = [sys.executable, "-c", "import sys; open('out.mkv','wb').write(sys.stdin.buffer.read())"]
"""A player that takes all at once."""
_PATIENCE_SECONDS = 60


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"no {program}")


class Mpv:
    """Talks to a `LISTENING_MPV` that was started in this folder."""

    def __init__(self):
        self._socket, self._events = socket.socket(socket.AF_UNIX), []
        self._socket.settimeout(_PATIENCE_SECONDS)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._socket.connect_ex("mpv.socket"):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        self._messages = map(json.loads, self._socket.makefile())

    @classmethod
    @contextmanager
    def started(cls, path, *options):
        process = subprocess.Popen([*LISTENING_MPV, "--idle", *options])
        try:
            mpv = cls()
            mpv.command("loadfile", str(path))
            yield mpv
            mpv.quit()
            assert process.wait(_PATIENCE_SECONDS) == 0
        finally:
            process.kill()

    def _send(self, *words):
        self._socket.sendall(json.dumps({"command": words}).encode() + b"\n")

    def command(self, *words):
        self._send(*words)
        while "event" in (message := next(self._messages)):
            self._events.append(message["event"])
        return message.get("data")

    def wait_for(self, event):
        while event not in self._events:
            self._events.append(next(self._messages).get("event"))
        self._events.clear()

    def wait_until(self, name, holds):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (value := self.command("get_property", name)) is None or not holds(value):
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def step(self):
        before = self.command("get_property", "time-pos")
        self.command("frame-step")
        self.wait_until("time-pos", lambda position: position > before)
        self.wait_until("pause", bool)

    def quit(self):
        self._send("quit")

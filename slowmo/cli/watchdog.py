"""Ending the process when Ctrl-C can't: Python only sees a signal once native code returns."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from slowmo.cli.common import INTERRUPTED
from slowmo.media.write.destination import discard_stages

GRACE_SECONDS = 3


def _watch(signals: socket.socket, finished: threading.Event) -> None:
    stopping = {signal.SIGINT, signal.SIGTERM}
    while received := signals.recv(1):
        if received[0] in stopping and not finished.wait(GRACE_SECONDS):
            discard_stages()
            os.write(2, b"Interrupted.\n")
            os._exit(INTERRUPTED)


@contextmanager
def watchdog() -> Iterator[None]:
    """Exit by force if the block outlasts Ctrl-C or SIGTERM by more than a few seconds."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals, sender = socket.socketpair()
    sender.setblocking(False)
    finished = threading.Event()
    thread = threading.Thread(target=_watch, args=(signals, finished), daemon=True)
    previous = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        signal.set_wakeup_fd(previous)
        sender.close()
        thread.join()
        signals.close()

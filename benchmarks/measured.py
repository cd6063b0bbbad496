"""Runs the command in its arguments, and prints its seconds and its peak memory in bytes.

What it prints is read and dropped. A new process starts with its parent's peak, so the parent
has to be as small as this one.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, bufsize=0) as process:
        while process.stdout.read(1 << 20):
            pass
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - began, peak * (1 if sys.platform == "darwin" else 1024))
    sys.exit(process.returncode)

"""Runs the command in its arguments, and prints its seconds and its peak memory in bytes.

A new process starts with its parent's peak, so the parent has to be as small as this one.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - began, peak * (1 if sys.platform == "darwin" else 1024))
    sys.exit(status)

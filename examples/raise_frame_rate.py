"""Take a 16 fps clip, as video generators make, to 24 fps with the same length.

python examples/raise_frame_rate.py generated.mp4 smooth.mp4
"""

import sys

import slowmo

source, output = sys.argv[1:]
report = slowmo.interpolate(source, output, fps=24)
print(f"{report.source_fps} fps to {report.fps} fps, with {len(report.cuts)} cuts left sharp")

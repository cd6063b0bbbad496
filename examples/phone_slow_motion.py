"""Slow a phone clip to a quarter of its speed. Sound keeps its pitch; rotation and HDR are kept.

python examples/phone_slow_motion.py IMG_0042.MOV slow.mp4
"""

import sys

import slowmo

source, output = sys.argv[1:]
report = slowmo.interpolate(source, output, slow=4)
print(f"{report.output}: {report.duration:.2f} s")
for loss in report.not_carried:
    print(f"Not carried: {loss}")

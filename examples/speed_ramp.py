"""Ease down to an eighth of the speed around one moment, and back, with filmic motion blur.

python examples/speed_ramp.py jump.mp4 ramped.mp4 2.5
"""

import sys

import slowmo

EASE_SECONDS = 0.25

source, output, moment = sys.argv[1], sys.argv[2], float(sys.argv[3])
ramp = f"{max(0, moment - EASE_SECONDS)}=1,{moment}=8,{moment + EASE_SECONDS}=1"
report = slowmo.interpolate(source, output, ramp=ramp, shutter=180)
print(f"{report.output}: {report.duration:.2f} s")

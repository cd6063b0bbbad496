"""Put three new slices after each slice of a 16-bit TIFF stack, keeping the measured ones exactly.

python examples/deep_stack.py cells.tif cells_4x.tif
"""

import sys

import slowmo

source, output = sys.argv[1:]
# In measurements, a slice much like the last is data, not a repeat to replace.
report = slowmo.interpolate(source, output, factor=4, duplicates="keep")
print(f"{report.output}: {report.frames} slices of {report.pixel_format}")

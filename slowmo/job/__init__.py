"""An `interpolate` job from file to file: its plan, segments and workers."""

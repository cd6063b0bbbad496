"""Warping and compositing, shared by all networks."""

"""Depth and camera pose."""

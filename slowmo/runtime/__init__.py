"""Threads, processes and bounded windows over streams."""

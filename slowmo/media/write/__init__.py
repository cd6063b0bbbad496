"""Choosing an encoding, and where the result goes."""

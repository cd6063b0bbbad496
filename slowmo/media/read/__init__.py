"""Decoding videos, images and stacks."""

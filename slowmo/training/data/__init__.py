"""Finding, decoding and sampling training data."""

"""From source frames to output frames: finding shots and repeats, and synthesising between them."""

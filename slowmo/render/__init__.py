"""The stream from source frames to output frames, and the jobs that run it."""

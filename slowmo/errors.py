"""The errors that users are meant to read."""


class SlowmoError(Exception):
    """A failure with a one-sentence message that names the cause and what to do."""


class UsageError(SlowmoError, ValueError):
    """Options that are out of range or contradict each other."""

"""Whether torchrun started this process, found without loading torch."""

import os


def launcher_rank() -> int | None:
    """This worker's number, if torchrun started several."""
    launched = "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1
    return int(os.environ["RANK"]) if launched else None

"""One name for all that decides a job's frames, so that other work is never taken for its own."""

import hashlib
from dataclasses import replace

import slowmo
from slowmo.job.plan import Plan
from slowmo.job.store import digest_of
from slowmo.model.checkpoint import built_in_model
from slowmo.model.engine import Engine


def fingerprint(plan: Plan, engine: Engine, segment_count: int, header: bytes) -> str:
    """By content, not by name or date. `header` is the encoder's."""
    options = plan.options
    # An option that is not named here counts, so a new one is safe from the start.
    settings = replace(
        options,
        model=None,
        mask=None,
        list_files=(),
        frame_list=None,
        device="",
        precision="",
        audio=True,
        salvage=False,
        overwrite=False,
        skip_existing=False,
    )
    # Work that may be finished on the CPU is never taken for that of a GPU alone.
    device = engine.device.type
    if device != "cpu" and engine.may_use_cpu:
        device += " or cpu"
    parts = (
        slowmo.__version__,
        [digest_of(path) for path in plan.clip.files],
        digest_of(options.model or built_in_model()),
        options.mask and digest_of(options.mask),
        [path.name for path in plan.clip.files] if options.times == "numbers" else None,
        (device, engine.precision),
        (settings, plan.encoding, header, plan.frame_count, segment_count),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]

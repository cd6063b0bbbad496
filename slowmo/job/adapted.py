"""`--adapt`: a model for one job, kept beside its segments so that a resumed job uses the same."""

import hashlib
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import slowmo
from slowmo.errors import SlowmoError, UsageError
from slowmo.job.plan import Plan, Source
from slowmo.job.store import claimed, digest_of, draft_in, publish
from slowmo.runtime.launcher import launcher_rank


@dataclass(frozen=True)
class Adapter:
    adapt: Callable[..., Any]
    """Called as `slowmo.adapt` is, which is in a layer above this one."""
    minutes: float | None

    @classmethod
    def parse(
        cls, adapt: Callable[..., Any], wanted: bool, minutes: float | None
    ) -> Adapter | None:
        if minutes is not None and not wanted:
            raise UsageError("--adapt-minutes says how long --adapt trains: add --adapt.")
        if minutes is not None and not 0 < minutes < math.inf:
            raise UsageError(f"--adapt-minutes must be above zero, not {minutes:g}.")
        if wanted and launcher_rank() is not None:
            raise UsageError("Under torchrun, run `slowmo adapt` first and give --model.")
        return cls(adapt, minutes) if wanted else None


def _footage(source: Source, plan: Plan, scratch: Path) -> Path:
    """One path, as `adapt` takes a clip. A pipe has been stored in a file."""
    clip = plan.clip
    if isinstance(source, str):
        return Path(source) if Path(source).is_dir() else clip.container or clip.files[0]
    for number, path in enumerate(clip.files):
        shutil.copyfile(path, scratch / f"{number:06d}{path.suffix}")
    return scratch


def _train(adapter: Adapter, source: Source, plan: Plan, model: Path) -> str:
    """Write `model`, which is left empty if it would be no better. Returns a note."""
    options, draft = plan.options, draft_in(model.parent)
    with tempfile.TemporaryDirectory(prefix="slowmo-") as scratch:
        footage, trained = _footage(source, plan, Path(scratch)), Path(scratch, "new.safetensors")
        settings = {"model": options.model, "device": options.devices[0]}
        try:
            result = adapter.adapt(
                footage, trained, minutes=adapter.minutes, input_fps=options.input_fps, **settings
            )
        except UsageError:
            raise
        except SlowmoError as error:  # A clip may be too short to learn from, and still be wanted.
            return f"The model is not adapted. {error}"
        if result.interrupted:
            raise KeyboardInterrupt
        draft.write_bytes(trained.read_bytes() if result.helped else b"")
    publish(draft, model)
    if not result.helped:
        return "Adapting gained nothing, so the model is as it was."
    return f"The model is adapted, for an estimated {result.after - result.before:+.2f} dB."


def _key(adapter: Adapter, plan: Plan) -> str:
    options = plan.options
    files = [*plan.clip.files, *filter(None, [options.model])]
    parts = slowmo.__version__, list(map(digest_of, files)), options.input_fps, adapter.minutes
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _noted(plan: Plan, note: str) -> Plan:
    return replace(plan, notes=(*plan.notes, note))


@contextmanager
def adapted(adapter: Adapter | None, source: Source, plan: Plan, piped: bool) -> Iterator[Plan]:
    """The plan with the model to use, which lasts until the job has succeeded."""
    if adapter is None:
        yield plan
        return
    if plan.options.dry_run:
        yield _noted(plan, "A dry run doesn't adapt: add that time, and expect fewer doubts.")
        return
    output = None if piped else plan.destination.path
    with tempfile.TemporaryDirectory(prefix="slowmo-") as scratch:
        with claimed(output, finishes=False) if output else nullcontext(Path(scratch)) as folder:
            model = folder / f"{_key(adapter, plan) if output else 'adapted'}.safetensors"
            note = "An earlier run has done the adapting."
            if not model.exists():
                note = _train(adapter, source, plan, model)
        if model.exists() and model.stat().st_size:
            plan = replace(plan, options=replace(plan.options, model=model))
        yield _noted(plan, note)

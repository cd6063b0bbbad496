"""`slowmo.interpolate`, which joins the job to the training that may come before it."""

import logging
from collections.abc import Sequence
from typing import Any

from slowmo.job.adapted import Adapter
from slowmo.job.interpolate import run_jobs
from slowmo.paths import Location
from slowmo.render.options import Options
from slowmo.render.report import Observer


def _adapt(*paths: Any, **options: Any) -> Any:
    from slowmo.training.adapt import adapt  # It loads torch.

    return adapt(*paths, **options, warn=logging.getLogger(__name__).warning)


def interpolate(
    source: Location | Sequence[Location],
    output: Location | None = None,
    *,
    observer: Observer | None = None,
    adapt: bool = False,
    adapt_minutes: float | None = None,
    **options: Any,
) -> Any:
    """Make `source` smoother or slower. The options are the command's, as keywords.

    Returns a `Report`, or for a batch a list of them.
    """
    adapter = Adapter.parse(_adapt, adapt, adapt_minutes)
    return run_jobs(source, output, Options.parse(**options), observer, adapter)

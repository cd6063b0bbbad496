"""What a job will make, and what it made."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any


@dataclass(frozen=True)
class Report:
    """Known before work starts, except where a field says otherwise. Times are in seconds."""

    input: str
    output: str
    width: int
    height: int
    codec: str
    pixel_format: str
    source_fps: Fraction
    fps: Fraction
    frames: int | None
    """None until the end for a pipe."""
    notes: list[str] = field(default_factory=list)
    not_carried: list[str] = field(default_factory=list)
    """What the input has that the output doesn't."""
    resumed: int = 0
    """How many of the frames an earlier run made."""
    cuts: list[float] = field(default_factory=list)
    """At the end: the source times at which new shots start."""
    repeats: list[float] = field(default_factory=list)
    """At the end: the source times of the repeated frames that were replaced by motion."""
    damage: str | None = None
    """At the end: what was wrong with a salvaged input."""
    elapsed: float = 0.0
    skipped: bool = False
    """Whether the output was there already, and was left alone."""
    dry_run: bool = False
    doubtful: list[float] = field(default_factory=list)
    """After a dry run: the source times most likely to look wrong, worst first."""
    expected_seconds: float | None = None
    expected_bytes: int | None = None
    """After a dry run: how long the job would take, and the size of its output."""

    @property
    def duration(self) -> float | None:
        return None if self.frames is None else float(self.frames / self.fps)

    def as_json(self) -> dict[str, Any]:
        rates = {"source_fps": str(self.source_fps), "fps": str(self.fps)}
        return {**vars(self), **rates, "duration": self.duration}


class Observer:
    """Told how a job goes. Override what you want to hear about."""

    def starting(self, report: Report) -> None:
        """Once, before any frame is made."""

    def advanced(self) -> None:
        """Once for each frame that this run writes or a dry run passes; on any thread."""

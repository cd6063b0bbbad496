"""Telling the user what a job will make, how it is going, and what it found."""

from collections.abc import Sequence
from contextlib import ExitStack
from fractions import Fraction
from typing import Any

from slowmo.cli.common import progress_bar, say
from slowmo.render.report import Observer, Report

_MOST_TIMES_LISTED = 8


def _rate(fps: Fraction) -> str:
    return f"{round(float(fps), 3):g} fps"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _times(times: Sequence[float]) -> str:
    listed = ", ".join(f"{time:.2f}" for time in times[:_MOST_TIMES_LISTED])
    return f"{listed} s" + (" and later (--json lists all)" if times[_MOST_TIMES_LISTED:] else "")


class ProgressPrinter(Observer, ExitStack):
    """Leaving it takes the progress bar down."""

    def __init__(self, quiet: bool) -> None:
        super().__init__()
        self._quiet = quiet
        self._bar: Any = None

    def _say(self, message: str, style: str | None = None) -> None:
        if not self._quiet:
            say(message, style)

    def starting(self, report: Report) -> None:
        length = ""
        if report.frames is not None:
            length = f", {_count(report.frames, 'frame')}, {report.duration:.2f} s"
        self._say(
            f"{report.input} ({_rate(report.source_fps)}) -> {report.output}: "
            f"{report.width}x{report.height} {report.codec} at {_rate(report.fps)}{length}"
        )
        for note in report.notes:
            self._say(note)
        if report.not_carried:
            self._say(f"Not carried: {'; '.join(report.not_carried)}.", "yellow")
        if report.resumed:
            self._say(f"Continuing: an earlier run made {report.resumed} of these frames.")
        left = report.frames and report.frames - report.resumed
        self._bar = self.enter_context(progress_bar(left, "frame", self._quiet))

    def advanced(self) -> None:
        self._bar.update()

    def finished(self, report: Report) -> None:
        if report.skipped:
            self._say(f"Skipped {report.input}: {report.output} exists.")
        elif report.dry_run:
            self._forecast(report)
        else:
            self._result(report)
        if report.damage:
            self._say(f"Salvaged what could be read: {report.input} {report.damage}.", "yellow")

    def _forecast(self, report: Report) -> None:
        from rich.filesize import decimal

        self._say(
            f"Nothing was written. Expect about {_duration(report.expected_seconds or 0)} "
            f"and {decimal(report.expected_bytes or 0)}.",
            "green",
        )
        doubts = f"Most likely to look wrong, worst first: {_times(report.doubtful)}."
        self._say(doubts if report.doubtful else "No moment is doubtful.")
        repeats = f"{_count(len(report.repeats), 'repeated frame')} to replace by motion"
        self._say(f"{repeats}, at {_times(report.repeats)}." if report.repeats else "No repeats.")
        cuts = f"{_count(len(report.cuts), 'cut')}, in seconds; --cuts FILE takes a corrected list."
        self._say(cuts if report.cuts else "No cuts.")

    def _result(self, report: Report) -> None:
        frames = _count(report.frames or 0, "frame")
        self._say(f"Wrote {frames} to {report.output} in {report.elapsed:.1f} s.", "green")
        if report.cuts:
            self._say(
                f"{_count(len(report.cuts), 'cut')} left sharp, at {_times(report.cuts)}; "
                "--cuts off morphs instead."
            )
        if report.repeats:
            self._say(
                f"{_count(len(report.repeats), 'repeated frame')} replaced by motion, at "
                f"{_times(report.repeats)}; --duplicates keep leaves them."
            )

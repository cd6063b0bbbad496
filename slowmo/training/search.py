"""Spending `adapt`'s time: short trials, then more of what worked, then a wider check."""

import copy
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from slowmo.model.network import Network
from slowmo.model.slowmonet.net import SlowmoNet
from slowmo.training import workers
from slowmo.training.data.crops import evenly_spaced
from slowmo.training.data.holdout import busiest
from slowmo.training.recipes import Recipe
from slowmo.training.selection import (
    Estimate,
    ValidationScores,
    Validator,
    estimate,
    persistence,
    view_scale,
)
from slowmo.training.tasks.task import TrainingTask
from slowmo.training.trainer import Status, TrainingSchedule, deferred_interrupts, run_training

FEWEST_STEPS, FEWEST_SECONDS = 150, 40
"""A shorter run has no trials."""
TRIAL_STEPS, TRIAL_SECONDS = 30, 6
ROUND_SHARE, LAST_CHECK_SHARE = 0.2, 0.15
VIEW_SCALES = (2.0, 0.5, 1.0)
QUICK_WINDOWS, QUICK_PIXELS, FULL_PIXELS = 3, 125_000, 950_000
"""The quick check's crops are just too large to be rendered as small frames are."""

NOISE = 0.02
PROMISING, WORTH_HAVING = 0.08, 0.15
WORTH_A_LARGER_VIEW = 0.2
"""Gains in dB. A larger view makes `interpolate` slower, and so has to earn more."""


class Candidate(NamedTuple):
    network: Network
    estimate: Estimate = Estimate()
    rounds: tuple[tuple[str, int], ...] = ()
    """The recipes that it was trained by, in order, with their steps."""


class Outcome(NamedTuple):
    best: Candidate
    before: float
    frames: int
    """How many held-out frames the estimate is from."""
    status: Status
    stopped_early: bool


@dataclass
class Search:
    start: Network
    recipes: Sequence[Recipe]
    task_for: Callable[[Network, Recipe], TrainingTask]
    windows: Sequence[torch.Tensor]
    zoom: float
    budget: TrainingSchedule
    began: float
    """By `time.monotonic`. The minutes count from here."""
    device: str
    report: Callable[[Status], None]
    tell: Callable[[str], None]
    status: Status = field(default_factory=Status)
    stop: threading.Event = field(default_factory=threading.Event)

    def run(self) -> Outcome:
        with deferred_interrupts(self.stop):
            few = evenly_spaced(self.windows, QUICK_WINDOWS)
            self.unseen_first = sorted(self.windows, key=lambda w: any(w is seen for seen in few))
            crops = [busiest(window, QUICK_PIXELS) for window in few]
            self.validator = Validator(crops, self.start, self.device, self.zoom)
            self.persistence = workers.largest(persistence(crops, self.zoom))[0]
            self.before = self.validator.score(self.start)
            self.status.scores.append(fmean(self.before[:2]))
            self.best, self.check_seconds = Candidate(self.start), 0.0
            steps, minutes = self.budget.steps, self.budget.minutes
            if (steps or 0) < FEWEST_STEPS and 60 * (minutes or 0) < FEWEST_SECONDS:
                self._train_further(self.recipes[0], 1 if steps else max(ROUND_SHARE, self._left()))
                return self._settled([self.best])
            self._try_view_scales()
            rescaled = self.best
            promising = self._try_recipes()
            while promising and self.best.estimate.gain > PROMISING and self._left() > 0:
                share = self._left() if self._left() < 1.5 * ROUND_SHARE else ROUND_SHARE
                if not self._train_further(promising[0], share):
                    promising.pop(0)
            return self._settled([self.best] + [rescaled] * (rescaled is not self.best))

    def _progress(self) -> float:
        """Also brings the status up to date."""
        seconds, stop = workers.largest(time.monotonic() - self.began, self.stop.is_set())
        self.status.seconds, self.status.interrupted = seconds, bool(stop)
        self.status.progress = self.budget.progress(self.status.steps, seconds)
        return self.status.progress

    def _left(self) -> float:
        """The share of the budget that is left for training, once the checks have had theirs."""
        left = 1 - self._progress()
        if self.budget.minutes:
            left -= LAST_CHECK_SHARE + self.check_seconds / (60 * self.budget.minutes)
            left *= left > ROUND_SHARE / 3
        return 0 if self.status.interrupted else left

    def _checked(self, candidate: Candidate, label: str) -> Candidate:
        began = time.monotonic()
        found = estimate(self.before, self.validator.score(candidate.network), self.persistence)
        (self.check_seconds,) = workers.largest(time.monotonic() - began)
        self.status.scores.append(self.status.scores[0] + found.gain)
        self._progress()
        blur = ", but blurs" * found.blurs
        self.tell(f"{self.status.seconds:4.0f} s  {label}: {found.gain:+.2f} dB{blur}")
        return candidate._replace(estimate=found)

    def _keep(self, candidate: Candidate, margin: float = NOISE) -> bool:
        if better := candidate.estimate.beats(self.best.estimate.gain + margin):
            self.best = candidate
        return better

    def _try_view_scales(self) -> None:
        own = view_scale(self.start)
        for scale in VIEW_SCALES:
            network = copy.deepcopy(self.start)
            if scale == own or not isinstance(network, SlowmoNet) or self.status.interrupted:
                continue
            network.view_scale = scale
            found = self._checked(Candidate(network), f"finding motion at {scale:g}x the scale")
            if self._keep(found, WORTH_A_LARGER_VIEW if scale > own else WORTH_HAVING):
                return

    def _try_recipes(self) -> list[Recipe]:
        """Those that gained, best first."""
        base, gains = self.best, {}
        steps, minutes = self.budget.steps, self.budget.minutes
        share = TRIAL_STEPS / steps if steps else TRIAL_SECONDS / 60 / (minutes or 1)
        for recipe in self.recipes:
            if not self.status.interrupted:
                found = self._trained(base, recipe, share)
                self._keep(found)
                gains[recipe] = found.estimate.gain - base.estimate.gain
        return sorted((r for r in gains if gains[r] > -NOISE), key=lambda r: -gains[r])

    def _train_further(self, recipe: Recipe, share: float) -> bool:
        """Whether that improved on the best so far."""
        base = self.best
        found = self._trained(base, recipe, share)
        if self._keep(found):
            return True
        # Small batches leave noise in the weights, and going halfway back removes most of it.
        halfway = copy.deepcopy(found.network)
        with torch.no_grad():
            for weight, old in zip(halfway.parameters(), base.network.parameters(), strict=True):
                weight.lerp_(old, 0.5)
        return self._keep(self._checked(found._replace(network=halfway), "half of that change"))

    def _trained(self, base: Candidate, recipe: Recipe, share: float) -> Candidate:
        network, done = copy.deepcopy(base.network), self.status.steps
        steps, minutes = self.budget.steps, self.budget.minutes
        schedule = replace(
            self.budget,
            steps=steps and max(1, round(share * steps)),
            minutes=minutes and share * minutes,
            learning_rate=recipe.learning_rate,
            seed=hash((self.budget.seed, done)),
        )

        def report(own: Status) -> None:
            self.status.steps, self.status.loss = done + own.steps, own.loss
            self._progress()
            self.report(self.status)

        task = self.task_for(network, recipe)
        taken = run_training(task, schedule, report=report, stop=self.stop).steps
        found = Candidate(network, rounds=(*base.rounds, (recipe.name, taken)))
        return self._checked(found, f"{taken} steps of the {recipe.name} recipe")

    def _confirmed(self, candidate: Candidate) -> tuple[Candidate, float, int]:
        """Scored on whole frames while time lasts. Also the start's score and the frame count."""
        self.tell(f"{self.status.seconds:4.0f} s  checking on more frames")
        rows, frames = [], 0
        for window in self.unseen_first:
            part = [busiest(window, FULL_PIXELS)]
            rows.append([self.validator.score(n, part) for n in (self.start, candidate.network)])
            frames += len(window) // 2
            if len(rows) >= QUICK_WINDOWS and self._progress() >= 1 and self.budget.minutes:
                break
        before, after = map(ValidationScores._make, np.mean(rows, 0).tolist())
        found = estimate(before, after, self.persistence)
        return candidate._replace(estimate=found), fmean(before[:2]), frames

    def _settled(self, candidates: Sequence[Candidate]) -> Outcome:
        """The first whose gain holds on frames that did not choose it."""
        early = self._left() > 0
        before = self.status.scores[0]
        frames = sum(len(window) // 2 for window in self.validator.windows)
        for candidate in candidates:
            if candidate.estimate.beats(PROMISING) and not self.status.interrupted:
                candidate, before, frames = self._confirmed(candidate)
            if candidate.estimate.beats(WORTH_HAVING):
                return Outcome(candidate, before, frames, self.status, early)
        return Outcome(Candidate(self.start), before, frames, self.status, early)

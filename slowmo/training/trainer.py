"""The one loop behind `train` and `adapt`: time-boxed, validated and resumable."""

import json
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from slowmo.errors import SlowmoError, UsageError
from slowmo.model import kernels
from slowmo.training import workers
from slowmo.training.fallback import TRAINING
from slowmo.training.files import write_whole
from slowmo.training.optimizer import Optimizer
from slowmo.training.step import TrainingStep, fastest_training_mode
from slowmo.training.tasks.task import TrainingTask, seeded

SECONDS_BETWEEN_SAVES = 30


@dataclass(frozen=True)
class TrainingSchedule:
    """How long and how fast to learn. The learning rate warms up, then falls to zero."""

    minutes: float | None
    steps: int | None
    learning_rate: float
    weight_decay: float = 0.0
    checks: int = 20
    """How many times to validate along the way."""
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.minutes is None) == (self.steps is None):
            raise UsageError("Give either --minutes or --steps, not both.")
        if not 0 < (self.minutes or self.steps or 0) < float("inf"):
            raise UsageError("--minutes and --steps must be above zero.")
        if not 0 < self.learning_rate <= 1:
            raise UsageError(f"--rate must be above 0 and at most 1, not {self.learning_rate}.")

    def progress(self, steps: int, seconds: float) -> float:
        return min(1.0, steps / self.steps if self.steps else seconds / 60 / (self.minutes or 1))

    def learning_rate_at(self, progress: float, steps: int) -> float:
        warm_up = max((steps + 1) / 200, progress / 0.05)
        return self.learning_rate * min(warm_up, (1 - progress) / 0.8, 1)


@dataclass
class Status:
    """Where a run stands."""

    steps: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    loss: float = 0.0
    scores: list[float] = field(default_factory=list)
    """Every validation score so far, starting with that of the weights it began from."""
    interrupted: bool = False


@dataclass(frozen=True)
class ResumeCheckpoint:
    """The file from which a run continues, and what identifies that run."""

    path: Path
    identity: str

    def save(self, tensors: dict[str, torch.Tensor], status: Status) -> None:
        stored = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        notes = {"identity": self.identity, "status": json.dumps(asdict(status))}
        write_whole(self.path, safetensors.torch.save(stored, notes), overwrite=True)

    def restore(self, tensors: dict[str, torch.Tensor]) -> Status:
        if not self.path.exists():
            return Status()
        try:
            with safetensors.safe_open(self.path, "pt") as stored:
                notes = stored.metadata() or {}
                if notes.get("identity") == self.identity:
                    for name, tensor in tensors.items():
                        tensor.copy_(stored.get_tensor(name))
                    return Status(**json.loads(notes["status"]) | {"interrupted": False})
        except safetensors.SafetensorError:
            pass
        raise SlowmoError(
            f"'{self.path}' is not from a run with this data and these options: "
            "repeat that run's command, or delete the file to start afresh."
        )


@contextmanager
def deferred_interrupts(asked: threading.Event | None = None) -> Iterator[threading.Event]:
    """Note Ctrl-C instead of raising it, so that no step is left half taken."""
    asked = asked or threading.Event()
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {number: signal.signal(number, lambda *_: asked.set()) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_training(
    task: TrainingTask,
    schedule: TrainingSchedule,
    resume: ResumeCheckpoint | None = None,
    report: Callable[[Status], None] = lambda status: None,
    stop: threading.Event | None = None,
) -> Status:
    """Train `task.network` in place. `report` is called after each step. Ctrl-C sets `stop`."""
    optimizer = Optimizer(task, schedule.weight_decay, task.lr_scales)
    tensors = task.state_dict() | optimizer.state()
    status = resume.restore(tensors) if resume else Status()
    shared = workers.together()
    graphs = task.use_graphs and not shared
    wanted = fastest_training_mode(optimizer.steps.device, graphs, task.use_triton)
    step = TrainingStep(task, optimizer, TRAINING.verified(wanted, may_use_cpu=False), shared)

    def validate() -> None:
        with torch.no_grad(), kernels.enabled(step.device.type == "cpu"):
            status.scores.append(task.eval().validate())
        task.train()

    task.train()
    with deferred_interrupts(stop) as asked:
        clock = saved = time.monotonic()
        if not status.scores:
            validate()
        while status.progress < 1 and not status.interrupted:
            # A step's data depends only on its number, so a resumed run sees the same.
            seed = hash((schedule.seed, status.steps, workers.rank())) % 2**32
            learning_rate = schedule.learning_rate_at(status.progress, status.steps)
            with seeded(seed, step.device):
                loss = step(learning_rate, status.progress)
            status.steps += 1
            status.loss += (loss - status.loss) / min(status.steps, 50)
            now = time.monotonic()
            spent, clock = now - clock, now
            spent, interrupted = workers.largest(spent, asked.is_set())
            status.seconds += spent
            status.progress = schedule.progress(status.steps, status.seconds)
            status.interrupted = bool(interrupted) and status.progress < 1
            # Without a resume file this is the last chance for the latest weights to count.
            ending = status.interrupted and not resume
            if ending or status.progress >= min(1, len(status.scores) / schedule.checks):
                validate()
            due = status.interrupted or now - saved > SECONDS_BETWEEN_SAVES
            if resume and due and workers.rank() == 0:
                resume.save(tensors, status)
                saved = now
            report(status)
    task.eval()
    return status

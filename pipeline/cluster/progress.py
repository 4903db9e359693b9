"""Progress on stderr: a live bar in a terminal, and an occasional plain line in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich import progress
from rich.console import Console
from rich.text import Text

from topictree.errors import Cure, TopicTreeError
from topictree.models.core.text import printable

_SECONDS_BETWEEN_LOG_LINES = 5.0


class _Status(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        if not task.speed:
            return Text("starting")
        done = f"{task.percentage:.0f}%" if task.total else f"{_short(task.completed)} {task.fields['unit']}"
        left = f", {timedelta(seconds=task.time_remaining or 0)} left" if task.total else ""
        return Text(f"{done}, {_short(task.speed)} {task.fields['unit']}/s{left}")


class Step:
    """How far one long step has come."""

    def __init__(self, title: str, unit: str, total: float | None, console: Console) -> None:
        self.bar = progress.Progress(
            *(progress.TextColumn("{task.description}", markup=False), progress.BarColumn(24), _Status()),
            console=console,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=3600,  # a sweep may take minutes
        )
        self.bar.add_task(title, total=total, unit=unit)
        (self._task,) = self.bar.tasks
        self._logged = 0.0
        self._resumed_at: float | None = None

    def advance(self, amount: float) -> None:
        self._resumed_at = 0
        self.update(self._task.completed + amount)

    def update(self, done: float, total: float | None = None) -> None:
        self._resumed_at = done if self._resumed_at is None else self._resumed_at
        self.bar.update(self._task.id, completed=done, total=total)
        seconds, console = self._task.elapsed or 0, self.bar.console
        if not console.is_terminal and seconds - self._logged >= _SECONDS_BETWEEN_LOG_LINES and self._task.speed:
            self._logged = seconds
            console.print(Text(f"{self._task.description}: {_Status().render(self._task)}"))

    def summary(self) -> str:
        task, seconds = self._task, self._task.elapsed or 1e-9
        rate = (task.completed - (self._resumed_at or 0)) / seconds
        return f"{task.description}: done in {seconds:.1f} s, {_short(rate)} {task.fields['unit']}/s"


class Progress:
    def __init__(self, quiet: bool = False, on_warning: Callable[[str, Cure | None], None] | None = None) -> None:
        self._on_warning = on_warning
        self._console = Console(stderr=True, quiet=quiet, soft_wrap=True, highlight=False)

    def note(self, message: str) -> None:
        self._console.print(Text(printable(message)))

    def warn(self, cause: str, cure: Cure | None = None) -> None:
        """A note about the input or the result, which must reach a user who has turned progress off."""
        if self._on_warning:
            self._on_warning(cause, cure)
        else:
            self.note(f"Note: {TopicTreeError(cause, cure)}")

    @contextmanager
    def step(self, title: str, unit: str, total: float | None = None) -> Iterator[Step]:
        step = Step(title, unit, total, self._console)
        with step.bar if self._console.is_terminal else nullcontext():
            yield step
        self.note(step.summary())


def _short(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.1f}{suffix}"
    return f"{number:.3g}"

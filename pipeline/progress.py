"""Progress on stderr: a live bar in a terminal, and an occasional plain line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from topictree.models.text import printable

_SECONDS_BETWEEN_LOG_LINES = 5.0


class Step:
    """How far one long step has come."""

    def __init__(self, title: str, unit: str, total: float | None, log: Console | None) -> None:
        self._title, self._unit, self._total, self._log = title, unit, total, log
        self._done = self._done_before = 0.0
        self._is_counting = False
        self._started = self._counting_since = self._logged = time.monotonic()

    def advance(self, amount: float) -> None:
        self._is_counting = True
        self.update(self._done + amount)

    def update(self, done: float, total: float | None = None) -> None:
        now = time.monotonic()
        # Set-up time would distort the rate, and so would work that was done before a checkpoint.
        if done == 0 or done < self._done or not self._is_counting:
            self._counting_since, self._done_before, self._is_counting = now, done, True
        self._done, self._total = done, total or self._total
        if self._log and now - self._logged >= _SECONDS_BETWEEN_LOG_LINES and done > self._done_before:
            self._logged = now
            self._log.print(Text(f"{self._title}: {self._status()}"))

    def _rate(self) -> float:
        return (self._done - self._done_before) / max(time.monotonic() - self._counting_since, 1e-9)

    def _status(self) -> str:
        if self._done == self._done_before:
            return "starting"
        rate = f"{_short(self._rate())} {self._unit}/s"
        if not self._total:
            return f"{_short(self._done)} {self._unit}, {rate}"
        left = timedelta(seconds=round(max(self._total - self._done, 0) / self._rate()))
        return f"{self._done / self._total:.0%}, {rate}, {left} left"

    def summary(self) -> str:
        seconds = time.monotonic() - self._started
        return f"{self._title}: done in {seconds:.1f} s, {_short(self._rate())} {self._unit}/s"

    def __rich__(self) -> Table:
        row = Table.grid(padding=(0, 1))
        row.add_row(Text(self._title), ProgressBar(self._total, self._done, width=24), Text(self._status()))
        return row


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, soft_wrap=True, highlight=False)

    def note(self, message: str) -> None:
        self._console.print(Text(printable(message)))

    @contextmanager
    def step(self, title: str, unit: str, total: float | None = None) -> Iterator[Step]:
        if self._console.is_terminal:
            step = Step(title, unit, total, log=None)
            with Live(step, console=self._console, transient=True, redirect_stdout=False):
                yield step
        else:
            step = Step(title, unit, total, log=self._console)
            yield step
        self.note(step.summary())


def _short(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.1f}{suffix}"
    return f"{number:.3g}"
